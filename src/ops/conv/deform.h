/* What DeformConv's plain and tuned kernels share. */
#ifndef LINNET_OPS_CONV_DEFORM_H
#define LINNET_OPS_CONV_DEFORM_H

#include "ops/resample/taps.h"
#include "ops/window.h"

enum { DEFORM_INPUT, DEFORM_WEIGHTS, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };
enum { DEFORM_CORNERS = 1 << WINDOW_AXES };

typedef struct {
    window_params window;
    int64_t offset_group;
} deform_params;

typedef struct {
    window window;
    window_volumes volumes;
    size_t groups, offset_groups;
    size_t depth, filters; /* of one group */
    size_t sharing;        /* the channels of one offset group */
} deformation;

linnet_status *deformation_of(const op_call *c, deformation *d);
/* The pixels that a kernel's tap reads at an output position, weighted by the mask too. `channel`
 * counts through all images. Gives how many there are. */
size_t deformed_taps(const op_call *c, const deformation *d, size_t channel, size_t tap,
                     size_t position, pixel_tap corners[DEFORM_CORNERS]);

#endif
