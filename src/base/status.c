#define DEFINING_STATUSES
#include "base/status.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct linnet_status {
    linnet_code code;
    const char *message;
};

static linnet_status no_memory = {LINNET_OUT_OF_MEMORY, "out of memory"};

linnet_status *status_no_memory(void) {
    return &no_memory;
}

static PRINTF_LIKE(1, 0) char *format_text(const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, args);
    return text;
}

/* Escaping here covers every name that any message quotes. */
static linnet_status *from_text(linnet_code code, const char *text) {
    linnet_status *status = text ? malloc(sizeof *status + text_escape(NULL, text) + 1) : NULL;
    if (!status)
        return &no_memory;
    char *message = (char *)(status + 1);
    text_escape(message, text);
    *status = (linnet_status){code, message};
    return status;
}

linnet_status *status_new(linnet_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = format_text(format, args);
    va_end(args);
    linnet_status *status = from_text(code, text);
    free(text);
    return status;
}

linnet_status *status_within(linnet_status *status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *context = format_text(format, args);
    va_end(args);
    if (!context)
        return status;
    linnet_status *longer = status_new(status->code, "%s: %s", context, status->message);
    free(context);
    linnet_status_free(status);
    return longer;
}

linnet_status *status_blame_model(linnet_status *status) {
    if (status && status->code == LINNET_INVALID_ARGUMENT)
        status->code = LINNET_INVALID_MODEL;
    return status;
}

linnet_status *linnet_status_create(linnet_code code, const char *message) {
    return status_new(code ? code : LINNET_INVALID_ARGUMENT, "%s", message ? message : "");
}

linnet_code linnet_status_code(const linnet_status *status) {
    return status ? status->code : LINNET_OK;
}

const char *linnet_status_message(const linnet_status *status) {
    return status ? status->message : "no error";
}

void linnet_status_free(linnet_status *status) {
    if (status != &no_memory)
        free(status);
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
