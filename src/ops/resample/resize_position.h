/* Where along an axis a resized pixel comes from. */
#ifndef LINNET_OPS_RESAMPLE_RESIZE_POSITION_H
#define LINNET_OPS_RESAMPLE_RESIZE_POSITION_H

#include "device/tensor.h"

enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP
};
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };

/* The simplest fraction that rounds to a float32 element, from its continued fraction. A float
 * cannot hold 1/3, and its error would grow along an axis until it picked other pixels. */
double intended_fraction(const tensor *t, size_t index);
double source_position(int mode, double at, double scale, double in, double out);
/* A position that is a pixel or a tie but for rounding errors counts as one. */
double settle_position(double at, double in);
double nearest_position(int rounding, double at);

#endif
