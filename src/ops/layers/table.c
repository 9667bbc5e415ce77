#include "ops/table.h"

extern const op recurrent_ops[];

const op *const layer_families[] = {recurrent_ops, NULL};
