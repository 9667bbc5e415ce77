/* BERT's tokenizer, enough for English: it lowers the case of ASCII letters only. */
#ifndef WORDPIECE_H
#define WORDPIECE_H

#include <stddef.h>
#include <stdint.h>

typedef struct vocabulary vocabulary;

/* Reads a vocab.txt, with one token on each line. Null on failure. */
vocabulary *vocabulary_read(const char *path);
void vocabulary_free(vocabulary *v);

/* Writes [CLS], the text's tokens and [SEP], cut to `room` (at least 2). Returns their number. */
size_t tokenize(const vocabulary *v, const char *text, int64_t *ids, size_t room);

#endif
