/* Protobuf's wire format, read in place. Spans borrow the caller's bytes. */
#ifndef LINNET_BASE_PROTOBUF_H
#define LINNET_BASE_PROTOBUF_H

#include "base/util.h"

typedef struct {
    const uint8_t *at;
    size_t size;
} span;

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { LONGEST_VARINT = 10 };

#define TAG(number, kind) ((uint32_t)(number) << 3 | (uint32_t)(kind))
#define NUMBER_TAG(number) TAG(number, WIRE_VARINT)
#define BYTES_TAG(number) TAG(number, WIRE_BYTES)

typedef struct {
    uint32_t tag;
    int64_t number; /* of a varint */
    span bytes;     /* of any kind, without tag and length */
} field;

/* Checks one level of a message. On failure, `missing` is how many more bytes were expected, or 0
 * if the message is malformed. The functions below stop quietly where this would fail. */
bool wire_is_whole(span message, uint64_t *missing);

/* Takes the next field off the front of `message`. A field that is cut off still sets its tag. */
bool wire_next(span *message, field *f);
/* Takes fields off up to the next one with this tag. */
bool wire_find(span *message, uint32_t tag, field *f);
bool wire_varint(span *from, int64_t *number);

/* The last field with this tag, which is the one that counts. All zero if there is none. */
field wire_get(span message, uint32_t tag);
size_t wire_count(span message, uint32_t tag);

/* Walks a repeated number field, packed or not, whose items are of the wire kind `kind`. */
typedef struct {
    span rest;
    uint32_t number, kind;
    span packed;
} wire_items;

/* A fixed-size item comes back as its bits. */
bool wire_next_item(wire_items *items, int64_t *item);
size_t wire_count_items(wire_items items);

bool span_is(span s, const char *text);
bool span_equal(span a, span b);

/* For "%.*s". */
#define SPAN_ARGS(s) (int)min_size((s).size, 200), (s).size ? (const char *)(s).at : ""

#endif
