/* Where messages go. A logger is a plain value, and may be copied. */
#ifndef LINNET_ORT_ABI_LOGGER_H
#define LINNET_ORT_ABI_LOGGER_H

#include "ort_abi/api.h"

struct OrtLogger {
    OrtLoggingFunction write; /* null for the standard error stream */
    void *context;
    OrtLoggingLevel level; /* the least severe that is written */
    char id[128];
};

/* An id that is too long is cut. */
void logger_set_id(OrtLogger *logger, const char *id);
void log_to_stderr(OrtLoggingLevel level, const char *id, const char *location,
                   const char *message);
void logger_say(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
