#include "wordpiece.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 1 << 16, MAX_LENGTH = 60 };

typedef struct {
    char text[MAX_LENGTH];
    int id;
} token;

struct vocabulary {
    size_t count;
    token tokens[MAX_TOKENS];
};

/* A token starts with its text, so this compares tokens and plain strings alike. */
static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static int64_t id_of(const vocabulary *v, const char *text) {
    const token *found = bsearch(text, v->tokens, v->count, sizeof(token), by_text);
    return found ? found->id : -1;
}

vocabulary *vocabulary_read(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file)
        return NULL;
    vocabulary *v = calloc(1, sizeof *v);
    for (char line[1024]; v && v->count < MAX_TOKENS && fgets(line, sizeof line, file);
         v->count++) {
        snprintf(v->tokens[v->count].text, MAX_LENGTH, "%.*s", (int)strcspn(line, "\r\n"), line);
        v->tokens[v->count].id = (int)v->count;
    }
    fclose(file);
    if (v)
        qsort(v->tokens, v->count, sizeof(token), by_text);
    if (v && id_of(v, "[CLS]") >= 0 && id_of(v, "[SEP]") >= 0 && id_of(v, "[UNK]") >= 0)
        return v;
    free(v);
    return NULL;
}

void vocabulary_free(vocabulary *v) {
    free(v);
}

/* The longest token at the start of `word`. Sets `length` to what it covers, or to 0. */
static int64_t longest_piece(const vocabulary *v, const char *word, size_t *length, int continues) {
    char piece[MAX_LENGTH] = "##";
    size_t start = continues ? 2 : 0;
    if (*length > MAX_LENGTH - 3)
        *length = MAX_LENGTH - 3;
    for (size_t i = 0; i < *length; i++)
        piece[start + i] = (char)tolower((unsigned char)word[i]);
    for (; *length; --*length) {
        piece[start + *length] = 0;
        int64_t id = id_of(v, piece);
        if (id >= 0)
            return id;
    }
    return -1;
}

static size_t split_word(const vocabulary *v, const char *word, size_t size, int64_t *ids,
                         size_t room) {
    size_t count = 0;
    for (size_t at = 0, length; at < size && count < room; at += length) {
        length = size - at;
        ids[count++] = longest_piece(v, word + at, &length, at > 0);
        if (length)
            continue;
        ids[0] = id_of(v, "[UNK]");
        return 1;
    }
    return count;
}

static int is_in_word(char c) {
    return c && !isspace((unsigned char)c) && !ispunct((unsigned char)c);
}

size_t tokenize(const vocabulary *v, const char *text, int64_t *ids, size_t room) {
    size_t count = 0;
    ids[count++] = id_of(v, "[CLS]");
    for (size_t size; *text; text += size) {
        for (size = 1; is_in_word(*text) && is_in_word(text[size]);)
            size++;
        if (!isspace((unsigned char)*text))
            count += split_word(v, text, size, ids + count, room - 1 - count);
    }
    ids[count++] = id_of(v, "[SEP]");
    return count;
}
