/* One term of a weighted sum of pixels. */
#ifndef LINNET_OPS_RESAMPLE_PIXEL_TAP_H
#define LINNET_OPS_RESAMPLE_PIXEL_TAP_H

#include <stddef.h>

typedef struct {
    size_t offset; /* within a plane, in elements */
    double weight;
} pixel_tap;

enum { DEFORM_CORNERS = 8 };

/* What one tap of a DeformConv's kernel reads at an output position, weighted by the mask too. */
typedef struct {
    size_t count;
    pixel_tap corners[DEFORM_CORNERS];
} deformed_tap;

#endif
