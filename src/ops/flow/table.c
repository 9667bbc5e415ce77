#include "ops/table.h"

const op *const flow_families[] = {NULL};
