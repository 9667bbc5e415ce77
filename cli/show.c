/* Values for people, in brief, and as JSON, in full. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>

enum { SHOWN = 8, DIGITS = 6 };

static void print_statistics(const double *x, size_t count, int indent) {
    double low = INFINITY, high = -INFINITY, sum = 0;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        nans += isnan(x[i]) != 0;
        low = fmin(low, x[i]);
        high = fmax(high, x[i]);
        sum += isnan(x[i]) ? 0 : x[i];
    }
    if (nans < count)
        print_line("%*s  min %g, max %g, mean %g", indent, "", low, high,
                   sum / (double)(count - nans));
    if (nans)
        print_line("%*s  %zu of %zu values are NaN", indent, "", nans, count);
}

/* `keys` is null except for a map. */
static bool print_elements(const linnet_tensor *keys, const linnet_tensor *t, int indent) {
    elements k = {0}, e = {0};
    bool opened = (!keys || open_elements(keys, &k)) && open_elements(t, &e);
    strbuf line = {0};
    for (size_t i = 0; opened && i < min_size(e.count, SHOWN); i++) {
        if (keys)
            strbuf_printf(&line, "%s %s:", i ? "," : "", element_text(&k, i, DIGITS).text);
        strbuf_printf(&line, " %s", element_text(&e, i, DIGITS).text);
    }
    if (line.length)
        print_line("%*s %s%s", indent, "", line.text, e.count > SHOWN ? " ..." : "");
    if (e.reals && e.count > SHOWN)
        print_statistics(e.reals, e.count, indent);
    close_elements(&k);
    close_elements(&e);
    return opened;
}

bool print_value(const char *label, const linnet_tensor *t, int indent) {
    linnet_type type = linnet_tensor_type(t);
    print_line("%*s%s: %s", indent, "", label, tensor_text(t).text);
    if (!is_container(type))
        return print_elements(NULL, t, indent);
    size_t count = linnet_container_count(t);
    if (is_map(type))
        return !count ||
               print_elements(linnet_container_item(t, 0), linnet_container_item(t, 1), indent);
    bool shown = true;
    for (size_t i = 0; shown && i < min_size(count, SHOWN); i++) {
        strbuf number = {0};
        strbuf_printf(&number, "[%zu]", i);
        shown = print_value(number.text, linnet_container_item(t, i), indent + 2);
    }
    if (count > SHOWN)
        print_line("%*s  ... and %zu more", indent, "", count - SHOWN);
    return shown;
}

/* The fewest digits that read back as the same number. */
static int digits_for(double x, linnet_type type) {
    bool is_double = type == LINNET_FLOAT64;
    int digits = is_double ? 15 : 6;
    for (char text[32]; isfinite(x) && digits < 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, x);
        if (is_double ? strtod(text, NULL) == x : strtof(text, NULL) == (float)x)
            break;
    }
    return digits;
}

static void json_element(json *j, const elements *e, size_t index) {
    linnet_type type = linnet_tensor_type(e->tensor);
    const int64_t *wide = linnet_tensor_data(e->tensor);
    size_t size;
    const char *text = linnet_tensor_string(e->tensor, index, &size);
    if (!e->reals)
        json_bytes(j, NULL, text, size);
    else if (type == LINNET_BOOL)
        json_bool(j, NULL, e->reals[index] != 0);
    else if (type == LINNET_UINT64)
        json_size(j, NULL, (uint64_t)wide[index]);
    else if (is_real(type))
        json_real(j, NULL, e->reals[index], digits_for(e->reals[index], type));
    else
        json_whole(j, NULL, type == LINNET_INT64 ? wide[index] : (int64_t)e->reals[index]);
}

/* An empty map may have no vectors, which is a null `t`. */
static bool json_elements(json *j, const char *key, const linnet_tensor *t) {
    elements e = {0};
    bool opened = !t || open_elements(t, &e);
    json_open(j, key, '[');
    for (size_t i = 0; opened && i < e.count; i++)
        json_element(j, &e, i);
    json_close(j, ']');
    close_elements(&e);
    return opened;
}

void json_describe(json *j, const linnet_tensor *t) {
    json_text(j, "type", type_text(linnet_tensor_type(t)).text);
    if (!is_container(linnet_tensor_type(t)))
        json_dims(j, "shape", linnet_tensor_dims(t), NULL, linnet_tensor_rank(t));
}

bool json_value(json *j, const linnet_tensor *t) {
    json_describe(j, t);
    if (!is_container(linnet_tensor_type(t)))
        return json_elements(j, "values", t);
    if (is_map(linnet_tensor_type(t)))
        return json_elements(j, "keys", linnet_container_item(t, 0)) &&
               json_elements(j, "values", linnet_container_item(t, 1));
    bool written = true;
    json_open(j, "items", '[');
    for (size_t i = 0; written && i < linnet_container_count(t); i++) {
        json_open(j, NULL, '{');
        written = json_value(j, linnet_container_item(t, i));
        json_close(j, '}');
    }
    json_close(j, ']');
    return written;
}
