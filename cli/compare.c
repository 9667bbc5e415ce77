/* Compares a result with the expected one. */
#include "cli.h"

#include "platform/libc.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIGITS = 9 };

static double usual_rtol(linnet_type type) {
    if (type == LINNET_FLOAT16 || type == LINNET_BFLOAT16)
        return type == LINNET_FLOAT16 ? 0x1p-8 : 0x1p-5;
    return 1e-3;
}

static double usual_atol(const elements *expected, bool is_inner) {
    linnet_type type = linnet_tensor_type(expected->tensor);
    double largest = 0, share = 1e-5;
    for (size_t i = 0; expected->reals && i < expected->count; i++)
        if (isfinite(expected->reals[i]))
            largest = fmax(largest, fabs(expected->reals[i]));
    if (is_inner)
        share = linnet_type_size(type) == 2 ? usual_rtol(type) : 1e-4;
    return fmax(share * largest, 1e-7);
}

static int order_strings(const linnet_tensor *a, size_t i, const linnet_tensor *b, size_t j) {
    size_t a_size, b_size;
    const char *x = linnet_tensor_string(a, i, &a_size), *y = linnet_tensor_string(b, j, &b_size);
    return a_size == b_size ? memcmp(x, y, a_size) : (a_size > b_size) - (a_size < b_size);
}

/* For strings and integers. Doubles cannot tell all 64-bit ones apart. */
static int order_exactly(const elements *a, size_t i, const elements *b, size_t j) {
    if (!a->reals || !b->reals)
        return order_strings(a->tensor, i, b->tensor, j);
    if (linnet_type_size(linnet_tensor_type(a->tensor)) != sizeof(int64_t))
        return (a->reals[i] > b->reals[j]) - (a->reals[i] < b->reals[j]);
    const int64_t *x = linnet_tensor_data(a->tensor), *y = linnet_tensor_data(b->tensor);
    return (x[i] > y[j]) - (x[i] < y[j]);
}

static bool is_close(tolerance t, double x, double y) {
    return isfinite(y) ? fabs(x - y) <= t.atol + t.rtol * fabs(y)
                       : x == y || (isnan(x) && isnan(y));
}

/* `partners` is null, or gives for each element the index of the expected one. */
static bool elements_agree(tolerance t, const linnet_tensor *got, const linnet_tensor *expected,
                           const size_t *partners, strbuf *difference) {
    elements x = {0}, y = {0};
    bool opened = open_elements(got, &x) && open_elements(expected, &y);
    bool rounds = x.reals && y.reals && is_real(linnet_tensor_type(got));
    t.rtol = t.rtol < 0 ? usual_rtol(linnet_tensor_type(got)) : t.rtol;
    t.atol = t.atol < 0 && opened ? usual_atol(&y, t.is_inner) : t.atol;
    size_t wrong = 0, first = 0;
    for (size_t i = 0; opened && i < x.count; i++) {
        size_t j = partners ? partners[i] : i;
        if (!(rounds ? is_close(t, x.reals[i], y.reals[j]) : !order_exactly(&x, i, &y, j)) &&
            !wrong++)
            first = i;
    }
    if (wrong)
        strbuf_printf(difference,
                      ": %zu of %zu values differ; at index %zu it is %s, and %s was expected",
                      wrong, x.count, first, element_text(&x, first, DIGITS).text,
                      element_text(&y, partners ? partners[first] : first, DIGITS).text);
    close_elements(&x);
    close_elements(&y);
    return opened && !wrong;
}

static int by_key(const void *left, const void *right, void *keys) {
    return order_exactly(keys, *(const size_t *)left, keys, *(const size_t *)right);
}

static size_t *sorted_indices(elements *keys) {
    size_t *indices = allocate(keys->count, sizeof *indices);
    for (size_t i = 0; i < keys->count; i++)
        indices[i] = i;
    os_sort(indices, keys->count, sizeof *indices, by_key, keys);
    return indices;
}

/* The order of entries does not matter. */
static bool maps_agree(tolerance t, const linnet_tensor *got, const linnet_tensor *expected,
                       strbuf *difference) {
    if (!linnet_container_count(got) || !linnet_container_count(expected))
        return true;
    elements x = {0}, y = {0};
    bool same = open_elements(linnet_container_item(got, 0), &x) &&
                open_elements(linnet_container_item(expected, 0), &y);
    size_t *ours = same ? sorted_indices(&x) : NULL, *theirs = same ? sorted_indices(&y) : NULL;
    size_t *partners = allocate(x.count, sizeof *partners);
    for (size_t i = 0; same && i < x.count; i++) {
        partners[ours[i]] = theirs[i];
        same = !order_exactly(&x, ours[i], &y, theirs[i]);
        if (!same)
            strbuf_printf(difference, " has the key %s where %s was expected",
                          element_text(&x, ours[i], DIGITS).text,
                          element_text(&y, theirs[i], DIGITS).text);
    }
    same = same && elements_agree(t, linnet_container_item(got, 1),
                                  linnet_container_item(expected, 1), partners, difference);
    free(ours);
    free(theirs);
    free(partners);
    close_elements(&x);
    close_elements(&y);
    return same;
}

bool values_agree(tolerance allowed, const linnet_tensor *got, const linnet_tensor *expected,
                  strbuf *difference) {
    if (strcmp(tensor_text(got).text, tensor_text(expected).text) != 0) {
        strbuf_printf(difference, " is %s, and %s was expected", tensor_text(got).text,
                      tensor_text(expected).text);
        return false;
    }
    if (!is_container(linnet_tensor_type(got)))
        return elements_agree(allowed, got, expected, NULL, difference);
    if (is_map(linnet_tensor_type(got)))
        return maps_agree(allowed, got, expected, difference);
    for (size_t i = 0; i < linnet_container_count(got); i++) {
        strbuf within = {0};
        if (values_agree(allowed, linnet_container_item(got, i), linnet_container_item(expected, i),
                         &within))
            continue;
        strbuf_printf(difference, ", item %zu%s", i, within.text);
        return false;
    }
    return true;
}
