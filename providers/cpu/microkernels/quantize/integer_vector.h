/* The integer operations of the instruction set that this file is being compiled for. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_INTEGER_VECTOR_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_INTEGER_VECTOR_H

#include "cpu/microkernels/quantize/integer.h"
#include "cpu/microkernels/vector.h"

enum { PANEL_VECTORS = 2, PANEL = PANEL_VECTORS * LANES };
/* A WebAssembly engine keeps some of the 16 registers for itself. */
enum { INTEGER_TILE_ROWS = THIS_ISA == ISA_SIMD128 ? 4 : 6 };

/* Sums wrap, so their lanes are unsigned. A lane may also hold two words or four bytes. */
typedef vec_bits ivec;
typedef int32_t signed_vec __attribute__((vector_size(sizeof(vec))));
typedef uint16_t word_vec __attribute__((vector_size(sizeof(vec))));
typedef uint16_t half_vec __attribute__((vector_size(sizeof(vec) / 2)));
typedef uint8_t quarter_vec __attribute__((vector_size(sizeof(vec) / 4)));

INLINE ivec ivec_of(uint32_t x) {
    return x + (ivec){0};
}
INLINE ivec ivec_load(const void *from) {
    return (ivec)vec_load(from);
}
INLINE void ivec_store(void *to, ivec v) {
    memcpy(to, &v, sizeof v);
}
INLINE ivec ivec_broadcast(const void *from) {
    uint32_t x;
    memcpy(&x, from, sizeof x);
    return ivec_of(x);
}
INLINE vec to_floats(ivec v) {
    return __builtin_convertvector((signed_vec)v, vec);
}

typedef int16_t signed_words __attribute__((vector_size(sizeof(vec))));

INLINE word_vec low_signed(ivec v) {
    return (word_vec)((signed_words)((word_vec)v << 8) >> 8);
}
INLINE word_vec high_signed(ivec v) {
    return (word_vec)((signed_words)v >> 8);
}

#if defined(KERNELS_AVX2) || defined(KERNELS_AVX512)

/* As assembly these need no more of the compiler's targets, and stay in order as in
 * vec_accumulate. */
#ifdef KERNELS_AVX512
#define ENCODING ""
#else
#define ENCODING "%{vex%} "
#endif
#define INSTRUCTION(name, a, b)                                                                    \
    ivec result;                                                                                   \
    __asm__ volatile(name " %2, %1, %0" : "=v"(result) : "v"(a), b);                               \
    return result

INLINE ivec multiply_words(ivec a, ivec b) {
    INSTRUCTION("vpmaddwd", a, "v"(b));
}
INLINE ivec multiply_bytes(ivec a, ivec b) {
    INSTRUCTION("vpmaddubsw", a, "v"(b));
}
INLINE ivec widen_sums(ivec a, const ivec *factors) {
    INSTRUCTION("vpmaddwd", a, "m"(*factors));
}
INLINE ivec shuffle_bytes(ivec table, ivec indices) {
    INSTRUCTION("vpshufb", table, "v"(indices));
}
/* Subtracts signed bytes, and saturates. */
INLINE ivec lower_bytes(ivec a, ivec b) {
    INSTRUCTION("vpsubsb", a, "v"(b));
}
/* Sixteen bytes, over and over. */
INLINE ivec repeat_piece(const void *from) {
#ifdef KERNELS_AVX512
    return (ivec)_mm512_broadcast_i32x4(_mm_loadu_si128(from));
#else
    return (ivec)_mm256_broadcastsi128_si256(_mm_loadu_si128(from));
#endif
}
INLINE void add_words(ivec *sum, ivec v) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+v"(*sum) : "v"(v));
}
INLINE void add_lanes(ivec *sum, ivec v) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(*sum) : "v"(v));
}
INLINE void add_word_dots(ivec *sum, ivec a, ivec b) {
    __asm__ volatile(ENCODING "vpdpwssd %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
}
INLINE void add_byte_dots(ivec *sum, ivec a, ivec b) {
    __asm__ volatile(ENCODING "vpdpbusd %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
}

#else

/* Each lane is the sum of the products of its two signed words. */
INLINE ivec multiply_words(ivec a, ivec b) {
#if defined(__SSE2__) && !defined(KERNELS_WIDE)
    return (ivec)__builtin_ia32_pmaddwd128((signed_words)a, (signed_words)b);
#elif defined(KERNELS_SIMD128)
    return (ivec)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b);
#elif defined(KERNELS_NEON)
    return (ivec)vpaddq_s32(vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                            vmull_high_s16((int16x8_t)a, (int16x8_t)b));
#else
    return (ivec)(((signed_vec)(a << 16) >> 16) * ((signed_vec)(b << 16) >> 16)) +
           (ivec)(((signed_vec)a >> 16) * ((signed_vec)b >> 16));
#endif
}

/* Each word is the sum of two unsigned bytes of `a` times signed ones of `b`, which must fit. */
INLINE ivec multiply_bytes(ivec a, ivec b) {
    return (ivec)(((word_vec)a & 0xff) * low_signed(b) + ((word_vec)a >> 8) * high_signed(b));
}

/* multiply_words, by factors that take no register. */
INLINE ivec widen_sums(ivec a, const ivec *factors) {
    return multiply_words(a, *factors);
}
INLINE void add_words(ivec *sum, ivec v) {
    *sum = (ivec)((word_vec)*sum + (word_vec)v);
}
INLINE void add_lanes(ivec *sum, ivec v) {
    *sum += v;
}
INLINE void add_word_dots(ivec *sum, ivec a, ivec b) {
    *sum += multiply_words(a, b);
}

#ifdef KERNELS_NEON
/* NEON multiplies signed by signed bytes. A byte of A that is flipped by this is 128 less. */
#define SIGN_FLIP 0x80808080u

INLINE void add_signed_byte_dots(ivec *sum, ivec a, ivec b) {
    __asm__ volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                     : "+w"(*sum)
                     : "w"(a), "w"(b));
}

