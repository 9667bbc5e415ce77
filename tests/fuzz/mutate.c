/* Changes one field of a protobuf message, at any depth, and keeps the lengths around it right.
 * Numbers are most of what a model's shapes and attributes are, so they are changed most. */
#include "fuzz.h"

#include "onnx/wire.h"

#include <stdlib.h>
#include <string.h>

static unsigned state;

static size_t below(size_t limit) {
    return (size_t)rand_r(&state) % limit;
}

static int64_t awkward(int64_t old) {
    static const int64_t EDGES[] = {
        INT64_MAX,        INT64_MIN,        INT32_MAX, INT32_MIN, UINT32_MAX,
        (int64_t)1 << 32, (int64_t)1 << 62, 65536,     255,       1000};
    switch (below(6)) {
    case 0:
        return (int64_t)((uint64_t)EDGES[below(COUNT_OF(EDGES))] + below(3) - 1);
    case 1:
        return (int64_t)((uint64_t)old + below(3) - 1);
    case 2:
        return (int64_t)below(70);
    default:
        return (int64_t)below(9) - 3;
    }
}

static bool is_message(span bytes) {
    linnet_status *status = wire_check(bytes);
    linnet_status_free(status);
    return !status && bytes.size;
}

static void put_varint(uint8_t **out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *(*out)++ = (uint8_t)(number | 0x80);
    *(*out)++ = (uint8_t)number;
}

static void put(uint8_t **out, const uint8_t *from, const uint8_t *end) {
    memmove(*out, from, (size_t)(end - from));
    *out += end - from;
}

static void change_element(uint8_t *bytes, size_t size) {
    size_t width = size % 8 == 0 && below(4) ? 8 : size % 4 == 0 ? 4 : 1;
    int64_t number = awkward(0);
    if (size)
        memcpy(bytes + below(size / width) * width, &number, width);
}

/* Fields that hold many numbers are picked more often. */
static size_t weight_of(field f) {
    return f.bytes.size && is_message(f.bytes) ? 2 + min_size(f.bytes.size / 4, 60)
           : f.bytes.size % 4                  ? 1
                                               : 4;
}

static void change(span message, uint8_t **out);

static void change_field(field f, const uint8_t *start, const uint8_t *end, uint8_t **out) {
    size_t action = below(f.bytes.size > 64 ? 120 : 24);
    for (size_t i = 0; action == 1 && i < 2; i++)
        put(out, start, end);
    if (action < 2)
        return;
    put_varint(out, f.tag);
    if (f.tag % 8 == 0) {
        put_varint(out, (uint64_t)awkward(f.number));
    } else if (f.tag % 8 != 2) {
        size_t size = f.tag % 8 == 1 ? 8 : 4;
        put(out, end - size, end);
        LLVMFuzzerMutate(*out - size, size, size);
    } else {
        uint8_t *inner = *out + 5, *inner_end = inner;
        if (action > 2 && is_message(f.bytes)) {
            change(f.bytes, &inner_end);
        } else if (action > 2) {
            put(&inner_end, f.bytes.at, f.bytes.at + f.bytes.size);
            change_element(inner, f.bytes.size);
        }
        put_varint(out, (uint64_t)(inner_end - inner));
        put(out, inner, inner_end);
    }
}

static void change(span message, uint8_t **out) {
    size_t total = 0;
    field f;
    for (span rest = message; wire_next(&rest, &f);)
        total += weight_of(f);
    size_t pick = below(total);
    span rest = message;
    const uint8_t *start = rest.at;
    for (; wire_next(&rest, &f) && pick >= weight_of(f); start = rest.at)
        pick -= weight_of(f);
    put(out, message.at, start);
    change_field(f, start, rest.at, out);
    put(out, rest.at, rest.at + rest.size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    state = seed;
    if (!below(16) || !is_message((span){data, size}))
        return LLVMFuzzerMutate(data, size, room);
    /* A field may be doubled, and each level holds five bytes for its length. */
    uint8_t *changed = malloc(5 * size + 64), *end = changed;
    change((span){data, size}, &end);
    if ((size_t)(end - changed) <= room)
        memcpy(data, changed, size = (size_t)(end - changed));
    free(changed);
    return size;
}
