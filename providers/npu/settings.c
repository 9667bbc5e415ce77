#include "settings.h"

#include "base/status.h"

#include <string.h>

static linnet_status *read_flag(const linnet_property *p, bool *flag) {
    *flag = strcmp(p->value, "1") == 0;
    return *flag || strcmp(p->value, "0") == 0
               ? NULL
               : INVALID("npu.%s is 0 or 1, and not '%s'", p->key, p->value);
}

linnet_status *read_settings(const linnet_compile_options *options, npu_settings *s) {
    *s = (npu_settings){NULL, true, true};
    for (size_t i = 0; i < options->option_count; i++) {
        const linnet_property *p = &options->options[i];
        if (strcmp(p->key, "cache") == 0)
            TRY(read_flag(p, &s->cache));
        else if (strcmp(p->key, "idle_optimizations") == 0)
            TRY(read_flag(p, &s->idle_optimizations));
        else if (strcmp(p->key, "ir_folder") == 0)
            s->ir_folder = *p->value ? p->value : NULL;
        else
            return INVALID("there is no option npu.%s; there are npu.idle_optimizations, npu.cache "
                           "and npu.ir_folder",
                           p->key);
    }
    return NULL;
}
