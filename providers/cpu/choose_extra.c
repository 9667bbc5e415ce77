#include "cpu/choose_extra.h"

linnet_status *choose_extra(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static family_chooser *const families[] = {choose_folds, choose_sampling, choose_deform};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](cc, n, chosen, state));
    return NULL;
}
