/* All operators. A family is one file's rows, and ends with null. */
#ifndef LINNET_OPS_TABLE_H
#define LINNET_OPS_TABLE_H

#include "ops/op.h"

/* Null for one that a small build leaves out. */
extern const op *const *const op_families[];
extern const size_t op_family_count;

/* Whether Linnet has the operator, but LINNET_OPERATORS did not list it. op_find may still find it,
 * for rewrites to make, but a model may not use it. */
bool op_is_left_out(const char *domain, const char *name);

#endif
