/* Packed integers are the model's own, less their zero points, so a session need not keep both. */
#include "cpu/quantize/gemm.h"

#include "device/kept_weight.h"

#include <stdlib.h>
#include <string.h>

/* It may outlive the step, so it has its own copy of all but the panels. */
typedef struct {
    weight_origin base;
    const integer_gemm_config *gemm;
    integer_source layout; /* without its tensors */
    const uint32_t *panels;
    uint8_t *out;         /* while it is at work */
    size_t *ends;         /* of each panel's corrections */
    uint8_t *zero_points; /* for each column of each matrix */
    correction corrections[];
} unpacker;

static size_t panels_each(const integer_gemm_config *gemm, const integer_source *s) {
    return divide_up(s->columns, gemm->nr);
}

static size_t offset_of(const integer_source *s, size_t matrix, size_t column, size_t k) {
    return matrix * s->group_stride + column * s->column_stride + k % s->depth * s->row_stride +
           k / s->depth;
}

/* The sums wrap, so only a weight's lowest byte counts. */
static void unpack_panel(void *context, size_t panel, size_t thread) {
    const unpacker *u = context;
    const integer_source *s = &u->layout;
    size_t nr = u->gemm->nr, kr = u->gemm->kr, depth = source_depth(s),
           matrix = panel / panels_each(u->gemm, s), first = panel % panels_each(u->gemm, s) * nr;
    const uint32_t *steps = u->panels + panel * nr * divide_up(depth, kr);
    const uint8_t *zero_points = u->zero_points + matrix * s->columns + first;
    for (size_t k = 0, count = min_size(nr, s->columns - first); k < depth; k++) {
        uint8_t *row = u->out + offset_of(s, matrix, first, k);
        for (size_t i = 0, at = k / kr * nr, shift = k % kr * 32 / kr; i < count; i++)
            row[i * s->column_stride] = (uint8_t)((steps[at + i] >> shift) + zero_points[i]);
    }
    for (size_t i = panel ? u->ends[panel - 1] : 0; i < u->ends[panel]; i++) {
        correction c = u->corrections[i];
        for (size_t k = c.place / WIDEST_PANEL * kr; c.weights && k < depth; k++, c.weights >>= 8)
            u->out[offset_of(s, matrix, first + c.place % WIDEST_PANEL, k)] += (uint8_t)c.weights;
    }
    (void)thread;
}

static linnet_status *unpack(weight_origin *self, team *threads, void *data) {
    unpacker *u = (unpacker *)self;
    u->out = data;
    team_run(threads, u->layout.matrices * panels_each(u->gemm, &u->layout), unpack_panel, u);
    return check_stop();
}

static void copy_zero_points(uint8_t *out, const integer_source *s) {
    const uint8_t *given = s->zero_points ? s->zero_points->data : &(const uint8_t){0};
    bool is_one = !s->zero_points || tensor_count(s->zero_points) == 1;
    for (size_t matrix = 0; matrix < s->matrices; matrix++)
        for (size_t column = 0; column < s->columns; column++)
            *out++ = given[is_one ? 0 : matrix * s->zero_point_stride + column];
}

linnet_status *offer_integer_unpacking(buffer *memory, const integer_source *s,
                                       const integer_weights *w) {
    size_t size = s->matrices * source_depth(s) * s->columns, corrections = 0,
           panels = s->matrices * panels_each(w->gemm, s);
    if (s->merged > 1 || !w->store || !weight_view_lacks_origin(memory, s->weights->data, size))
        return NULL;
    TRY(check_stop());
    for (size_t i = 0; i < panels; i++)
        corrections += w->panels[i].correction_count;
    if (corrections * sizeof(correction) > size / 2)
        return NULL;
    unpacker *u = malloc(sizeof *u + corrections * sizeof(correction) + panels * sizeof(size_t) +
                         s->matrices * s->columns);
    NEED(u);
    *u = (unpacker){{unpack, buffer_retain(w->store)}, w->gemm, *s, w->panels->steps};
    u->layout.weights = u->layout.zero_points = NULL;
    u->ends = (size_t *)(u->corrections + corrections);
    u->zero_points = (uint8_t *)(u->ends + panels);
    for (size_t i = 0, at = 0; i < panels; u->ends[i] = at += w->panels[i].correction_count, i++)
        memcpy(u->corrections + at, w->panels[i].corrections,
               w->panels[i].correction_count * sizeof(correction));
    copy_zero_points(u->zero_points, s);
    weight_view_set_origin(memory, &u->base);
    return NULL;
}