INLINE void add_byte_dots(ivec *sum, ivec a, ivec b) {
    ivec lost = {0};
    add_signed_byte_dots(&lost, ivec_of(SIGN_FLIP), b);
    add_signed_byte_dots(sum, a ^ SIGN_FLIP, b);
    *sum -= lost;
}
#else
/* Adds all four products of unsigned and signed bytes to each lane. */
INLINE void add_byte_dots(ivec *sum, ivec a, ivec b) {
    *sum += multiply_words((ivec)((word_vec)a & 0xff), (ivec)low_signed(b)) +
            multiply_words((ivec)((word_vec)a >> 8), (ivec)high_signed(b));
}
#endif

#endif

#define ONES_4 0x10001, 0x10001, 0x10001, 0x10001
static const union {
    uint32_t lanes[16];
    ivec all;
} ones = {{ONES_4, ONES_4, ONES_4, ONES_4}};

/* A step of one row of A. With 16 registers, a compiler that loads all rows first spills sums. */
INLINE ivec load_step(const uint8_t *a) {
#ifdef KERNELS_AVX2
    ivec x;
    __asm__ volatile("vpbroadcastd %1, %0" : "=x"(x) : "m"(*(const uint8_t(*)[4])a));
    return x;
#else
    return ivec_broadcast(a);
#endif
}

/* As add_byte_dots, but on NEON the bytes of `small` are signed too, and with relaxed SIMD they
 * must be below 128. */
INLINE void add_small_dots(ivec *sum, ivec small, ivec b) {
#ifdef KERNELS_NEON
    add_signed_byte_dots(sum, small, b);
#elif defined(__wasm_relaxed_simd__)
    *sum = (ivec)wasm_i32x4_relaxed_dot_i8x16_i7x16_add((v128_t)b, (v128_t)small, (v128_t)*sum);
#else
    add_byte_dots(sum, small, b);
#endif
}

/* Arm's i8mm multiplies two rows by two columns, eight deep. add_matrix_products takes two steps
 * for two rows of a tile, whose four vectors each hold such a square until matrices_to_rows. */
#ifdef KERNELS_NEON
enum { HAS_MATRICES = true };

INLINE void add_square(ivec *sum, ivec rows, ivec columns, bool is_signed) {
    if (is_signed)
        __asm__ volatile(".arch armv8.2-a+dotprod+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
                         : "+w"(*sum)
                         : "w"(rows), "w"(columns));
    else
        __asm__ volatile(".arch armv8.2-a+dotprod+i8mm\n\tusmmla %0.4s, %1.16b, %2.16b"
                         : "+w"(*sum)
                         : "w"(rows), "w"(columns));
}

