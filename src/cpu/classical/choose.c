#include "cpu/cpu.h"

linnet_status *choose_classical(compiler *cc, node *n, const kernel **chosen, const void **state) {
    (void)cc, (void)n, (void)chosen, (void)state;
    return NULL;
}
