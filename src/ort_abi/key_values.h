/* Keys and values, copied and kept in the order of their keys. Start from {0}. */
#ifndef LINNET_ORT_PAIRS_H
#define LINNET_ORT_PAIRS_H

#include "ort/api.h"

struct OrtKeyValuePairs {
    size_t count;
    char **keys, **values;
};

/* Null if the key is absent, or `pairs` is null. */
const char *pairs_get(const OrtKeyValuePairs *pairs, const char *key);
/* True if the value is "1". */
bool pairs_say(const OrtKeyValuePairs *pairs, const char *key);

/* These add or replace, and are false when out of memory. `from` may be null. */
bool pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
bool pairs_format(OrtKeyValuePairs *pairs, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool pairs_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *from);

/* A copy for the caller to release. `from` may be null. */
OrtStatus *pairs_clone(const OrtKeyValuePairs *from, OrtKeyValuePairs **out);
void pairs_free(OrtKeyValuePairs *pairs);

#endif
