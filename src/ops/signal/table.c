#include "ops/table.h"

extern const op col2im_ops[], context_ops[], deform_ops[], determinant_ops[], filter_ops[],
    grid_ops[], loss_ops[], optimizer_ops[], random_ops[], region_ops[], select_ops[],
    spectrum_ops[], statistics_ops[], suppress_ops[], unique_ops[];

const op *const extra_families[] = {
    col2im_ops,    deform_ops, determinant_ops, filter_ops, grid_ops,     loss_ops,
    optimizer_ops, random_ops, region_ops,      select_ops, spectrum_ops, statistics_ops,
    suppress_ops,  unique_ops, context_ops,     NULL,
};
