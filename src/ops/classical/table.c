#include "ops/table.h"

const op *const classical_families[] = {NULL};
