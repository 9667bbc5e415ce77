#include "passes/passes.h"

linnet_status *fuse_quantized(graph *g) {
    (void)g;
    return NULL;
}
