#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_STRING = 40 };

linnet_type item_type(linnet_type type) {
    if (type & LINNET_OPTIONAL)
        return (linnet_type)(type ^ LINNET_OPTIONAL);
    return (linnet_type)(type & LINNET_SEQUENCE ? type ^ LINNET_SEQUENCE : type & 0xff);
}

bool is_real(linnet_type type) {
    return strstr(linnet_type_name(type), "float");
}

linnet_type numpy_type(linnet_type type) {
    if (type < LINNET_BFLOAT16 || is_container(type))
        return type;
    if (is_real(type))
        return LINNET_FLOAT32;
    return *linnet_type_name(type) == 'u' ? LINNET_UINT8 : LINNET_INT8;
}

bool make_container(linnet_type type, linnet_tensor **items, size_t count, const char *origin,
                    linnet_tensor **container) {
    bool made = true;
    for (size_t i = 0; i < count; i++)
        made &= items[i] != NULL;
    made = made && succeeded(linnet_container_create(type, (const linnet_tensor *const *)items,
                                                     count, container),
                             origin);
    for (size_t i = 0; i < count; i++)
        linnet_tensor_release(items[i]);
    return made;
}

static bool open_reals(const linnet_tensor *t, const char *context, elements *e) {
    *e = (elements){t, .count = linnet_tensor_count(t)};
    if (linnet_tensor_type(t) != LINNET_FLOAT64 &&
        !succeeded(linnet_tensor_convert(t, LINNET_FLOAT64, &e->converted), context))
        return false;
    e->reals = linnet_tensor_data(e->converted ? e->converted : t);
    return true;
}

bool open_elements(const linnet_tensor *t, elements *e) {
    *e = (elements){t, .count = linnet_tensor_count(t)};
    return linnet_tensor_type(t) == LINNET_STRING || open_reals(t, NULL, e);
}

static bool append_digit(uint64_t *number, unsigned digit) {
    return !__builtin_mul_overflow(*number, 10, number) &&
           !__builtin_add_overflow(*number, digit, number);
}

bool parse_whole_size(const char *text, uint64_t *size) {
    static const char DIGITS[] = "0123456789";
    text += *text == '-' || *text == '+';
    size_t whole = strspn(text, DIGITS), point = text[whole] == '.',
           length = whole + point + strspn(text + whole + point, DIGITS);
    if (length == point)
        return false;
    if (text[length] == 'x' || text[length] == 'X') {
        char *end;
        errno = 0;
        *size = strtoull(text, &end, 16);
        return !errno && *end != '.' && *end != 'p' && *end != 'P';
    }
    bool has_exponent = text[length] == 'e' || text[length] == 'E';
    /* How many digits are still before the point. */
    double left = (double)whole + (has_exponent ? (double)strtol(text + length + 1, NULL, 10) : 0);
    *size = 0;
    for (const char *at = text; at < text + length; at++)
        if (*at != '.' && (left-- > 0 ? !append_digit(size, (unsigned)(*at - '0')) : *at != '0'))
            return false;
    while (*size && left-- > 0)
        if (!append_digit(size, 0))
            return false;
    return true;
}

/* A double, and what it lacks of a 64-bit integer. Not every system has a longer type. */
typedef struct {
    double real, rest;
} exact;

static exact exact_whole(bool is_negative, uint64_t size) {
    double high = (double)(size >> 32 << 32), low = (double)(uint32_t)size, sum = high + low,
           sign = is_negative ? -1 : 1;
    return (exact){sign * sum, sign * (high - sum + low)};
}

static exact exact_at(const elements *e, size_t index) {
    linnet_type type = linnet_tensor_type(e->tensor);
    if (type == LINNET_STRING) {
        const char *text = linnet_tensor_string(e->tensor, index, &(size_t){0});
        uint64_t size;
        if (parse_whole_size(text, &size))
            return exact_whole(*text == '-', size);
        /* A 0 here stands for a number that is too small for a double. */
        double x = strtod(text, NULL);
        return (exact){x, x == 0};
    }
    if (type != LINNET_INT64 && type != LINNET_UINT64)
        return (exact){e->reals[index]};
    uint64_t bits = ((const uint64_t *)linnet_tensor_data(e->tensor))[index];
    bool is_negative = type == LINNET_INT64 && bits >> 63;
    return exact_whole(is_negative, is_negative ? -bits : bits);
}

void close_elements(elements *e) {
    linnet_tensor_release(e->converted);
}

