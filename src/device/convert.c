#include "device/convert.h"

#include "base/stop.h"
#include "platform/libc.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void store_real(const tensor *to, size_t index, double x, conversion how) {
    if (type_in(to->type, TYPES_SMALL_FLOAT))
        store_element_bits(to->type, to->data, index,
                           real_to_small_float(to->type, x, how.saturate, how.rounding));
    else
        set_real(to, index, x);
}

static bool is_whole(linnet_type type) {
    return !type_in(type, TYPES_FLOAT | TYPES_SMALL_FLOAT);
}

/* The fewest digits, from 8 up, that read back as the same number. */
static void print_real(char *out, size_t size, double x, linnet_type type) {
    if (!isfinite(x)) {
        snprintf(out, size, "%s%s", x < 0 ? "-" : "", isnan(x) ? "NaN" : "INF");
        return;
    }
    for (int digits = 8; digits <= 17; digits++) {
        snprintf(out, size, "%.*g", digits, x);
        if (type == LINNET_FLOAT64 ? strtod(out, NULL) == x : strtof(out, NULL) == (float)x)
            return;
    }
}

static linnet_status *print_number(const tensor *to, const tensor *from, size_t index,
                                   region *strings) {
    char digits[32];
    if (from->type == LINNET_UINT64)
        snprintf(digits, sizeof digits, "%" PRIu64, (uint64_t)int_at(from, index));
    else if (is_whole(from->type))
        snprintf(digits, sizeof digits, "%" PRId64, int_at(from, index));
    else
        print_real(digits, sizeof digits, real_at(from, index), from->type);
    const string *s = string_create(strings, digits, strlen(digits));
    NEED(s);
    set_object(to, index, s);
    return NULL;
}

static linnet_status *parse_number(const tensor *to, const string *s, size_t index,
                                   conversion how) {
    char *end, *whole_end;
    double x = strtod(s->bytes, &end);
    if (end == s->bytes || end + strspn(end, " \t\r\n") != s->bytes + s->size)
        return INVALID("'%.100s' is not a number", s->bytes);
    /* A double cannot hold every 64-bit integer. */
    errno = 0;
    int64_t whole = x > 0 && to->type == LINNET_UINT64 ? (int64_t)strtoull(s->bytes, &whole_end, 10)
                                                       : strtoll(s->bytes, &whole_end, 10);
    if (is_whole(to->type) && whole_end == end && !errno)
        set_int(to, index, whole);
    else
        store_real(to, index, x, how);
    return NULL;
}

/* The host's locale may write a comma for the point. */
static linnet_status *convert_text(const tensor *to, const tensor *from, conversion how) {
    os_locale locale;
    NEED(os_begin_c_locale(&locale));
    linnet_status *status = NULL;
    for (size_t i = 0, count = tensor_count(from); !status && i < count && !stop_due_at(i, 256);
         i++)
        status = to->type == LINNET_STRING ? print_number(to, from, i, how.strings)
                                           : parse_number(to, string_at(from, i), i, how);
    os_end_c_locale(&locale);
    return status;
}

linnet_status *convert_numbers(const tensor *to, const tensor *from, conversion how) {
    size_t count = tensor_count(from);
    if (to->type == from->type)
        copy_until_stop(to->data, from->data, to->data == from->data ? 0 : tensor_bytes(from));
    else if (!type_in(to->type, TYPES_FLOAT8))
        convert_elements(to->type, to->data, from->type, from->data, count);
    else
        for (size_t i = 0; i < count && !stop_due_at(i, 1); i++)
            store_real(to, i, real_at(from, i), how);
    return check_stop();
}

linnet_status *convert_tensor(const tensor *to, const tensor *from, conversion how) {
    if ((to->type == LINNET_STRING) == (from->type == LINNET_STRING))
        return convert_numbers(to, from, how);
    TRY(convert_text(to, from, how));
    return check_stop();
}
