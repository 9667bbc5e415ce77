/* The weights of Winograd's square tiles. They are stored as taps, in the model's type.
 * Transformed, they are up to four times larger, so that form is kept only if many tiles share the
 * wait for it. Otherwise they are transformed as they are needed, a slice of one panel's channels
 * at a time. */
#ifndef LINNET_CPU_CONV_WINOGRAD_WEIGHTS_H
#define LINNET_CPU_CONV_WINOGRAD_WEIGHTS_H

#include "cpu/conv/conv.h"
#include "cpu/matmul/paired.h"

enum { TAPS = 9 };
/* The time to make one transformed weight or pixel, in multiply-adds of the GEMM kernel. */
enum { WEIGHT_COST = 4, PIXEL_COST = 14 };

typedef struct {
    const cpu_target *target;
    const gemm_config *gemm; /* for float32, whatever the taps are stored as */
    const winograd_config *transforms;
    size_t size, positions; /* an output tile's side, and the positions of its square */
    size_t groups, panels;  /* each group has its own panels, which this counts together */
    size_t channels, filters, slices, slice_depth; /* of one group */
    packed_weights taps;                           /* [panel][channel][tap][filter of the panel] */
    const float *transformed; /* [panel][slice][position][channel][filter]; may be null */
    const float *facts;       /* of paired products, for each slice and position; may be null */
} winograd_state;

/* For images of about this many tiles. */
linnet_status *make_winograd_state(compiler *cc, node *n, size_t size, size_t tiles,
                                   const void **state);

typedef struct {
    const winograd_state *state;
    size_t group;
    size_t filter, index; /* the panel's first filter in that group, and which of its slices */
} weight_slice;

static inline weight_slice first_slice(const winograd_state *s, size_t panel) {
    size_t each = s->panels / s->groups;
    return (weight_slice){s, panel / each, panel % each * s->gemm->nr};
}

static inline size_t slice_depth(weight_slice at) {
    const winograd_state *s = at.state;
    return min_size(s->slice_depth, s->channels - at.index * s->slice_depth);
}

static inline size_t slice_width(weight_slice at) {
    return panel_width_at(at.state->gemm, at.filter, at.state->filters);
}

/* Its packed taps, and how many 32-bit words they are. */
const float *stored_slice(weight_slice at, size_t *words);
const float *transformed_slice(weight_slice at);
/* The floats of `room` that take_slice needs. */
size_t slice_room(const winograd_state *s);
/* Its taps as float32, with room for TAPS positions. */
winograd_weights take_slice(weight_slice at, float *room);
const block_facts *slice_facts(const winograd_state *s, size_t slice, size_t position);

#endif
