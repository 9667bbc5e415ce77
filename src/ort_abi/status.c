#define DEFINING_STATUSES
#include "ort_abi/api.h"

#include "base/map.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct OrtStatus {
    OrtErrorCode code;
    const char *message;
};

static OrtStatus out_of_memory = {ORT_FAIL, "out of memory"};

OrtStatus *no_memory(void) {
    return &out_of_memory;
}

OrtStatus *ort_CreateStatus(OrtErrorCode code, const char *message) {
    size_t size = message ? strlen(message) + 1 : 1;
    OrtStatus *status = malloc(sizeof *status + size);
    if (!status)
        return no_memory();
    *status = (OrtStatus){code, memcpy(status + 1, message ? message : "", size)};
    return status;
}

OrtErrorCode ort_GetErrorCode(const OrtStatus *status) {
    return status ? status->code : ORT_OK;
}

const char *ort_GetErrorMessage(const OrtStatus *status) {
    return status ? status->message : "";
}

void ort_ReleaseStatus(OrtStatus *status) {
    if (status != &out_of_memory)
        free(status);
}

/* The engine's statuses escape whatever names a message quotes. */
static OrtStatus *with_message_of(OrtErrorCode code, linnet_status *status) {
    OrtStatus *made = ort_CreateStatus(code, linnet_status_message(status));
    linnet_status_free(status);
    return made;
}

OrtStatus *fail(OrtErrorCode code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = text_vformat(format, args);
    va_end(args);
    if (!text)
        return no_memory();
    OrtStatus *status = with_message_of(code, linnet_status_create(LINNET_IO_ERROR, text));
    free(text);
    return status;
}

OrtStatus *not_offered(const char *function) {
    return fail(ORT_NOT_IMPLEMENTED, "Linnet does not offer %s", function);
}

void set_code(OrtStatus *status, OrtErrorCode code) {
    if (status && status != &out_of_memory)
        status->code = code;
}

static const OrtErrorCode CODES[] = {
    [LINNET_INVALID_ARGUMENT] = ORT_INVALID_ARGUMENT,
    [LINNET_NOT_FOUND] = ORT_NO_SUCHFILE,
    [LINNET_IO_ERROR] = ORT_FAIL,
    [LINNET_INVALID_FILE] = ORT_INVALID_PROTOBUF,
    [LINNET_INVALID_MODEL] = ORT_INVALID_GRAPH,
    [LINNET_UNSUPPORTED] = ORT_NOT_IMPLEMENTED,
    [LINNET_OUT_OF_MEMORY] = ORT_FAIL,
    [LINNET_DEVICE_ERROR] = ORT_EP_FAIL,
    [LINNET_STOPPED] = ORT_FAIL,
};

/* The engine has fewer codes, so the last status that went into it is remembered. It is recognised
 * by the end of its message, as the engine only adds context in front. */
static _Thread_local struct {
    OrtErrorCode code;
    size_t length;
    uint64_t hash;
} passed_in;

OrtErrorCode take_passed_code(const linnet_status *status) {
    const char *message = linnet_status_message(status);
    size_t length = strlen(message);
    OrtErrorCode code = passed_in.code;
    passed_in.code = ORT_OK;
    bool is_it =
        code && length >= passed_in.length &&
        hash_bytes(0, message + length - passed_in.length, passed_in.length) == passed_in.hash;
    return is_it ? code : ORT_OK;
}

OrtStatus *from_engine(linnet_status *status) {
    if (!status)
        return NULL;
    size_t number = linnet_status_code(status);
    OrtErrorCode code = take_passed_code(status);
    if (!code)
        code = number < COUNT_OF(CODES) ? CODES[number] : ORT_FAIL;
    return with_message_of(code, status);
}

linnet_status *to_engine(OrtStatus *status) {
    if (!status)
        return NULL;
    linnet_code code = LINNET_DEVICE_ERROR;
    for (size_t i = 1; i < COUNT_OF(CODES); i++)
        if (CODES[i] == status->code && status->code != ORT_FAIL)
            code = (linnet_code)i;
    linnet_status *made =
        status == &out_of_memory ? status_no_memory() : linnet_status_create(code, status->message);
    passed_in.code = status->code;
    passed_in.length = strlen(linnet_status_message(made));
    passed_in.hash = hash_bytes(0, linnet_status_message(made), passed_in.length);
    ort_ReleaseStatus(status);
    return made;
}

OrtStatus *first_failure(OrtStatus *first, OrtStatus *second) {
    if (!first)
        return second;
    ort_ReleaseStatus(second);
    return first;
}
