#include "session/host.h"

#include "base/build_id.h"
#include "device/allocator.h"

#include <stdarg.h>
#include <stdio.h>

static PRINTF_LIKE(2, 3) linnet_status *fail(linnet_code code, const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return status_new(code == LINNET_OK ? LINNET_DEVICE_ERROR : code, "%s", message);
}

static linnet_status *allocate(linnet_allocator *allocator, size_t size, linnet_block **block,
                               void **data) {
    TRY(allocator_allocate(allocator, size, block));
    *data = (*block)->data;
    return NULL;
}

const linnet_host provider_host = {.size = sizeof provider_host,
                                   .version = LINNET_PROVIDER_VERSION,
                                   .fail = fail,
                                   .free_status = linnet_status_free,
                                   .allocate = allocate,
                                   .release = buffer_release,
                                   .kit_build = SOURCE_DIGEST};
