#include "inflate.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_CODE = 15, END_OF_BLOCK = 256, LITERALS = 288, DISTANCES = 32, CODE_LENGTHS = 19 };

/* By the next LONGEST_CODE bits: the symbol times 16 plus its code's length, or 0 for no code. */
typedef struct {
    uint16_t entries[1 << LONGEST_CODE];
    unsigned bits; /* that are looked at */
} huffman;

typedef struct {
    bytes in, out;
    uint64_t bit;
    size_t written;
    bool is_damaged;
    huffman literals, distances;
} stream;

/* Beyond the end there are zeros. */
static unsigned peek(const stream *s, unsigned count) {
    size_t at = (size_t)(s->bit / 8);
    uint64_t word = at < s->in.size ? number_at(s->in.at + at, min_size(3, s->in.size - at)) : 0;
    return (unsigned)(word >> s->bit % 8) & ((1u << count) - 1);
}

static unsigned take(stream *s, unsigned count) {
    unsigned value = peek(s, count);
    s->bit += count;
    s->is_damaged |= s->bit > (uint64_t)s->in.size * 8;
    return value;
}

static unsigned reversed(unsigned code, unsigned length) {
    unsigned result = 0;
    for (unsigned i = 0; i < length; i++)
        result = result << 1 | (code >> i & 1);
    return result;
}

/* Codes are given out by length, and then by symbol. */
static void build(stream *s, huffman *h, const uint8_t *lengths, unsigned count) {
    h->bits = 1;
    for (unsigned i = 0; i < count; i++)
        h->bits = lengths[i] > h->bits ? lengths[i] : h->bits;
    memset(h->entries, 0, sizeof *h->entries << h->bits);
    for (unsigned length = 1, code = 0; length <= h->bits; length++, code <<= 1) {
        for (unsigned symbol = 0; symbol < count; symbol++) {
            if (lengths[symbol] != length)
                continue;
            s->is_damaged |= code >> length != 0;
            for (unsigned at = reversed(code++, length); at >> h->bits == 0; at += 1u << length)
                h->entries[at] = (uint16_t)(symbol << 4 | length);
        }
    }
}

static unsigned decode(stream *s, const huffman *h) {
    unsigned entry = h->entries[peek(s, h->bits)];
    s->is_damaged |= !entry;
    take(s, entry & 15);
    return entry >> 4;
}

static void use_fixed_codes(stream *s) {
    uint8_t lengths[LITERALS];
    for (unsigned i = 0; i < LITERALS; i++)
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : 8;
    build(s, &s->literals, lengths, LITERALS);
    build(s, &s->distances, memset(lengths, 5, DISTANCES), DISTANCES);
}

static void read_codes(stream *s) {
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[LITERALS + DISTANCES] = {0};
    unsigned literals = take(s, 5) + 257, total = literals + take(s, 5) + 1;
    for (unsigned i = 0, given = take(s, 4) + 4; i < given; i++)
        lengths[order[i]] = (uint8_t)take(s, 3);
    build(s, &s->literals, lengths, CODE_LENGTHS);
    for (unsigned at = 0, repeats; at < total && !s->is_damaged; at += repeats) {
        unsigned symbol = decode(s, &s->literals);
        repeats = symbol < 16    ? 1
                  : symbol == 16 ? 3 + take(s, 2)
                  : symbol == 17 ? 3 + take(s, 3)
                                 : 11 + take(s, 7);
        if (repeats > total - at || (symbol == 16 && !at))
            s->is_damaged = true;
        else
            memset(lengths + at,
                   symbol < 16    ? (int)symbol
                   : symbol == 16 ? lengths[at - 1]
                                  : 0,
                   repeats);
    }
    build(s, &s->literals, lengths, literals);
    build(s, &s->distances, lengths + literals, total - literals);
}

/* Lengths and distances are coded as floats are: each `group` symbols take one more extra bit. */
static size_t expand(stream *s, unsigned symbol, unsigned group) {
    if (symbol < group)
        return symbol;
    unsigned extra = symbol / group - 1;
    return ((group + symbol % group) << extra) + take(s, extra);
}

static void copy_match(stream *s, unsigned symbol) {
    enum { LONGEST = 28, LAST_DISTANCE = 29 };
    size_t length = symbol == LONGEST ? 258 : 3 + expand(s, symbol, 4);
    unsigned far = decode(s, &s->distances);
    size_t distance = 1 + expand(s, far, 2);
    s->is_damaged |= symbol > LONGEST || far > LAST_DISTANCE || distance > s->written ||
                     length > s->out.size - s->written;
    for (; length && !s->is_damaged; length--, s->written++)
        s->out.at[s->written] = s->out.at[s->written - distance];
}

static void read_symbols(stream *s) {
    for (unsigned symbol; !s->is_damaged && (symbol = decode(s, &s->literals)) != END_OF_BLOCK;) {
        if (symbol > END_OF_BLOCK)
            copy_match(s, symbol - END_OF_BLOCK - 1);
        else if (s->written < s->out.size)
            s->out.at[s->written++] = (unsigned char)symbol;
        else
            s->is_damaged = true;
    }
}

static void copy_stored(stream *s) {
    take(s, -s->bit % 8);
    size_t size = take(s, 16), inverse = take(s, 16), at = (size_t)(s->bit / 8);
    s->is_damaged = s->is_damaged || (size ^ inverse) != 0xffff || size > s->in.size - at ||
                    size > s->out.size - s->written;
    if (s->is_damaged || !size)
        return;
    memcpy(s->out.at + s->written, s->in.at + at, size);
    s->written += size;
    s->bit += 8 * size;
}

bool inflate_all(bytes packed, bytes out) {
    enum { STORED, FIXED, DYNAMIC };
    stream *s = allocate(1, sizeof *s);
    s->in = packed;
    s->out = out;
    for (bool is_last = false; !is_last && !s->is_damaged;) {
        is_last = take(s, 1);
        unsigned kind = take(s, 2);
        s->is_damaged |= kind > DYNAMIC;
        if (kind == STORED) {
            copy_stored(s);
        } else {
            (kind == FIXED ? use_fixed_codes : read_codes)(s);
            read_symbols(s);
        }
    }
    bool is_whole = !s->is_damaged && s->written == out.size;
    free(s);
    return is_whole;
}

uint32_t checksum_of(bytes data) {
    uint32_t table[256], sum = UINT32_MAX;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    for (size_t i = 0; i < data.size; i++)
        sum = sum >> 8 ^ table[(sum ^ data.at[i]) & 0xff];
    return ~sum;
}
