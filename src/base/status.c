#define DEFINING_STATUSES
#include "base/status.h"

#include "base/text.h"
#include "platform/libc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Statuses pass between Linnet and providers that link other builds of the kit, so this layout and
 * NO_MEMORY never change. `release` is the `free` of the C library that the maker uses. Nothing
 * points into the maker's own module, which may be unloaded before the status is freed. */
struct linnet_status {
    linnet_code code;
    const char *message; /* in the same allocation */
    void (*release)(void *status);
};

/* A number in place of an address: it needs no memory, and is the same in every module. */
#define NO_MEMORY ((linnet_status *)1)

linnet_status *status_no_memory(void) {
    return NO_MEMORY;
}

/* Every message is escaped here, so callers may quote names from a model as they are. */
static linnet_status *from_text(linnet_code code, const char *text) {
    linnet_status *status = text ? malloc(sizeof *status + text_escape(NULL, text) + 1) : NULL;
    if (!status)
        return NO_MEMORY;
    char *message = (char *)(status + 1);
    text_escape(message, text);
    *status = (linnet_status){code, message, os_free_function()};
    return status;
}

linnet_status *status_new(linnet_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = text_vformat(format, args);
    va_end(args);
    linnet_status *status = from_text(code, text);
    free(text);
    return status;
}

linnet_status *status_within(linnet_status *status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *context = text_vformat(format, args);
    va_end(args);
    if (!context)
        return status;
    linnet_status *longer =
        status_new(linnet_status_code(status), "%s: %s", context, linnet_status_message(status));
    free(context);
    linnet_status_free(status);
    return longer;
}

linnet_status *status_blame_model(linnet_status *status) {
    if (status && status != NO_MEMORY && status->code == LINNET_INVALID_ARGUMENT)
        status->code = LINNET_INVALID_MODEL;
    return status;
}

linnet_status *linnet_status_create(linnet_code code, const char *message) {
    return status_new(code ? code : LINNET_INVALID_ARGUMENT, "%s", message ? message : "");
}

linnet_code linnet_status_code(const linnet_status *status) {
    if (status == NO_MEMORY)
        return LINNET_OUT_OF_MEMORY;
    return status ? status->code : LINNET_OK;
}

const char *linnet_status_message(const linnet_status *status) {
    if (status == NO_MEMORY)
        return "out of memory";
    return status ? status->message : "no error";
}

void linnet_status_free(linnet_status *status) {
    if (status && status != NO_MEMORY)
        status->release(status);
}

linnet_status *read_sized(void *ours, size_t size, const void *theirs) {
    size_t given = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (given < sizeof given || given > 4096))
        return INVALID("the options' size field is not set: start from their _INIT macro");
    for (size_t i = size; i < given; i++)
        if (((const char *)theirs)[i])
            return UNSUPPORTED("an option is set that version %s does not have", LINNET_VERSION);
    if (given)
        memcpy(ours, theirs, min_size(size, given));
    return NULL;
}
