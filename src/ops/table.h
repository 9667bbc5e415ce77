/* All operators. Each folder is an area, whose table.c lists its families, and each family is one
 * file's rows. A list ends with null, and a family with a row that has no name. */
#ifndef LINNET_OPS_TABLE_H
#define LINNET_OPS_TABLE_H

#include "ops/op.h"

extern const op *const classical_families[],
    *const extra_families[], *const flow_families[], *const layer_families[],
                                                         *const quantized_families[];
extern const op *const *const op_areas[];

#endif
