/* Resize's tables, and the loop that applies them a row at a time. A row runs along the last axis
 * that changes, and each of its positions is a block of the axes after that. */
#ifndef LINNET_OPS_RESAMPLE_RESIZE_H
#define LINNET_OPS_RESAMPLE_RESIZE_H

#include "ops/resample/taps.h"

typedef struct resampler resampler;

/* One row of the result. */
typedef struct {
    const resampler *s;
    const pixel_tap *chosen[MAX_RANK]; /* for the axes before the row's */
    size_t first;                      /* of its elements in the result */
    void *sums;                        /* room for an input row and one more block, as doubles */
} resized_row;

typedef void row_blender(const resized_row *row);

struct resampler {
    const op_call *call;
    int last;
    size_t block;
    /* A tap of weight 0 points at the block after the axis's last, so that it cannot bring in an
     * infinity. A position outside the crop has NaN as its first weight. */
    const pixel_tap *tables[MAX_RANK];
    size_t taps[MAX_RANK];
    row_blender *blend; /* null to copy the nearest */
    bool crops;
    char outside[8];
    double *rows;
};

/* Whether this is a Resize or Upsample that blends pixels. */
bool resize_interpolates(const node *n);
/* Runs a Resize or Upsample node, in the scratch that its plain kernel asks for. */
linnet_status *resize_with(const op_call *c, row_blender *blend);
void resample(resampler *s, size_t tasks);
row_blender blend_any_row;

/* Calls `add` for each input row that has a part in this one. */
typedef void row_adder(const resized_row *row, size_t offset, double weight);
void for_each_source(const resized_row *row, row_adder *add);

static inline size_t source_length(const resampler *s) {
    return (size_t)s->call->in[0]->dims[s->last] * s->block;
}

#endif
