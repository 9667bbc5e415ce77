#include "ops/table.h"

const op *const extra_families[] = {NULL};
