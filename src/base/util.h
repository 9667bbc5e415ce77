/* Small helpers on sizes and reference counts. */
#ifndef LINNET_BASE_UTIL_H
#define LINNET_BASE_UTIL_H

#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

enum { CACHE_LINE = 64 };

/* POSIX has these in <math.h>, but C11 does not. */
#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}
static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}
static inline int64_t min_int(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t max_int(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t clamp_int(int64_t x, int64_t low, int64_t high) {
    return max_int(low, min_int(x, high));
}
static inline size_t divide_up(size_t a, size_t b) {
    return (a + b - 1) / b;
}
static inline size_t round_up(size_t a, size_t unit) {
    return divide_up(a, unit) * unit;
}

/* No allocation of this size succeeds, and adding three such sizes cannot wrap. */
#define SIZE_CEILING (SIZE_MAX > UINT32_MAX ? SIZE_MAX >> 8 : (size_t)1 << 30)

/* A number that sticks at SIZE_CEILING, where a cast would cut it to 32 bits. */
static inline size_t to_size(uint64_t number) {
    return number < SIZE_CEILING ? (size_t)number : SIZE_CEILING;
}

static inline size_t size_sum(size_t a, size_t b) {
    return to_size((uint64_t)a + b);
}

/* A product that sticks at SIZE_CEILING, so that an absurd size fails where it is allocated. */
static inline size_t size_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_CEILING : min_size(product, SIZE_CEILING);
}

typedef struct {
    size_t begin, end;
} range;

/* The `index`th of `parts` near-equal shares of `total`. */
static inline range share_of(size_t total, size_t parts, size_t index) {
    size_t each = total / parts, extra = total % parts;
    size_t begin = index * each + min_size(index, extra);
    return (range){begin, begin + each + (index < extra)};
}

typedef atomic_size_t ref_count;

static inline void ref_retain(ref_count *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True when the last reference has gone. */
static inline bool ref_release(ref_count *count) {
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
