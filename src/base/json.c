#include "base/json.h"

#include "base/text.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A byte that is not part of a character stands for the code point of its value. */
static void put_escaped(FILE *file, text_view text) {
    for (size_t at = 0; at < text.size;) {
        size_t start = at;
        uint32_t code = utf8_read(text, &at);
        if (code == NOT_A_CHARACTER)
            fprintf(file, "\\u%04x", (unsigned char)text.at[start]);
        else if (code == '<' || !text_printable_length(text.at + start))
            fprintf(file, "\\u%04" PRIx32, code);
        else if (code == '"' || code == '\\')
            fprintf(file, "\\%c", (char)code);
        else
            fwrite(text.at + start, 1, at - start, file);
    }
}

static void put_string(FILE *file, const char *text, size_t size, const char *suffix) {
    fputc('"', file);
    put_escaped(file, (text_view){text, size});
    put_escaped(file, (text_view){suffix, strlen(suffix)});
    fputc('"', file);
}

/* Down to this depth, members and inner containers each start a line. */
static size_t indented_depth(const json *j) {
    return j->layout == JSON_INDENTED ? 2 : j->layout == JSON_LINES;
}

static void begin_item(json *j, const char *key, bool opens) {
    if (j->has_items)
        fputc(',', j->file);
    bool breaks = j->depth && j->depth <= indented_depth(j) && (key || opens);
    if (breaks)
        fprintf(j->file, "\n%*s", 2 * (int)j->depth, "");
    else if (j->has_items && j->layout != JSON_COMPACT)
        fputc(' ', j->file);
    j->is_multiline |= breaks;
    j->has_items = true;
    if (!key)
        return;
    put_string(j->file, key, strlen(key), "");
    fputs(j->layout == JSON_COMPACT ? ":" : ": ", j->file);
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
    j->is_multiline = j->depth <= indented_depth(j);
}

void json_bytes(json *j, const char *key, const char *text, size_t size) {
    begin_item(j, key, false);
    put_string(j->file, text, size, "");
}

void json_joined(json *j, const char *key, const char *text, const char *suffix) {
    begin_item(j, key, false);
    put_string(j->file, text, strlen(text), suffix);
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

void json_thousandths(json *j, const char *key, int64_t number) {
    uint64_t size = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    begin_item(j, key, false);
    fprintf(j->file, "%s%" PRIu64, number < 0 ? "-" : "", size / 1000);
    if (size % 1000)
        fprintf(j->file, ".%03u", (unsigned)(size % 1000));
}