INLINE void add_matrix_products(ivec sums[][PANEL_VECTORS], const uint8_t *upper,
                                const uint8_t *lower, ivec weights[][PANEL_VECTORS],
                                bool is_signed) {
    ivec rows = (ivec)vcombine_u8(vld1_u8(upper), vld1_u8(lower));
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        add_square(&sums[0][v], rows, vzip1q_u32(weights[0][v], weights[1][v]), is_signed);
        add_square(&sums[1][v], rows, vzip2q_u32(weights[0][v], weights[1][v]), is_signed);
    }
}

/* It also turns rows into matrices. */
INLINE void matrices_to_rows(ivec sums[][PANEL_VECTORS]) {
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        uint64x2_t left = (uint64x2_t)sums[0][v], right = (uint64x2_t)sums[1][v];
        sums[0][v] = (ivec)vzip1q_u64(left, right);
        sums[1][v] = (ivec)vzip2q_u64(left, right);
    }
}
#else
enum { HAS_MATRICES = false };
#define add_matrix_products(sums, upper, lower, weights, is_signed) ((void)(upper))
#define matrices_to_rows(sums) ((void)(sums))
#endif

/* Lane i takes lane i ^ apart. */
INLINE ivec swap_lanes(ivec v, size_t apart) {
    ivec swapped = v;
    FOR_UNROLLED (size_t i = 0; i < LANES; i++)
        swapped[i] = v[i ^ apart];
    return swapped;
}

/* Bit i says that lane i is not 0. */
INLINE uint32_t lanes_set(ivec v) {
#if defined(KERNELS_AVX512)
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v);
#elif defined(KERNELS_AVX2)
    return (uint32_t)_mm256_movemask_ps((vec)(v == 0)) ^ 0xff;
#else
    uint32_t bits = 0;
    for (size_t i = 0; i < LANES; i++)
        bits |= (uint32_t)(v[i] != 0) << i;
    return bits;
#endif
}

/* One unsigned byte for each lane. */
INLINE ivec load_bytes(const void *from) {
#if defined(KERNELS_AVX512)
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
#elif defined(KERNELS_AVX2)
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
#else
    quarter_vec bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(__builtin_convertvector(bytes, half_vec), ivec);
#endif
}

INLINE ivec load_signed_bytes(const void *from) {
#if defined(KERNELS_AVX512)
    return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
#elif defined(KERNELS_AVX2)
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
#else
    return (load_bytes(from) ^ 0x80) - 0x80;
#endif
}

/* One unsigned byte for each word. */
INLINE word_vec load_words(const void *from) {
#if defined(KERNELS_AVX512)
    return (word_vec)_mm512_cvtepu8_epi16(_mm256_loadu_si256(from));
#elif defined(KERNELS_AVX2)
    return (word_vec)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
#else
    uint8_t bytes __attribute__((vector_size(sizeof(vec) / 2)));
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, word_vec);
#endif
}

/* The lowest byte of each lane. */
INLINE void store_bytes(void *to, ivec v) {
#ifdef KERNELS_AVX2
    __m256i ends = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(
        to, _mm_blend_epi32(_mm256_castsi256_si128(ends), _mm256_extracti128_si256(ends, 1), 2));
#else
    quarter_vec bytes = __builtin_convertvector(v, quarter_vec);
    memcpy(to, &bytes, sizeof bytes);
#endif
}

/* These take quantised values of `size` bytes in the first `count` lanes, or in all if there are
 * that many. */
INLINE ivec load_quantized(const void *from, size_t size, size_t count) {
    half_vec words = {0};
    if (count >= LANES && size == 1)
        return load_bytes(from);
    memcpy(&words, from, count >= LANES ? sizeof words : count * size);
    return size == 1 ? load_bytes(&words) : __builtin_convertvector(words, ivec);
}

INLINE void store_quantized(void *to, ivec v, size_t size, size_t count) {
    half_vec words;
    if (size == 1)
        store_bytes(count >= LANES ? to : &words, v);
    else
        words = __builtin_convertvector(v, half_vec);
    if (count < LANES || size > 1)
        memcpy(to, &words, count >= LANES ? sizeof words : count * size);
}

