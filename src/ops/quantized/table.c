#include "ops/table.h"

const op *const quantized_families[] = {NULL};
