#include "base/protobuf.h"

#include <string.h>

static span take(span *from, size_t size) {
    span front = {from->at, size};
    from->at += size;
    from->size -= size;
    return front;
}

bool wire_varint(span *from, int64_t *number) {
    uint64_t bits = 0;
    for (size_t i = 0; i < min_size(from->size, LONGEST_VARINT); i++) {
        bits |= (uint64_t)(from->at[i] & 0x7f) << (7 * i);
        if (from->at[i] & 0x80)
            continue;
        take(from, i + 1);
        *number = (int64_t)bits;
        return true;
    }
    return false;
}

/* On failure, `missing` is how many more bytes the field needs, or 0 if it is malformed. */
static bool read_field(span *message, field *f, uint64_t *missing) {
    int64_t tag, size;
    *missing = message->size < LONGEST_VARINT;
    if (!wire_varint(message, &tag))
        return false;
    *f = (field){.tag = (uint32_t)tag, .bytes = *message};
    *missing = 0;
    if (tag < 8 || tag > UINT32_MAX)
        return false;
    switch (tag & 7) {
    case WIRE_FIXED32:
        size = 4;
        break;
    case WIRE_FIXED64:
        size = 8;
        break;
    case WIRE_VARINT:
    case WIRE_BYTES:
        *missing = message->size < LONGEST_VARINT;
        if (!wire_varint(message, &size))
            return false;
        if ((tag & 7) == WIRE_BYTES)
            break;
        f->number = size;
        f->bytes.size -= message->size;
        return true;
    default:
        return false;
    }
    *missing = (uint64_t)size - message->size;
    if ((uint64_t)size > message->size)
        return false;
    f->bytes = take(message, (size_t)size);
    return true;
}

bool wire_is_whole(span message, uint64_t *missing) {
    for (field f; message.size;)
        if (!read_field(&message, &f, missing))
            return false;
    return true;
}

bool wire_next(span *message, field *f) {
    uint64_t missing;
    return message->size && read_field(message, f, &missing);
}

bool wire_find(span *message, uint32_t tag, field *f) {
    while (wire_next(message, f))
        if (f->tag == tag)
            return true;
    return false;
}

field wire_get(span message, uint32_t tag) {
    field last = {0};
    for (field f; wire_find(&message, tag, &f);)
        last = f;
    return last;
}

size_t wire_count(span message, uint32_t tag) {
    size_t count = 0;
    for (field f; wire_find(&message, tag, &f);)
        count++;
    return count;
}

bool wire_next_item(wire_items *items, int64_t *item) {
    for (field f; !items->packed.size;) {
        if (!wire_next(&items->rest, &f))
            return false;
        if (f.tag == BYTES_TAG(items->number) || f.tag == TAG(items->number, items->kind))
            items->packed = f.bytes;
    }
    if (items->kind == WIRE_VARINT)
        return wire_varint(&items->packed, item);
    size_t size = items->kind == WIRE_FIXED32 ? 4 : 8;
    if (items->packed.size < size)
        return false;
    *item = 0;
    memcpy(item, take(&items->packed, size).at, size);
    return true;
}

size_t wire_count_items(wire_items items) {
    size_t count = 0;
    for (int64_t item; wire_next_item(&items, &item);)
        count++;
    return count;
}

bool span_equal(span a, span b) {
    return a.size == b.size && (!a.size || memcmp(a.at, b.at, a.size) == 0);
}

bool span_is(span s, const char *text) {
    return span_equal(s, (span){(const uint8_t *)text, strlen(text)});
}
