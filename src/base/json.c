/* Writes JSON that is also safe on a terminal and inside a page's script element. */
#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { REPORT_VERSION = 1, INDENTED_DEPTH = 2 };

static bool reported;

/* A byte that is not part of a character stands for the code point of its value. */
static void put_string(FILE *file, const char *text, size_t size) {
    fputc('"', file);
    for (size_t at = 0, length; at < size; at += max_size(length, 1)) {
        uint32_t code;
        length = utf8_decode(text + at, size - at, &code);
        if (!length || code == '<' || !text_printable_length(text + at)) {
            fprintf(file, "\\u%04" PRIx32, code);
            continue;
        }
        if (code == '"' || code == '\\')
            fputc('\\', file);
        fwrite(text + at, 1, length, file);
    }
    fputc('"', file);
}

static void begin_item(json *j, const char *key, bool opens) {
    if (j->has_items)
        fputc(',', j->file);
    bool breaks = !j->compact && j->depth && j->depth <= INDENTED_DEPTH && (key || opens);
    if (breaks)
        fprintf(j->file, "\n%*s", 2 * (int)j->depth, "");
    else if (j->has_items && !j->compact)
        fputc(' ', j->file);
    j->is_multiline |= breaks;
    j->has_items = true;
    if (!key)
        return;
    put_string(j->file, key, strlen(key));
    fputs(j->compact ? ":" : ": ", j->file);
}

void json_open(json *j, const char *key, char bracket) {
    begin_item(j, key, true);
    fputc(bracket, j->file);
    j->depth++;
    j->has_items = j->is_multiline = false;
}

void json_close(json *j, char bracket) {
    j->depth--;
    if (j->is_multiline)
        fprintf(j->file, "\n%*s", 2 * (int)j->depth, "");
    fprintf(j->file, "%c%s", bracket, j->depth ? "" : "\n");
    j->has_items = true;
    j->is_multiline = !j->compact && j->depth <= INDENTED_DEPTH;
}

void json_bytes(json *j, const char *key, const char *text, size_t size) {
    begin_item(j, key, false);
    put_string(j->file, text, size);
}

static void put_word(json *j, const char *key, const char *word) {
    begin_item(j, key, false);
    fputs(word, j->file);
}

void json_text(json *j, const char *key, const char *text) {
    if (text)
        json_bytes(j, key, text, strlen(text));
    else
        put_word(j, key, "null");
}

void json_bool(json *j, const char *key, bool truth) {
    put_word(j, key, truth ? "true" : "false");
}

void json_whole(json *j, const char *key, int64_t number) {
    begin_item(j, key, false);
    fprintf(j->file, "%" PRId64, number);
}

void json_size(json *j, const char *key, uint64_t number) {
    begin_item(j, key, false);
    fprintf(j->file, "%" PRIu64, number);
}

void json_real(json *j, const char *key, double number, int digits) {
    if (isnan(number)) {
        json_text(j, key, "NaN");
    } else if (isinf(number)) {
        json_text(j, key, number < 0 ? "-Infinity" : "Infinity");
    } else {
        begin_item(j, key, false);
        fprintf(j->file, "%.*g", digits, number);
    }
}

void json_dims(json *j, const char *key, const int64_t *dims, const char *const *names,
               size_t rank) {
    json_open(j, key, '[');
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] >= 0)
            json_whole(j, NULL, dims[axis]);
        else
            json_text(j, NULL, names && *names[axis] ? names[axis] : NULL);
    }
    json_close(j, ']');
}

void json_properties(json *j, const char *key, const linnet_property *items, size_t count) {
    json_open(j, key, '{');
    for (size_t i = 0; i < count; i++)
        json_text(j, items[i].key, items[i].value);
    json_close(j, '}');
}

void json_texts(json *j, const char *key, const char *const *texts, size_t count) {
    json_open(j, key, '[');
    for (size_t i = 0; i < count; i++)
        json_text(j, NULL, texts[i]);
    json_close(j, ']');
}

json json_report(void) {
    progress_end();
    reported = true;
    json j = {stdout};
    json_open(&j, NULL, '{');
    json_whole(&j, "version", REPORT_VERSION);
    return j;
}

bool json_was_reported(void) {
    return reported;
}
