#include "ops/table.h"

const op *const layer_families[] = {NULL};
