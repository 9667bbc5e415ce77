/* Microsoft's C++ exceptions are structured exceptions, which describe what was thrown. */
#include "ort/guard.h"

#include <excpt.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { OBJECT = 1, THROW_INFO, IMAGE_BASE, LONGEST_MESSAGE = 1024 };

static const uint32_t CPP_EXCEPTION = 0xe06d7363;

/* Windows' EXCEPTION_RECORD. */
typedef struct {
    uint32_t code, flags;
    void *nested, *address;
    uint32_t parameter_count;
    const char *parameters[4];
} record;

/* These give places as offsets from the base of the thrower's image. */
typedef struct {
    int32_t attributes, destructor, unused, types;
} throw_info;

typedef struct {
    int32_t properties, descriptor, offset, virtual_base;
} catchable_type;

typedef struct {
    void *table, *spare;
    char name[];
} type_descriptor;

typedef struct exception {
    const struct {
        void *destructor;
        const char *(*what)(const struct exception *);
    } * table;
} exception;

static const char *message_of(const record *r) {
    const char *base = r->parameters[IMAGE_BASE];
    const throw_info *info = (const void *)r->parameters[THROW_INFO];
    const int32_t *types = info ? (const void *)(base + info->types) : &(int32_t){0};
    for (int32_t i = 1; i <= types[0]; i++) {
        const catchable_type *type = (const void *)(base + types[i]);
        const type_descriptor *descriptor = (const void *)(base + type->descriptor);
        const exception *e = (const void *)(r->parameters[OBJECT] + type->offset);
        if (type->virtual_base < 0 && strcmp(descriptor->name, ".?AVexception@std@@") == 0)
            return e->table->what(e);
    }
    return "an exception was thrown";
}

/* The message is read now, since the C runtime destroys the object as it unwinds. */
static int filter(void *pointers, char *message) {
    const record *r = *(const record **)pointers;
    if (r->code != CPP_EXCEPTION)
        return EXCEPTION_CONTINUE_SEARCH;
    snprintf(message, LONGEST_MESSAGE, "%s", message_of(r));
    return EXCEPTION_EXECUTE_HANDLER;
}

struct OrtStatus *call_catching_msvc(__typeof__(call_guarded) *guard,
                                     struct OrtStatus *(*function)(void *context), void *context) {
    char message[LONGEST_MESSAGE];
    __try {
        return guard(function, context);
    } __except (filter(_exception_info(), message)) {
        return exception_status(message);
    }
}
