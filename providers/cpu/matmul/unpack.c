/* Packed floats are the model's own in another order, so a session need not keep both. */
#include "cpu/matmul/pack.h"

#include "device/kept_weight.h"
#include "ops/rows.h"

#include <stdlib.h>

typedef struct {
    weight_origin base;
    const gemm_config *gemm;
    weight_source layout;
    const float *packed;
    char *out; /* while it is at work */
} unpacker;

static size_t weight_size(const gemm_config *gemm) {
    return linnet_type_size(gemm->weight_type);
}

static void unpack_panel(void *context, size_t task, size_t thread) {
    const unpacker *u = context;
    const weight_source *s = &u->layout;
    size_t panels = divide_up(s->columns, u->gemm->nr), rows = s->taps * s->depth,
           matrix = task / panels, first = task % panels * u->gemm->nr,
           width = panel_width_at(u->gemm, first, s->columns),
           count = min_size(width, s->columns - first);
    size_t size = weight_size(u->gemm);
    const char *in = (const char *)(u->packed + matrix * packed_size(u->gemm, rows, s->columns) +
                                    packed_words(u->gemm, rows, first));
    for (size_t row = 0; row < rows; row++, in += width * size) {
        size_t at = matrix * s->matrix_stride + row % s->depth * s->row_stride +
                    first * s->column_stride + row / s->depth;
        copy_rows((row_set){u->out + at * size, s->column_stride * size, count}, in, size, size);
    }
    (void)thread;
}

static linnet_status *unpack(weight_origin *self, team *threads, void *data) {
    unpacker *u = (unpacker *)self;
    u->out = data;
    team_run(threads, u->layout.matrices * divide_up(u->layout.columns, u->gemm->nr), unpack_panel,
             u);
    return check_stop();
}

linnet_status *offer_unpacking(const compiler *cc, buffer *memory, const weight_source *s,
                               const packed_weights *packed) {
    size_t size = s->matrices * s->taps * s->depth * s->columns * weight_size(packed->gemm);
    if (s->scale || packed->gemm->pack_a || !weight_view_lacks_origin(memory, s->data, size) ||
        !latest_store(cc))
        return NULL;
    TRY(check_stop());
    unpacker *u = malloc(sizeof *u);
    NEED(u);
    *u = (unpacker){{unpack, buffer_retain(latest_store(cc))}, packed->gemm, *s, packed->data};
    weight_view_set_origin(memory, &u->base);
    return NULL;
}
