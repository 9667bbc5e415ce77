#include "base/protobuf_write.h"

#include <stdlib.h>
#include <string.h>

static void append(wire_writer *w, const void *bytes, size_t size) {
    if (!w->out_of_memory && size > w->capacity - w->size) {
        size_t capacity = w->size + max_size(size, w->size / 2) + 4096;
        uint8_t *larger = realloc(w->bytes, capacity);
        w->out_of_memory = !larger;
        if (larger) {
            w->bytes = larger;
            w->capacity = capacity;
        }
    }
    if (w->out_of_memory || !size)
        return;
    memcpy(w->bytes + w->size, bytes, size);
    w->size += size;
}

static size_t encode(uint64_t x, uint8_t *bytes) {
    size_t size = 0;
    for (; x >= 0x80; x >>= 7)
        bytes[size++] = (uint8_t)(x | 0x80);
    bytes[size] = (uint8_t)x;
    return size + 1;
}

static void append_varint(wire_writer *w, uint64_t x) {
    uint8_t bytes[LONGEST_VARINT];
    append(w, bytes, encode(x, bytes));
}

void put_number(wire_writer *w, uint32_t number, int64_t x) {
    append_varint(w, NUMBER_TAG(number));
    append_varint(w, (uint64_t)x);
}

void put_float(wire_writer *w, uint32_t number, float x) {
    append_varint(w, TAG(number, WIRE_FIXED32));
    append(w, &x, sizeof x);
}

void put_bytes(wire_writer *w, uint32_t number, const void *bytes, size_t size) {
    append_varint(w, BYTES_TAG(number));
    append_varint(w, size);
    append(w, bytes, size);
}

void put_text(wire_writer *w, uint32_t number, const char *text) {
    put_bytes(w, number, text, strlen(text));
}

size_t open_message(wire_writer *w, uint32_t number) {
    append_varint(w, BYTES_TAG(number));
    return w->size;
}

void close_message(wire_writer *w, size_t opened) {
    uint8_t length[LONGEST_VARINT];
    size_t body = w->size - opened, size = encode(body, length);
    append(w, length, size);
    if (w->out_of_memory)
        return;
    memmove(w->bytes + opened + size, w->bytes + opened, body);
    memcpy(w->bytes + opened, length, size);
}