static strbuf quoted(const char *text, size_t size) {
    strbuf p = {0};
    strbuf_printf(&p, "\"");
    size_t at = 0;
    for (size_t shown = 0, length; at < size && shown < LONGEST_STRING; shown++) {
        length = text_printable_length(text + at);
        if (length)
            strbuf_printf(&p, "%s%.*s", strchr("\"\\", text[at]) ? "\\" : "", (int)length,
                          text + at);
        else
            strbuf_printf(&p, "\\x%02x", (unsigned char)text[at]);
        at += max_size(length, 1);
    }
    strbuf_printf(&p, "\"%s", at < size ? "..." : "");
    return p;
}

strbuf element_text(const elements *e, size_t index, int digits) {
    linnet_type type = linnet_tensor_type(e->tensor);
    const int64_t *wide = linnet_tensor_data(e->tensor);
    size_t size;
    const char *text = linnet_tensor_string(e->tensor, index, &size);
    if (!e->reals)
        return quoted(text, size);
    strbuf p = {0};
    double x = e->reals[index];
    if (type == LINNET_INT64)
        strbuf_printf(&p, "%" PRId64, wide[index]);
    else if (type == LINNET_UINT64)
        strbuf_printf(&p, "%" PRIu64, (uint64_t)wide[index]);
    else
        strbuf_printf(&p, "%.*g", x == floor(x) && fabs(x) < 1e17 ? 17 : digits, x);
    return p;
}

/* What a huge number becomes: infinity, or the largest value of a type that saturates. */
static bool find_ceiling(linnet_type type, double *ceiling) {
    linnet_tensor *huge = NULL, *narrow = NULL;
    elements back = {0};
    *ceiling = 1e300;
    bool found = succeeded(linnet_tensor_wrap(LINNET_FLOAT64, NULL, 0, ceiling, &huge), NULL) &&
                 succeeded(linnet_tensor_convert(huge, type, &narrow), NULL) &&
                 open_reals(narrow, NULL, &back);
    if (found)
        *ceiling = type == LINNET_FLOAT64 ? INFINITY : back.reals[0];
    close_elements(&back);
    linnet_tensor_release(narrow);
    linnet_tensor_release(huge);
    return found;
}

/* Whether the stored number prints as the one typed. Then its rounding needs no note: 0.1 is not
 * exact in float32, but still prints as 0.1. */
static bool prints_back(double typed, double kept, linnet_type type) {
    if (linnet_type_bits(type) < 32 || (typed == floor(typed) && fabs(typed) <= 0x1p64))
        return false;
    for (int digits = 1; digits <= 17; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, kept);
        if (strtod(text, NULL) == typed)
            return true;
    }
    return false;
}

static strbuf given_text(const elements *given, size_t index) {
    const char *typed = linnet_tensor_string(given->tensor, index, &(size_t){0});
    strbuf p = {0};
    strbuf_printf(&p, "%.40s", typed ? typed : element_text(given, index, 17).text);
    return p;
}

static bool check_range(const elements *given, const elements *kept, const char *input) {
    linnet_type type = linnet_tensor_type(kept->tensor);
    bool rounds = is_real(type), is_typed = linnet_tensor_type(given->tensor) == LINNET_STRING;
    double ceiling = 0;
    if (rounds && !find_ceiling(type, &ceiling))
        return false;
    size_t changed = 0, first = 0;
    for (size_t i = 0; i < given->count; i++) {
        exact before = exact_at(given, i), after = exact_at(kept, i);
        double x = before.real, y = after.real;
        if ((x == y && before.rest == after.rest) || (isnan(x) && isnan(y)))
            continue;
        if (rounds && !isnan(x) && (isinf(y) || fabs(x) > ceiling))
            return FAIL("input '%s' holds %g, which is too large for %s", input, x,
                        linnet_type_name(type));
        if (!rounds || !(x * y >= 0))
            return FAIL("input '%s' holds %s, which %s cannot hold", input,
                        given_text(given, i).text, linnet_type_name(type));
        /* The conversion of an array has a note of its own, which covers its rounding. */
        if ((is_typed ? !prints_back(x, y, type) : y == 0) && !changed++)
            first = i;
    }
    if (changed)
        note("input '%s': %s was rounded to %s, as %s%s", input, given_text(given, first).text,
             element_text(kept, first, type == LINNET_FLOAT64 ? 17 : 9).text,
             linnet_type_name(type), changed > 1 ? "; so were others" : "");
    return true;
}

bool convert_within_range(const linnet_tensor *from, linnet_type type, const char *input,
                          linnet_tensor **converted) {
    elements given = {0}, kept = {0};
    bool fits = succeeded(linnet_tensor_convert(from, type, converted), input) &&
                open_reals(from, input, &given) && open_reals(*converted, input, &kept) &&
                check_range(&given, &kept, input);
    close_elements(&given);
    close_elements(&kept);
    if (!fits) {
        linnet_tensor_release(*converted);
        *converted = NULL;
    }
    return fits;
}
