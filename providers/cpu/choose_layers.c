#include "cpu/choose_layers.h"

linnet_status *choose_layers(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static family_chooser *const families[] = {choose_grouped, choose_recurrent, choose_rotary,
                                               choose_stateful};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](cc, n, chosen, state));
    return NULL;
}
