/* Writes JSON that is also safe on a terminal and inside a page's script element. The caller owns
 * the file, and finds errors with ferror. One thread at a time may use a writer. */
#ifndef LINNET_BASE_JSON_H
#define LINNET_BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    JSON_INDENTED, /* for people */
    JSON_LINES,    /* a line for each item of the outermost container */
    JSON_COMPACT,
} json_layout;

/* Start from {file}. A key is null inside an array, and at the top. */
typedef struct {
    FILE *file;
    json_layout layout;
    size_t depth;
    bool has_items, is_multiline;
} json;

void json_open(json *j, const char *key, char bracket);
void json_close(json *j, char bracket);
void json_bytes(json *j, const char *key, const char *text, size_t size);
/* Null text gives null. */
void json_text(json *j, const char *key, const char *text);
/* One string of two parts. */
void json_joined(json *j, const char *key, const char *text, const char *suffix);
void json_whole(json *j, const char *key, int64_t number);
void json_size(json *j, const char *key, uint64_t number);
/* NaN and the infinities, which JSON lacks, become strings. Needs the "C" locale. */
void json_real(json *j, const char *key, double number, int digits);
/* Writes number / 1000 exactly, in any locale. */
void json_thousandths(json *j, const char *key, int64_t number);
void json_bool(json *j, const char *key, bool truth);

#ifdef __cplusplus
}
#endif

#endif