/* A quantized_range, ready for to_quantized. */
typedef struct {
    vec low, high;
    ivec zero_point;
    /* `low` in each word, and the lowest value and the range's width in each byte. */
    ivec low_words, low_bytes, width_bytes;
} quantizer;

INLINE quantizer quantizer_for(const quantized_range *r) {
    return (quantizer){vec_of((float)(r->low - r->zero_point)),
                       vec_of((float)(r->high - r->zero_point)),
                       ivec_of((uint32_t)r->zero_point),
                       ivec_of((uint16_t)(r->low - r->zero_point) * 0x10001u),
                       ivec_of((uint8_t)r->low * 0x1010101u),
                       ivec_of((uint8_t)(r->high - r->low) * 0x1010101u)};
}

/* Adding 1.5 * 2^23 rounds to the nearest even, and leaves the number in the lowest 16 bits. */
#define ROUNDING_SHIFT 0x1.8p23f

/* For numbers that are in range. */
INLINE vec to_whole(vec v) {
#ifdef KERNELS_AVX512
    return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(KERNELS_AVX2)
    return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
    return v + ROUNDING_SHIFT - ROUNDING_SHIFT;
#endif
}

/* NaN gives the lowest value. */
INLINE vec into_range(vec v, const quantizer *r) {
    return vec_min(vec_max(v, r->low), r->high);
}

INLINE ivec round_to_quantized(vec in_range, const quantizer *r) {
    return (ivec)(in_range + ROUNDING_SHIFT) + r->zero_point;
}

INLINE ivec to_quantized(vec v, const quantizer *r) {
    return round_to_quantized(into_range(v, r), r);
}

/* Rounds two rows of a panel's width, and stores them as bytes. They must be below 2^31. */
INLINE void store_row_pair(uint8_t *to, size_t stride, vec x[2][PANEL_VECTORS],
                           const quantizer *r) {
#ifdef KERNELS_AVX2
    /* Packing saturates, which leaves each limit to one instruction for several vectors. */
    __m256i words[2];
    FOR_UNROLLED (size_t i = 0; i < 2; i++)
        words[i] = _mm256_subs_epi16(
            _mm256_packs_epi32(_mm256_cvtps_epi32(x[i][0]), _mm256_cvtps_epi32(x[i][1])),
            (__m256i)r->low_words);
    __m256i bytes = _mm256_add_epi8(
        _mm256_min_epu8(_mm256_packus_epi16(words[0], words[1]), (__m256i)r->width_bytes),
        (__m256i)r->low_bytes);
    __m128i low = _mm256_castsi256_si128(bytes), high = _mm256_extracti128_si256(bytes, 1);
    _mm_storeu_si128((__m128i_u *)to, _mm_unpacklo_epi32(low, high));
    _mm_storeu_si128((__m128i_u *)(to + stride), _mm_unpackhi_epi32(low, high));
#else
    FOR_UNROLLED (size_t i = 0; i < 2; i++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            store_bytes(to + i * stride + v * LANES, to_quantized(x[i][v], r));
#endif
}

/* `bits` put a quantised value in the lowest bits of ROUNDING_SHIFT, and flip a signed one to
 * unsigned. */
typedef struct {
    ivec bits;
    vec zero_point, scale;
} dequantizer;

INLINE dequantizer dequantizer_for(linnet_type type, quantization q) {
    int32_t flip = type == LINNET_INT8 ? 0x80 : (type == LINNET_INT16) * 0x8000;
    return (dequantizer){(ivec)vec_of(ROUNDING_SHIFT + (float)flip),
                         vec_of(ROUNDING_SHIFT + (float)(q.zero_point + flip)), vec_of(q.scale)};
}

INLINE vec load_dequantized(const dequantizer *r, const void *from, size_t size, size_t count) {
    return ((vec)(load_quantized(from, size, count) ^ r->bits) - r->zero_point) * r->scale;
}

/* The microkernels that this folder's files take from one another. */
void ISA_SYMBOL(multiply_integers)(const integer_strip *strip);
float ISA_SYMBOL(guess_integer_time)(integer_method method, const int16_t *weights, size_t steps);
void ISA_SYMBOL(pack_integer_panel)(integer_method method, const int16_t *weights, size_t steps,
                                    integer_panel *panel, int32_t *totals);
void ISA_SYMBOL(requantize)(const requantization *f);

#endif
