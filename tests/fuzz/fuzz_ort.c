/* .ort files, which fuzz_run.c loads and runs. Bytes are changed where they lie, since moving them
 * would break every offset that passes over them. */
#include "fuzz.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = 4, WINDOW = 16 };

/* An offset, a length or half of a number. A small step often lands on a neighbouring object. */
static uint32_t awkward(uint32_t old, size_t left, unsigned *state) {
    static const uint32_t EDGES[] = {0, 1, 8, 16, UINT16_MAX, INT32_MAX, 1U << 31, UINT32_MAX};
    uint32_t pick = (uint32_t)rand_r(state);
    switch (rand_r(state) % 5) {
    case 0:
        return EDGES[pick % COUNT_OF(EDGES)];
    case 1:
        return old + pick % 3 - 1;
    case 2:
        return old + WORD * (pick % 33 - 16);
    case 3:
        return (uint32_t)left - pick % 12;
    default:
        return (uint32_t)(pick % left) / WORD * WORD;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    int action = rand_r(&seed) % 32;
    if (!action || size < WINDOW)
        return LLVMFuzzerMutate(data, size, room);
    size_t at = (size_t)rand_r(&seed) % (size / WORD) * WORD, window = min_size(WINDOW, size - at);
    uint32_t word;
    if (action < 12) {
        LLVMFuzzerMutate(data + at, window, window);
        return size;
    }
    memcpy(&word, data + at, WORD);
    word = awkward(word, size - at, &seed);
    memcpy(data + at, &word, WORD);
    return size;
}
