/* One term of a weighted sum of pixels. */
#ifndef LINNET_OPS_RESAMPLE_PIXEL_TAP_H
#define LINNET_OPS_RESAMPLE_PIXEL_TAP_H

#include <stddef.h>

typedef struct {
    size_t offset; /* within a plane, in elements */
    double weight;
} pixel_tap;

#endif
