#include "ort_abi/key_values.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Where the key is or would go. */
static bool find(const OrtKeyValuePairs *pairs, const char *key, size_t *at) {
    for (*at = 0; *at < pairs->count; ++*at) {
        int order = strcmp(pairs->keys[*at], key);
        if (order >= 0)
            return order == 0;
    }
    return false;
}

const char *key_values_get(const OrtKeyValuePairs *pairs, const char *key) {
    size_t at;
    return pairs && find(pairs, key, &at) ? pairs->values[at] : NULL;
}

bool key_values_is_on(const OrtKeyValuePairs *pairs, const char *key) {
    const char *value = key_values_get(pairs, key);
    return value && strcmp(value, "1") == 0;
}

static bool make_room(char ***items, size_t count) {
    char **longer = realloc(*items, (count + 1) * sizeof *longer);
    if (longer)
        *items = longer;
    return longer;
}

static bool insert(OrtKeyValuePairs *pairs, size_t at, const char *key) {
    if (!make_room(&pairs->keys, pairs->count) || !make_room(&pairs->values, pairs->count))
        return false;
    char *copy = text_copy(key);
    if (!copy)
        return false;
    size_t later = (pairs->count++ - at) * sizeof(char *);
    memmove(pairs->keys + at + 1, pairs->keys + at, later);
    memmove(pairs->values + at + 1, pairs->values + at, later);
    pairs->keys[at] = copy;
    pairs->values[at] = NULL;
    return true;
}

bool key_values_format(OrtKeyValuePairs *pairs, const char *key, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *value = text_vformat(format, args);
    va_end(args);
    if (!value)
        return false;
    size_t at;
    if (!find(pairs, key, &at) && !insert(pairs, at, key)) {
        free(value);
        return false;
    }
    free(pairs->values[at]);
    pairs->values[at] = value;
    return true;
}

bool key_values_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    return key_values_format(pairs, key, "%s", value);
}

bool key_values_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *from) {
    for (size_t i = 0; from && i < from->count; i++)
        if (!key_values_set(pairs, from->keys[i], from->values[i]))
            return false;
    return true;
}

OrtStatus *key_values_clone(const OrtKeyValuePairs *from, OrtKeyValuePairs **out) {
    ORT_NEED(*out = calloc(1, sizeof **out));
    if (key_values_merge(*out, from))
        return NULL;
    ort_ReleaseKeyValuePairs(*out);
    *out = NULL;
    return no_memory();
}

void key_values_free(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
    }
    free(pairs->keys);
    free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

/* CreateKeyValuePairs cannot report a lack of memory. It gives null, so the rest accept that. */

void ort_CreateKeyValuePairs(OrtKeyValuePairs **out) {
    if (out)
        *out = calloc(1, sizeof **out);
}

void ort_AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (pairs && key && *key && value)
        key_values_set(pairs, key, value);
}

const char *ort_GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    return key ? key_values_get(pairs, key) : NULL;
}

void ort_GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                          const char *const **values, size_t *count) {
    *keys = pairs ? (const char *const *)pairs->keys : NULL;
    *values = pairs ? (const char *const *)pairs->values : NULL;
    *count = pairs ? pairs->count : 0;
}

void ort_RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    size_t at;
    if (!pairs || !key || !find(pairs, key, &at))
        return;
    free(pairs->keys[at]);
    free(pairs->values[at]);
    size_t later = (--pairs->count - at) * sizeof(char *);
    memmove(pairs->keys + at, pairs->keys + at + 1, later);
    memmove(pairs->values + at, pairs->values + at + 1, later);
}

void ort_ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs)
        key_values_free(pairs);
    free(pairs);
}
