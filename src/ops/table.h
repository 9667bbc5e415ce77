/* All operators. A family is one file's rows, and ends with a row that has no name. */
#ifndef LINNET_OPS_TABLE_H
#define LINNET_OPS_TABLE_H

#include "ops/op.h"

extern const op *const op_families[]; /* ends with null */

#endif
