#include "ort_abi/logger.h"

#include "base/text.h"
#include "ort_abi/paths.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void logger_set_id(OrtLogger *logger, const char *id) {
    snprintf(logger->id, sizeof logger->id, "%s", id ? id : "");
}

void log_to_stderr(OrtLoggingLevel level, const char *id, const char *location,
                   const char *message) {
    /* Made as a status because that escapes control characters, which a model's names may have. */
    linnet_status *line = status_new(LINNET_IO_ERROR, "[%c:onnxruntime:%s, %s] %s",
                                     "VIWEF"[min_size(level, 4)], id, location, message);
    fprintf(stderr, "%s\n", linnet_status_message(line));
    linnet_status_free(line);
}

static void write_line(const OrtLogger *logger, OrtLoggingLevel level, const char *location,
                       const char *message) {
    if (logger->write)
        logger->write(logger->context, level, "onnxruntime", logger->id, location, message);
    else
        log_to_stderr(level, logger->id, location, message);
}

void logger_say(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    if (level < logger->level)
        return;
    va_list args;
    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);
    if (!message)
        return;
    write_line(logger, level, "linnet", message);
    free(message);
}

OrtStatus *ort_Logger_LogMessage(const OrtLogger *logger, OrtLoggingLevel level,
                                 const char *message, const ORTCHAR_T *native_file, int line,
                                 const char *function) {
    GIVEN(logger && message && native_file && function);
    UTF8_PATH(file, native_file);
    if (level < logger->level)
        return NULL;
    char location[256];
    snprintf(location, sizeof location, "%s:%d %s", os_file_name(file), line, function);
    write_line(logger, level, location, message);
    return NULL;
}

OrtStatus *ort_Logger_GetLoggingSeverityLevel(const OrtLogger *logger, OrtLoggingLevel *out) {
    GIVEN(logger && out);
    *out = logger->level;
    return NULL;
}
