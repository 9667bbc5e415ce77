#include "ops/table.h"

extern const op filter_ops[], random_ops[], select_ops[], spectrum_ops[], suppress_ops[];

const op *const extra_families[] = {
    filter_ops, random_ops, select_ops, spectrum_ops, suppress_ops, NULL,
};
