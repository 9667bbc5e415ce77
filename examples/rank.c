/* Ranks sentences by how close their meaning is to a query, with a sentence-embedding model.
 * Usage: rank MODEL VOCABULARY [QUERY SENTENCE...] */
#include "wordpiece.h"

#include <linnet/linnet.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 256, MAX_WIDTH = 1024, INPUTS = 3 };

typedef struct {
    const char *text;
    float embedding[MAX_WIDTH];
    float score;
} sentence;

static void check(linnet_status *status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", linnet_status_message(status));
    exit(EXIT_FAILURE);
}

/* The mean of the tokens' vectors, scaled to length 1. */
static void pool(const linnet_tensor *tokens, size_t count, float *embedding) {
    const float *x = linnet_tensor_data(tokens);
    size_t width = (size_t)linnet_tensor_dims(tokens)[2];
    float squares = 0;
    for (size_t i = 0; i < width && i < MAX_WIDTH; i++) {
        for (size_t token = 0; token < count; token++)
            embedding[i] += x[token * width + i];
        squares += embedding[i] * embedding[i];
    }
    for (size_t i = 0; i < MAX_WIDTH; i++)
        embedding[i] /= sqrtf(squares);
}

static void embed(linnet_session *session, const vocabulary *words, sentence *s) {
    static const char *const names[INPUTS] = {"input_ids", "attention_mask", "token_type_ids"};
    int64_t data[INPUTS][MAX_TOKENS] = {{0}};
    size_t count = tokenize(words, s->text, data[0], MAX_TOKENS);
    for (size_t i = 0; i < count; i++)
        data[1][i] = 1;

    const int64_t shape[] = {1, (int64_t)count};
    linnet_tensor *inputs[INPUTS] = {NULL}, *output = NULL;
    for (size_t i = 0, index; i < INPUTS; i++) {
        check(linnet_info_find_input(linnet_session_info(session), names[i], &index));
        check(linnet_tensor_wrap(LINNET_INT64, shape, 2, data[i], &inputs[index % INPUTS]));
    }
    check(linnet_session_run(session, inputs, INPUTS, &output, 1));
    pool(output, count, s->embedding);
    linnet_tensor_release(output);
    for (size_t i = 0; i < INPUTS; i++)
        linnet_tensor_release(inputs[i]);
}

static int best_first(const void *a, const void *b) {
    float left = ((const sentence *)a)->score, right = ((const sentence *)b)->score;
    return (left < right) - (left > right);
}

static void rank(linnet_session *session, const vocabulary *words, sentence *all, size_t count) {
    for (sentence *s = all; s < all + count; s++) {
        embed(session, words, s);
        for (size_t i = 0; i < MAX_WIDTH; i++)
            s->score += s->embedding[i] * all->embedding[i];
    }
    qsort(all + 1, count - 1, sizeof *all, best_first);
    printf("Closest to \"%s\", on %s:\n", all->text, linnet_session_device(session));
    for (size_t i = 1; i < count; i++)
        printf("%6.3f  %s\n", all[i].score, all[i].text);
}

int main(int argc, char **argv) {
    static const char *const samples[] = {
        "Which birds sing in the hedgerows?",
        "The train to Leeds leaves at nine.",
        "Knead the dough until it is smooth.",
        "A small finch warbles from the bushes by the field.",
        "Interest rates rose again this quarter.",
        "Owls hunt mice at night.",
    };
    vocabulary *words = argc == 3 || argc > 4 ? vocabulary_read(argv[2]) : NULL;
    if (!words) {
        fputs("Usage: rank MODEL VOCABULARY [QUERY SENTENCE...], with a readable vocab.txt\n",
              stderr);
        return EXIT_FAILURE;
    }
    linnet_session *session;
    check(linnet_session_open(argv[1], NULL, &session));

    size_t count = argc > 3 ? (size_t)argc - 3 : sizeof samples / sizeof *samples;
    sentence *all = calloc(count, sizeof *all);
    if (!all)
        return EXIT_FAILURE;
    for (size_t i = 0; i < count; i++)
        all[i].text = argc > 3 ? argv[3 + i] : samples[i];
    rank(session, words, all, count);

    free(all);
    linnet_session_release(session);
    vocabulary_free(words);
    return EXIT_SUCCESS;
}
