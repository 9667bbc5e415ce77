#include "executable.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static linnet_status *read_switch(const linnet_property *option, bool *on) {
    *on = strcmp(option->value, "1") == 0 || strcmp(option->value, "true") == 0;
    return *on || strcmp(option->value, "0") == 0 || strcmp(option->value, "false") == 0
               ? NULL
               : INVALID("option cuda.%s expects 0 or 1, not '%s'", option->key, option->value);
}

static linnet_status *read_stream(const char *text, settings *s) {
    char *end;
    errno = 0;
    uintptr_t handle = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return INVALID("option cuda.stream expects a CUstream as a number, not '%s'", text);
    s->has_stream = true;
    s->stream = handle ? (CUstream)handle : CU_STREAM_LEGACY;
    /* That handle is another stream in each thread, so one run's block could be in use by two. */
    return s->stream == CU_STREAM_PER_THREAD
               ? INVALID("option cuda.stream cannot be the per-thread default stream")
               : NULL;
}

static linnet_status *read_kernels(const char *text, settings *s) {
    static const char *const names[] = {"auto", "own", "libraries"};
    for (s->kernels = KERNELS_AUTO; s->kernels < COUNT_OF(names); s->kernels++)
        if (strcmp(text, names[s->kernels]) == 0)
            return NULL;
    return INVALID("option cuda.kernels expects auto, own or libraries, not '%s'", text);
}

static linnet_status *read_option(const linnet_property *option, settings *s) {
    if (strcmp(option->key, "tf32") == 0)
        return read_switch(option, &s->tf32);
    if (strcmp(option->key, "fp16") == 0)
        return read_switch(option, &s->fp16);
    if (strcmp(option->key, "graphs") == 0)
        return read_switch(option, &s->graphs);
    if (strcmp(option->key, "capture") == 0)
        return read_switch(option, &s->capture);
    if (strcmp(option->key, "kernels") == 0)
        return read_kernels(option->value, s);
    if (strcmp(option->key, "stream") == 0)
        return read_stream(option->value, s);
    return INVALID("there is no option cuda.%s; the options are tf32, fp16, kernels, graphs, "
                   "capture and stream",
                   option->key);
}

linnet_status *read_settings(const linnet_compile_options *options, settings *s) {
    *s = (settings){.graphs = !options->plain, .plain = options->plain};
    bool has_options = options->size >= offsetof(linnet_compile_options, option_count) +
                                            sizeof options->option_count;
    for (size_t i = 0; has_options && i < options->option_count; i++)
        TRY(read_option(&options->options[i], s));
    return NULL;
}
