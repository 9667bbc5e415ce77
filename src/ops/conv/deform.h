/* What DeformConv's plain and tuned kernels share. */
#ifndef LINNET_OPS_CONV_DEFORM_H
#define LINNET_OPS_CONV_DEFORM_H

#include "ops/resample/taps.h"
#include "ops/window.h"

enum { DEFORM_INPUT, DEFORM_WEIGHTS, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };
_Static_assert(DEFORM_CORNERS == 1 << WINDOW_AXES, "a tap lands between two pixels on each axis");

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
enum { DEFORMED_POSITIONS = 64 };

/* For up to that many positions. `channel` counts through all images. */
void find_deformed_taps(const op_call *c, const deformation *d, size_t channel, size_t tap,
                        range positions, deformed_tap *found);
/* What the filters of a group, counted through all images, see at those positions: a row of doubles
 * for each of their weights. */
void sample_patches(const op_call *c, const deformation *d, size_t group, range positions,
                    double *patches);
/* Enough for them, in bytes. */
size_t patches_size(const op_call *c);

#endif
