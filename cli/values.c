#include "cli.h"

#include <inttypes.h>
#include <math.h>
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

void close_elements(elements *e) {
    linnet_tensor_release(e->converted);
}

static phrase quoted(const char *text, size_t size) {
    phrase p = {0};
    phrase_add(&p, "\"");
    size_t at = 0;
    for (size_t shown = 0, length; at < size && shown < LONGEST_STRING; shown++) {
        length = text_printable_length(text + at);
        if (length)
            phrase_add(&p, "%s%.*s", strchr("\"\\", text[at]) ? "\\" : "", (int)length, text + at);
        else
            phrase_add(&p, "\\x%02x", (unsigned char)text[at]);
        at += max_size(length, 1);
    }
    phrase_add(&p, "\"%s", at < size ? "..." : "");
    return p;
}

phrase element_text(const elements *e, size_t index, int digits) {
    linnet_type type = linnet_tensor_type(e->tensor);
    const int64_t *wide = linnet_tensor_data(e->tensor);
    size_t size;
    const char *text = linnet_tensor_string(e->tensor, index, &size);
    if (!e->reals)
        return quoted(text, size);
    phrase p = {0};
    double x = e->reals[index];
    if (type == LINNET_INT64)
        phrase_add(&p, "%" PRId64, wide[index]);
    else if (type == LINNET_UINT64)
        phrase_add(&p, "%" PRIu64, (uint64_t)wide[index]);
    else
        phrase_add(&p, "%.*g", x == floor(x) ? 10 : digits, x);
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

static bool check_range(const elements *given, const elements *kept, const char *input) {
    linnet_type type = linnet_tensor_type(kept->tensor);
    bool rounds = is_real(type);
    double ceiling = 0;
    if (rounds && !find_ceiling(type, &ceiling))
        return false;
    for (size_t i = 0; i < given->count; i++) {
        double x = given->reals[i], y = kept->reals[i];
        if (x == y || (isnan(x) && isnan(y)))
            continue;
        if (rounds && !isnan(x) && (isinf(y) || fabs(x) > ceiling))
            return FAIL("input '%s' holds %g, which is too large for %s", input, x,
                        linnet_type_name(type));
        if (!rounds || !(x * y >= 0))
            return FAIL("input '%s' holds %.17g, which %s cannot hold", input, x,
                        linnet_type_name(type));
    }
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
