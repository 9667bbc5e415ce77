/* Stockham's passes, which need no reordering, for lengths with small factors. Other lengths become
 * a convolution, by Bluestein's method. An even number of reals is half as many pairs. */
#include "ops/signal/fft.h"

#include "base/stop.h"

#include "ops/common.h"

enum { LARGEST_RADIX = 61, EXACT_ROOTS = 32 };

static inline complex_pair plus(complex_pair a, complex_pair b) {
    return (complex_pair){a.re + b.re, a.im + b.im};
}
static inline complex_pair minus(complex_pair a, complex_pair b) {
    return (complex_pair){a.re - b.re, a.im - b.im};
}
static inline complex_pair times(complex_pair a, complex_pair b) {
    return (complex_pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
static inline complex_pair scaled(complex_pair a, double factor) {
    return (complex_pair){a.re * factor, a.im * factor};
}
static inline complex_pair conjugate(complex_pair a) {
    return (complex_pair){a.re, -a.im};
}
static inline complex_pair times_minus_i(complex_pair a) {
    return (complex_pair){a.im, -a.re};
}

/* 0 if `n` has no small factor. */
static size_t next_radix(size_t n) {
    if (n % 4 == 0)
        return 4;
    for (size_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

fft fft_describe(size_t length, bool real) {
    size_t points = real && length % 2 == 0 ? length / 2 : length, rest = points, padded = 1;
    for (size_t radix; (radix = next_radix(rest));)
        rest /= radix;
    while (padded < 2 * points - 1)
        padded *= 2;
    return (fft){length, points, rest == 1 ? points : padded, real};
}

size_t fft_table_size(const fft *f) {
    return 2 * (f->padded + f->points) + 1;
}

size_t fft_work_size(const fft *f) {
    return 2 * (f->padded + 1);
}

/* Quarter turns are exact, so that terms that should be zero are. */
static complex_pair root_of_unity(size_t k, size_t n) {
    double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    complex_pair root = {cos(angle), -sin(angle)};
    for (size_t quarters = 4 * k / n; quarters--;)
        root = times_minus_i(root);
    return root;
}

static void fill_roots(complex_pair *roots, size_t count, size_t n) {
    for (size_t k = 0, base = 0; k < count && !stop_due_at(k, 1); k++) {
        if (k < EXACT_ROOTS || k - base == EXACT_ROOTS || 4 * k % n == 0)
            roots[base = k] = root_of_unity(k, n);
        else
            roots[k] = times(roots[base], roots[k - base]);
    }
}

/* One radix-point transform: from inputs `gap` apart, to outputs `stride` apart, of which the kth
 * is then turned by roots[k * turn]. */
typedef struct {
    const complex_pair *roots;
    size_t radix, gap, stride, turn;
} butterfly;

static inline void radix_2(const butterfly *b, const complex_pair *x, complex_pair *y) {
    y[0] = plus(x[0], x[b->gap]);
    y[b->stride] = times(minus(x[0], x[b->gap]), b->roots[b->turn]);
}

static inline void radix_4(const butterfly *b, const complex_pair *x, complex_pair *y) {
    complex_pair even = plus(x[0], x[2 * b->gap]), odd = plus(x[b->gap], x[3 * b->gap]),
                 near = minus(x[0], x[2 * b->gap]),
                 far = times_minus_i(minus(x[b->gap], x[3 * b->gap]));
    y[0] = plus(even, odd);
    y[b->stride] = times(plus(near, far), b->roots[b->turn]);
    y[2 * b->stride] = times(minus(even, odd), b->roots[2 * b->turn]);
    y[3 * b->stride] = times(minus(near, far), b->roots[3 * b->turn]);
}

/* Terms k and radix - k share their products. */
static inline void radix_odd(const butterfly *b, size_t radix, const complex_pair *x,
                             complex_pair *y) {
    complex_pair sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1], total = x[0];
    for (size_t r = 1; r <= radix / 2; r++) {
        sums[r] = plus(x[r * b->gap], x[(radix - r) * b->gap]);
        differences[r] = minus(x[r * b->gap], x[(radix - r) * b->gap]);
        total = plus(total, sums[r]);
    }
    y[0] = total;
    for (size_t k = 1; k <= radix / 2; k++) {
        complex_pair cosines = x[0], sines = {0, 0};
        for (size_t r = 1, at = k; r <= radix / 2; r++, at += at + k < radix ? k : k - radix) {
            cosines = plus(cosines, scaled(sums[r], b->roots[at * b->gap].re));
            sines = plus(sines, scaled(differences[r], b->roots[at * b->gap].im));
        }
        sines = times_minus_i(sines);
        y[k * b->stride] = times(minus(cosines, sines), b->roots[k * b->turn]);
        y[(radix - k) * b->stride] = times(plus(cosines, sines), b->roots[(radix - k) * b->turn]);
    }
}

static void run_pass(butterfly b, const complex_pair *restrict x, complex_pair *restrict y) {
    size_t turns = 0;
    for (b.turn = 0; b.turn < b.gap && !stop_due_at(turns++, b.stride); b.turn += b.stride) {
        const complex_pair *in = x + b.turn;
        complex_pair *out = y + b.turn * b.radix;
        for (size_t q = 0; q < b.stride && !stop_due_at(q, 1); q++) {
            if (b.radix == 4)
                radix_4(&b, in + q, out + q);
            else if (b.radix == 2)
                radix_2(&b, in + q, out + q);
            else
                radix_odd(&b, b.radix, in + q, out + q);
        }
    }
}

static complex_pair *other_half(const fft *f, complex_pair *work, const complex_pair *half) {
    return half == work ? work + f->padded + 1 : work;
}

/* The passes go back and forth between the halves of `work`, starting from `x`. */
static complex_pair *run_passes(const fft *f, complex_pair *work, complex_pair *x) {
    for (size_t stride = 1, radix; stride < f->padded && (radix = next_radix(f->padded / stride));
         stride *= radix) {
        complex_pair *y = other_half(f, work, x);
        run_pass((butterfly){f->roots, radix, f->padded / radix, stride}, x, y);
        x = y;
        if (stop_due_at(1, f->padded))
            break;
    }
    return x;
}

void fft_prepare(fft *f, complex_pair *tables, complex_pair *work) {
    f->roots = tables;
    f->filter = f->roots + f->padded;
    f->chirp = f->filter + f->padded;
    f->half_turns = f->chirp + f->points;
    fill_roots(f->roots, f->padded, f->padded);
    if (f->points < f->length)
        fill_roots(f->half_turns, f->points + 1, f->length);
    if (f->padded == f->points)
        return;
    clear_until_stop(work, f->padded * sizeof *work);
    for (size_t k = 0, square = 0; k < f->points && !stop_due_at(k, 16); k++) {
        f->chirp[k] = root_of_unity(square, 2 * f->points);
        work[k] = work[k ? f->padded - k : 0] =
            scaled(conjugate(f->chirp[k]), 1 / (double)f->padded);
        square = (square + 2 * k + 1) % (2 * f->points);
    }
    copy_until_stop(f->filter, run_passes(f, work, work), f->padded * sizeof *work);
}

static complex_pair *convolve_with_chirp(const fft *f, complex_pair *work) {
    for (size_t k = 0; k < f->padded && !stop_due_at(k, 1); k++)
        work[k] = k < f->points ? times(work[k], f->chirp[k]) : (complex_pair){0, 0};
    complex_pair *x = run_passes(f, work, work);
    for (size_t k = 0; k < f->padded && !stop_due_at(k, 1); k++)
        x[k] = conjugate(times(x[k], f->filter[k]));
    x = run_passes(f, work, x);
    for (size_t k = 0; k < f->points && !stop_due_at(k, 1); k++)
        x[k] = times(conjugate(x[k]), f->chirp[k]);
    return x;
}

complex_pair *fft_run(const fft *f, complex_pair *work) {
    if (f->real && f->points == f->length)
        for (size_t k = f->length; k--;)
            work[k] = (complex_pair){k % 2 ? work[k / 2].im : work[k / 2].re, 0};
    complex_pair *z =
        f->padded == f->points ? run_passes(f, work, work) : convolve_with_chirp(f, work);
    if (f->points == f->length)
        return z;
    complex_pair *y = other_half(f, work, z);
    z[f->points] = z[0];
    for (size_t k = 0; k <= f->points && !stop_due_at(k, 1); k++) {
        complex_pair mirror = conjugate(z[f->points - k]),
                     odd = times(times_minus_i(minus(z[k], mirror)), f->half_turns[k]);
        y[k] = scaled(plus(plus(z[k], mirror), odd), 0.5);
    }
    y[0].im = y[f->points].im = 0;
    return y;
}
