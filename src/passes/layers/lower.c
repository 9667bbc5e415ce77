#include "passes/passes.h"

linnet_status *lower_layers(graph *g) {
    (void)g;
    return NULL;
}
