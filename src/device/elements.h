/* Element types, and the loops that widen and narrow them. None needs aligned memory, because a
 * mapped model's weights start at any byte. */
#ifndef LINNET_DEVICE_ELEMENTS_H
#define LINNET_DEVICE_ELEMENTS_H

#include "base/util.h"

#include <linnet/linnet.h>

typedef uint32_t type_set;

#define TYPE_BIT(type) ((type_set)1 << (type))
#define TYPES_FLOAT                                                                                \
    (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64) | TYPE_BIT(LINNET_FLOAT16) |              \
     TYPE_BIT(LINNET_BFLOAT16))
#define TYPES_INDEX (TYPE_BIT(LINNET_INT32) | TYPE_BIT(LINNET_INT64))
#define TYPES_SIGNED (TYPE_BIT(LINNET_INT8) | TYPE_BIT(LINNET_INT16) | TYPES_INDEX)
#define TYPES_UNSIGNED                                                                             \
    (TYPE_BIT(LINNET_UINT8) | TYPE_BIT(LINNET_UINT16) | TYPE_BIT(LINNET_UINT32) |                  \
     TYPE_BIT(LINNET_UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_BOOL TYPE_BIT(LINNET_BOOL)
#define TYPES_ALL (TYPES_NUMBER | TYPES_BOOL)

static inline bool type_in(linnet_type type, type_set set) {
    return (unsigned)type < 32 && (TYPE_BIT(type) & set);
}

/* Elements that the shared loops hold on the stack at a time. */
enum { CHUNK = 128 };

/* These read `count` elements, `step` apart, from index `first` on. Reals become integers by
 * truncating and saturating, with NaN as 0. A uint64 keeps its bits. */
void load_reals(double *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
                size_t count);
void load_ints(int64_t *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
               size_t count);

/* These write adjacent elements. Integers wrap; reals round to nearest even. */
void store_reals(linnet_type type, void *data, size_t first, const double *in, size_t count);
void store_ints(linnet_type type, void *data, size_t first, const int64_t *in, size_t count);

void convert_elements(linnet_type to, void *out, linnet_type from, const void *in, size_t count);

int64_t real_to_int(double x);

#endif
