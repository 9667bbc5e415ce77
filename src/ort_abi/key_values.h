/* Keys and values, copied and kept in the order of their keys. Start from {0}. */
#ifndef LINNET_ORT_ABI_KEY_VALUES_H
#define LINNET_ORT_ABI_KEY_VALUES_H

#include "ort_abi/api.h"

struct OrtKeyValuePairs {
    size_t count;
    char **keys, **values;
};

/* Null if the key is absent, or `pairs` is null. */
const char *key_values_get(const OrtKeyValuePairs *pairs, const char *key);
/* True if the value is "1". */
bool key_values_is_on(const OrtKeyValuePairs *pairs, const char *key);

/* These add or replace, and are false when out of memory. `from` may be null. */
bool key_values_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
bool key_values_format(OrtKeyValuePairs *pairs, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool key_values_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *from);

/* A copy for the caller to release. `from` may be null. */
OrtStatus *key_values_clone(const OrtKeyValuePairs *from, OrtKeyValuePairs **out);
void key_values_free(OrtKeyValuePairs *pairs);

#endif
