/* The user's options. */
#ifndef LINNET_NPU_SETTINGS_H
#define LINNET_NPU_SETTINGS_H

#include <linnet/provider.h>

#include <stdbool.h>

typedef struct {
    const char *ir_folder; /* null for none; borrowed from the options */
    bool idle_optimizations, cache;
} npu_settings;

linnet_status *read_settings(const linnet_compile_options *options, npu_settings *s);

#endif
