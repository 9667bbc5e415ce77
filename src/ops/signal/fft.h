/* The fast Fourier transform, for any length, in double precision. */
#ifndef LINNET_OPS_SIGNAL_FFT_H
#define LINNET_OPS_SIGNAL_FFT_H

#include "base/util.h"

typedef struct {
    double re, im;
} complex_pair;

/* Tables that transforms of one length share. They only read them. */
typedef struct {
    size_t length, points; /* of the signal, and of the complex transform behind it */
    size_t padded;         /* what the passes run on: above `points` for Bluestein's method */
    bool real;
    complex_pair *roots, *chirp, *filter, *half_turns;
} fft;

/* The length is at least 1, and small enough for a tensor. */
fft fft_describe(size_t length, bool real);
/* In pairs: the room for the tables, and for the work of one transform. */
size_t fft_table_size(const fft *f);
size_t fft_work_size(const fft *f);
void fft_prepare(fft *f, complex_pair *tables, complex_pair *work);
/* The signal is at the start of `work`: pairs, or adjacent doubles if it is real. Gives where in
 * `work` the spectrum is. That of a real signal has only its first length / 2 + 1 terms. */
complex_pair *fft_run(const fft *f, complex_pair *work);

#endif
