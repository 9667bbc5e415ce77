/* Element types, and the loops that widen and narrow them. None needs aligned memory, because a
 * mapped model's weights start at any byte. */
#ifndef LINNET_DEVICE_ELEMENTS_H
#define LINNET_DEVICE_ELEMENTS_H

#include "base/text.h"

#include <linnet/linnet.h>

typedef uint32_t type_set;

#define TYPE_BIT(type) ((type_set)1 << (type))
#define TYPES_FLOAT                                                                                \
    (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64) | TYPE_BIT(LINNET_FLOAT16) |              \
     TYPE_BIT(LINNET_BFLOAT16))
#define TYPES_HALF (TYPE_BIT(LINNET_FLOAT16) | TYPE_BIT(LINNET_BFLOAT16))
#define TYPES_INDEX (TYPE_BIT(LINNET_INT32) | TYPE_BIT(LINNET_INT64))
#define TYPES_SIGNED (TYPE_BIT(LINNET_INT8) | TYPE_BIT(LINNET_INT16) | TYPES_INDEX)
#define TYPES_UNSIGNED                                                                             \
    (TYPE_BIT(LINNET_UINT8) | TYPE_BIT(LINNET_UINT16) | TYPE_BIT(LINNET_UINT32) |                  \
     TYPE_BIT(LINNET_UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_BOOL TYPE_BIT(LINNET_BOOL)
#define TYPES_BASIC (TYPES_NUMBER | TYPES_BOOL)
#define TYPES_BYTE (TYPE_BIT(LINNET_INT8) | TYPE_BIT(LINNET_UINT8))
#define TYPES_FLOAT8                                                                               \
    (TYPE_BIT(LINNET_FLOAT8E4M3FN) | TYPE_BIT(LINNET_FLOAT8E4M3FNUZ) |                             \
     TYPE_BIT(LINNET_FLOAT8E5M2) | TYPE_BIT(LINNET_FLOAT8E5M2FNUZ) | TYPE_BIT(LINNET_FLOAT8E8M0))
#define TYPES_PACKED_FLOAT                                                                         \
    (TYPE_BIT(LINNET_FLOAT4E2M1) | TYPE_BIT(LINNET_FLOAT6E2M3) | TYPE_BIT(LINNET_FLOAT6E3M2))
#define TYPES_PACKED_INTEGER                                                                       \
    (TYPE_BIT(LINNET_INT4) | TYPE_BIT(LINNET_UINT4) | TYPE_BIT(LINNET_INT2) |                      \
     TYPE_BIT(LINNET_UINT2))
#define TYPES_PACKED (TYPES_PACKED_FLOAT | TYPES_PACKED_INTEGER)
#define TYPES_SMALL_FLOAT (TYPES_FLOAT8 | TYPES_PACKED_FLOAT)
#define TYPES_STRING TYPE_BIT(LINNET_STRING)
#define TYPES_CONTAINER TYPE_BIT(31)
/* Their elements are pointers: see objects.h. */
#define TYPES_OBJECT (TYPES_STRING | TYPES_CONTAINER)
/* Those whose elements can be moved as whole bytes. */
#define TYPES_UNPACKED (TYPES_BASIC | TYPES_FLOAT8 | TYPES_STRING)
#define TYPES_TENSOR (TYPES_UNPACKED | TYPES_PACKED)
#define TYPES_ANY (TYPES_TENSOR | TYPES_CONTAINER)

static inline bool type_in(linnet_type type, type_set set) {
    unsigned number = (unsigned)type;
    return number > 0xff ? set & TYPES_CONTAINER : number < 31 && (TYPE_BIT(number) & set);
}

/* The bytes that this many elements take. */
static inline size_t type_bytes(linnet_type type, size_t count) {
    return (size_t)(((uint64_t)count * linnet_type_bits(type) + 7) / 8);
}

/* The largest finite number of one of TYPES_FLOAT. */
static inline double type_largest(linnet_type type) {
    if (type == LINNET_FLOAT16 || type == LINNET_BFLOAT16)
        return type == LINNET_FLOAT16 ? 0x1.ffcp15 : 0x1.fep127;
    return type == LINNET_FLOAT64 ? 0x1.fffffffffffffp1023 : 0x1.fffffep127;
}

/* The full name, such as "sequence of map from string to float32". */
strbuf type_text(linnet_type type);

/* Elements that the shared loops hold on the stack at a time. */
enum { CHUNK = 128 };

/* These read `count` elements, `step` apart, from index `first` on. Reals become integers by
 * truncating and saturating, with NaN as 0. A uint64 keeps its bits. */
void load_reals(double *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
                size_t count);
void load_ints(int64_t *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
               size_t count);

/* These write adjacent elements. Integers wrap; reals round to nearest even, and saturate in floats
 * of 8 bits or fewer. Packed elements share bytes, so one thread must write them, in order. */
void store_reals(linnet_type type, void *data, size_t first, const double *in, size_t count);
void store_ints(linnet_type type, void *data, size_t first, const int64_t *in, size_t count);

void convert_elements(linnet_type to, void *out, linnet_type from, const void *in, size_t count);

/* The raw bits of one element, for types of at most 8 bits. */
unsigned load_element_bits(linnet_type type, const void *data, size_t index);
void store_element_bits(linnet_type type, void *data, size_t index, unsigned code);

int64_t real_to_int(double x);

#endif
