/* Convolution at stride 1 with few channels and few filters. A tile of the image is turned into
 * planes of floats, convolved with whole vectors of pixels, and turned back. */
#ifndef LINNET_CPU_CONV_PLANAR_H
#define LINNET_CPU_CONV_PLANAR_H

#include "cpu/conv/conv.h"

typedef struct {
    instruction_set isa;
    const float *weights; /* [channel][tap][filter] */
    /* Both are null for floats. Otherwise `read` converts some of the input, and `write` makes the
     * results from element `first` on, bias and all, from the sums of some pixels. It may overwrite
     * those, and a cache line after them. */
    void (*read)(const op_call *c, float *y, size_t first, size_t count);
    void (*write)(const op_call *c, float *sums, size_t first, size_t pixels);
} planar_state;

/* All but the count of filters. */
bool suits_planes(const node *n);
/* For a state that starts with a planar_state. */
extern const kernel planar_kernel;

#endif
