/* Tensor cores take a pixel's channels, or a matrix's row, in pieces of 16 bytes. Others get zeros
 * after them, as their weights do. The step that adds them also does the Cast and the Transpose
 * that an image's three channels usually come through. */
#include "lower.h"
#include "steps.h"

typedef struct {
    int64_t channels, aligned;
    bool is_channels_first;
} align_params;

static linnet_status *infer_aligned(op_call *c) {
    const align_params *p = c->params;
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    if (x->rank < 1 + p->is_channels_first ||
        x->dims[p->is_channels_first ? 1 : x->rank - 1] != p->channels)
        return INVALID("an input of shape %s does not fit weights for %zu channels",
                       shape_text(x).text, (size_t)p->channels);
    y->rank = x->rank;
    for (int axis = 0; axis < x->rank - 1; axis++)
        y->dims[axis] = x->dims[axis + (axis && p->is_channels_first)];
    y->dims[y->rank - 1] = p->aligned;
    return NULL;
}

static const op align_op = {
    .name = "AlignChannels", .infer = infer_aligned, .params_size = sizeof(align_params)};

static linnet_status *launch_align(const call *c) {
    const align_params *p = c->op.params;
    const tensor *y = c->op.out[0];
    size_t pieces = (size_t)p->aligned * linnet_type_size(y->type) / PIECE_BYTES,
           pixels = p->is_channels_first ? tensor_span(y, 1, y->rank - 1) : 1;
    align_args a = {output_at(c, 0),
                    input_at(c, 0),
                    (int)y->type,
                    (int)c->op.in[0]->type,
                    (uint32_t)(tensor_bytes(y) / PIECE_BYTES),
                    (uint32_t)p->channels,
                    divisor_of(pieces),
                    divisor_of(pixels)};
    return launch_each(c, KERNEL_align_channels, a.count, &a);
}

const method align_method = {launch_align};

static bool moves_channels_to_end(const node *transpose) {
    int order[MAX_RANK], rank = transpose->outputs[0]->t.rank;
    bool does = rank > 2 && read_order(transpose, order) && order[rank - 1] == 1;
    for (int axis = 0; does && axis < rank - 1; axis++)
        does = order[axis] == axis + (axis > 0);
    return does;
}

static value *source_of(value *x, align_params *p) {
    const node *cast = made_by(x, "Cast");
    if (cast && type_in(cast->inputs[0]->t.type, GPU_REALS))
        x = cast->inputs[0];
    const node *transpose = made_by(x, "Transpose");
    p->is_channels_first = transpose && moves_channels_to_end(transpose);
    return p->is_channels_first ? transpose->inputs[0] : x;
}

static linnet_status *align_input(graph *g, node *reader, int64_t channels, int64_t aligned) {
    align_params p = {channels, aligned};
    tensor like = reader->inputs[LINEAR_INPUT]->t;
    value *x = source_of(reader->inputs[LINEAR_INPUT], &p), *y;
    like.dims[like.rank - 1] = aligned;
    TRY(insert_step(g, reader, &align_op, &p, &x, 1, &like, &y));
    y->producer->name = node_label(reader);
    replace_input(g, reader, LINEAR_INPUT, y);
    return NULL;
}

/* Either kind has its channels as axis 1 of its shape, and last in memory. */
static linnet_status *align_weights(graph *g, recipe_book *book, node *n, int64_t aligned) {
    tensor like = n->inputs[LINEAR_WEIGHTS]->t;
    size_t channels = (size_t)like.dims[1];
    recipe *r;
    like.dims[1] = aligned;
    TRY(derive_constant(g, book, n->inputs[LINEAR_WEIGHTS], &like, &r));
    r->channels = channels;
    r->aligned = (size_t)aligned;
    replace_input(g, n, LINEAR_WEIGHTS, r->result);
    return NULL;
}

linnet_status *align_channels(graph *g, recipe_book *book) {
    FOR_EACH_NODE (n, g) {
        if ((n->op != &fused_conv_op && n->op != &fused_matmul_op) || !has_gemm_form(n) ||
            !is_constant(book, n->inputs[LINEAR_WEIGHTS]) || n->inputs[LINEAR_INPUT]->t.rank < 1)
            continue;
        const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
        int64_t channels = w->dims[1],
                aligned =
                    (int64_t)round_up((size_t)channels, PIECE_BYTES / linnet_type_size(w->type));
        if (aligned == channels)
            continue;
        TRY(align_input(g, n, channels, aligned));
        TRY(align_weights(g, book, n, aligned));
    }
    return NULL;
}
