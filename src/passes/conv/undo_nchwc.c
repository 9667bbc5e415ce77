/* An NCHWc tensor has the shape [N, C, H, W], with C padded to whole blocks, but its elements lie
 * as [N, C / block, H, W, block]. Here it becomes the plain tensor of that shape, padding included.
 * Nodes that work in either order stay as they are, and any other reader is given the blocks. */
#include "passes/conv/ort_layouts.h"

#include "base/stop.h"
#include "ops/composite.h"
#include "passes/conv/sketch.h"
#include "platform/processor.h"

#include <stdlib.h>
#include <string.h>

/* Of AVX2 and of AVX-512. They are bits too. */
enum { NARROW_BLOCK = 8, WIDE_BLOCK = 16, ANY_BLOCK = NARROW_BLOCK | WIDE_BLOCK };
enum { CONV_INPUT, CONV_WEIGHTS, CONV_BIAS, CONV_SUM };

/* What the file means by a value that is plain here. */
typedef enum {
    SAME,
    BLOCKED,
    SPLIT /* blocked, and reshaped to its true five axes so that it can be broadcast */
} form;

typedef struct {
    form form;
    int64_t channels; /* with the padding; 0 if unknown */
} value_facts;

typedef struct undoer {
    linnet_status *(*visit)(struct undoer *u, sketch *s);
    value_facts *facts; /* for each value of the graph at hand that the file has */
    int opset;
    int blocks; /* those that all nodes so far allow, and at last the one that is chosen */
    bool found;
} undoer;

static bool is_nchwc(const node *n, const char *op_type) {
    return node_is_in(n, "com.microsoft.nchwc", op_type);
}

static form form_of(const undoer *u, const value *v) {
    return v ? u->facts[v->id].form : SAME;
}

/* ---- What each node reads and gives ---- */

static const tensor *weights_of(const node *n) {
    const value *w = n->input_count > CONV_WEIGHTS ? n->inputs[CONV_WEIGHTS] : NULL;
    return w && w->t.known && w->t.rank == 4 && tensor_count(&w->t) ? &w->t : NULL;
}

static bool can_undo(const node *n) {
    static const char *const OF_ONE_INPUT[] = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool",
                                               "MaxPool",     "ReorderInput",      "ReorderOutput",
                                               "Upsample"};
    if (!*n->domain || !n->opset || !n->input_count || !n->inputs[0] || n->captured_count ||
        n->output_count != 1 || !n->outputs[0])
        return false;
    for (size_t i = 0; i < COUNT_OF(OF_ONE_INPUT); i++)
        if (is_nchwc(n, OF_ONE_INPUT[i]))
            return n->input_count == 1;
    return is_nchwc(n, "Conv") && weights_of(n);
}

/* The Reshape to [0, C / block, 0, 0, block] or back to [0, C, 0, 0] gives that list. */
static const tensor *kept_axes_shape(const node *n, int64_t rank) {
    if (!node_is(n, "Reshape") || n->input_count != 2 || !n->inputs[1] ||
        sketch_int(n, "allowzero", 0))
        return NULL;
    const tensor *t = &n->inputs[1]->t;
    return t->data && t->type == LINNET_INT64 && t->rank == 1 && t->dims[0] == rank &&
                   !int_at(t, 0) && int_at(t, 1) && !int_at(t, 2) && !int_at(t, 3) &&
                   (rank == 4 || int_at(t, 4) == NARROW_BLOCK || int_at(t, 4) == WIDE_BLOCK)
               ? t
               : NULL;
}

static bool ignores_order(const node *n, form of_inputs) {
    if (node_is(n, "Concat"))
        return of_inputs == BLOCKED && sketch_int(n, "axis", 0) == 1;
    const op *definition = op_find(n->domain, n->op_type, n->opset);
    return definition &&
           ((definition->flags & OP_ELEMENTWISE) || is_composite_activation(definition));
}

static bool is_number(const value *v) {
    return v->t.known && v->t.rank <= 4 && tensor_count(&v->t) == 1;
}

/* The form of the result of a standard node that can read its inputs as they are, or else SAME. */
static form passed_form(const undoer *u, const node *n) {
    form first = n->input_count && n->output_count == 1 ? form_of(u, n->inputs[0]) : SAME;
    if (first == SAME)
        return SAME;
    if (kept_axes_shape(n, first == BLOCKED ? 5 : 4))
        return first == BLOCKED ? SPLIT : BLOCKED;
    for (size_t i = 1; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && form_of(u, v) != first && !is_number(v))
            return SAME;
    }
    return ignores_order(n, first) ? first : SAME;
}

static value_facts facts_of_result(const undoer *u, const node *n) {
    form result = !can_undo(n) ? passed_form(u, n) : is_nchwc(n, "ReorderOutput") ? SAME : BLOCKED;
    if (result == SAME || node_is(n, "Concat") || is_nchwc(n, "ReorderInput"))
        return (value_facts){result};
    return (value_facts){result, is_nchwc(n, "Conv") ? weights_of(n)->dims[0]
                                                     : u->facts[n->inputs[0]->id].channels};
}

static bool is_depthwise(const node *conv) {
    return weights_of(conv)->dims[1] == 1 &&
           weights_of(conv)->dims[0] == sketch_int(conv, "group", 1);
}

/* With fewer channels than a block, a convolution reads a plain image. */
static bool reads_blocks(const node *conv, int block) {
    return is_depthwise(conv) || weights_of(conv)->dims[1] >= block;
}

/* ---- The size of a block, which the file does not give ---- */

static bool conv_allows(const undoer *u, const node *n, int block) {
    int64_t filters = weights_of(n)->dims[0], channels = weights_of(n)->dims[1],
            groups = sketch_int(n, "group", 1);
    if (groups < 1 || filters % block)
        return false;
    if (!reads_blocks(n, block))
        return groups == 1 && form_of(u, n->inputs[0]) == SAME;
    return is_depthwise(n) || (channels % block == 0 && filters / groups % block == 0);
}

static bool allows(const undoer *u, const node *n, int block) {
    if (!can_undo(n))
        return form_of(u, n->input_count ? n->inputs[0] : NULL) != BLOCKED ||
               !kept_axes_shape(n, 5) || int_at(kept_axes_shape(n, 5), 4) == block;
    if (is_nchwc(n, "Conv"))
        return conv_allows(u, n, block);
    int64_t padded = u->facts[n->inputs[0]->id].channels, kept = sketch_int(n, "channels", 0);
    return !is_nchwc(n, "ReorderOutput") ||
           (kept > 0 && (!padded || (kept <= padded && padded - kept < block)));
}

static linnet_status *narrow_blocks(undoer *u, sketch *s) {
    const node *n = s->subject;
    u->found |= can_undo(n);
    for (int block = NARROW_BLOCK; block <= WIDE_BLOCK; block *= 2)
        if (!allows(u, n, block))
            u->blocks &= ~block;
    /* The optimiser gives no convolution blocks that it did not make itself. */
    if (can_undo(n) && is_nchwc(n, "Conv") && form_of(u, n->inputs[0]) == SAME &&
        u->blocks == ANY_BLOCK && reads_blocks(n, NARROW_BLOCK) && !reads_blocks(n, WIDE_BLOCK))
        u->blocks = WIDE_BLOCK;
    return u->blocks ? NULL
                     : BAD_MODEL("its channels fit no size of block that the earlier nodes allow");
}

/* Where both sizes fit, the file is taken to be made for this processor, as ONNX Runtime takes it.
 */
static linnet_status *choose_block(undoer *u) {
    if (u->blocks != ANY_BLOCK)
        return NULL;
    processor p = processor_detect();
    u->blocks = p.avx512 ? WIDE_BLOCK : NARROW_BLOCK;
    return p.avx2
               ? NULL
               : UNSUPPORTED("its com.microsoft.nchwc nodes were made for another processor, and "
                             "do not tell which; optimise the model again without that layout");
}

/* ---- Rewriting ---- */

static value *add_pair(sketch *s, const char *op_type, int since, value *a, value *b) {
    return sketch_node(s, op_type, since, (value *[]){a, b}, 2, NULL);
}

static value *add_reshape_to(sketch *s, value *x, const int64_t *shape, int rank) {
    return add_pair(s, "Reshape", 5, x, sketch_list(s, shape, rank));
}

static value *add_shape_of(sketch *s, value *x) {
    return sketch_node(s, "Shape", 1, &x, 1, NULL);
}

/* What the file means by `v`. */
static value *add_blocks(const undoer *u, sketch *s, value *v) {
    if (form_of(u, v) == SAME)
        return v;
    value *x = sketch_move_channels(s, v, 4, true);
    x = add_reshape_to(s, x, (int64_t[]){0, 0, 0, -1, u->blocks}, 5);
    x = sketch_transpose(s, x, (int64_t[]){0, 3, 1, 2, 4}, 5);
    return form_of(u, v) == SPLIT ? x : add_pair(s, "Reshape", 5, x, add_shape_of(s, v));
}

/* The plain tensor for an input that a node takes for blocks. */
static value *add_plain(const undoer *u, sketch *s, value *v) {
    if (!v || form_of(u, v) == BLOCKED)
        return v;
    value *blocks = add_blocks(u, s, v);
    value *x = add_reshape_to(s, blocks, (int64_t[]){0, -1, 0, 0, u->blocks}, 5);
    x = sketch_transpose(s, x, (int64_t[]){0, 1, 4, 2, 3}, 5);
    return add_pair(s, "Reshape", 5, x, add_shape_of(s, blocks));
}

/* These nodes fold, once the weights have been read. */
static value *add_plain_weights(sketch *s, value *weights, int64_t block) {
    const int64_t *dims = weights->t.dims;
    int64_t inner = dims[1] >= block ? block : 1,
            stored[] = {dims[0] / block, dims[1] / inner, dims[2] * dims[3], inner, block};
    value *x = add_reshape_to(s, weights, stored, 5);
    return add_reshape_to(s, sketch_transpose(s, x, (int64_t[]){0, 4, 1, 3, 2}, 5), dims, 4);
}

static void undo_conv(const undoer *u, sketch *s) {
    node *n = s->subject;
    for (size_t i = 0; i < n->input_count; i++) {
        bool is_blocked = i == CONV_SUM || (i == CONV_INPUT && reads_blocks(n, u->blocks));
        value *v = n->inputs[i];
        sketch_set_input(s, i,
                         i == CONV_WEIGHTS ? add_plain_weights(s, v, u->blocks)
                                           : (is_blocked ? add_plain : add_blocks)(u, s, v));
    }
    if (n->input_count <= CONV_SUM && !sketch_attribute(n, "activation", ATTRIBUTE_STRING)) {
        sketch_rename(s, "Conv", 1);
        return;
    }
    n->domain = "com.microsoft";
    n->op_type = "FusedConv";
}

/* Appends channels of zeros. Where none are needed, simplifying drops all of this. */
static value *add_padding(sketch *s, value *x, int64_t block) {
    value *shape = add_shape_of(s, x);
    value *sizes = add_pair(s, "Add", 7, shape, sketch_list(s, (int64_t[]){0, block - 1, 0, 0}, 4));
    sizes = add_pair(s, "Div", 7, sizes, sketch_list(s, (int64_t[]){1, block, 1, 1}, 4));
    sizes = add_pair(s, "Mul", 7, sizes, sketch_list(s, (int64_t[]){2, block, 2, 2}, 4));
    sizes = add_pair(s, "Sub", 7, sizes, shape);
    value *zero = sketch_constant(s, &(tensor){LINNET_FLOAT32}, &(float){0});
    return sketch_node(s, "Concat", 4, (value *[]){x, add_pair(s, "Expand", 8, zero, sizes)}, 2,
                       &(attribute){"axis", ATTRIBUTE_INT, LINNET_INT64, 1, &(int64_t){1}});
}

static value *drop_padding(sketch *s, value *x, int64_t channels) {
    value *start = sketch_list(s, &(int64_t){0}, 1), *end = sketch_list(s, &channels, 1),
          *axis = sketch_list(s, &(int64_t){1}, 1);
    return sketch_node(s, "Slice", 10, (value *[]){x, start, end, axis}, 4, NULL);
}

static void become_identity(sketch *s, value *x) {
    sketch_rename(s, "Identity", 1);
    sketch_set_input(s, 0, x);
}

static void undo_reorder(const undoer *u, sketch *s) {
    node *n = s->subject;
    bool is_input = is_nchwc(n, "ReorderInput"), is_last = sketch_int(n, "channels_last", 0);
    value *x = (is_input ? add_blocks : add_plain)(u, s, n->inputs[0]);
    if (!is_input && sketch_int(n, "channels", 0) % u->blocks)
        x = drop_padding(s, x, sketch_int(n, "channels", 0));
    if (is_last)
        x = sketch_move_channels(s, x, 4, !is_input);
    if (is_input)
        x = add_padding(s, x, u->blocks);
    else
        sketch_drop(s, "channels", ATTRIBUTE_INT);
    sketch_drop(s, "channels_last", ATTRIBUTE_INT);
    become_identity(s, x);
}

static linnet_status *undo_upsample(sketch *s) {
    const attribute *a = sketch_attribute(s->subject, "scales", ATTRIBUTE_INTS);
    const int64_t *scales = a && a->count == 4 ? a->items : NULL;
    if (!scales || scales[0] != 1 || scales[1] != 1)
        return BAD_MODEL("it needs four scales, of which the first two are 1");
    float factors[] = {1, 1, (float)scales[2], (float)scales[3]};
    sketch_set_input(s, 1, sketch_constant(s, &(tensor){LINNET_FLOAT32, 1}, NULL));
    sketch_set_input(s, 2, sketch_constant(s, &(tensor){LINNET_FLOAT32, 1, .dims = {4}}, factors));
    sketch_drop(s, "scales", ATTRIBUTE_INTS);
    sketch_set_text(s, "coordinate_transformation_mode", "asymmetric");
    sketch_set_text(s, "nearest_mode", "floor");
    sketch_rename(s, "Resize", 11);
    return NULL;
}

static void undo_standard(const undoer *u, sketch *s) {
    node *n = s->subject;
    if (passed_form(u, n) == SAME) {
        for (size_t i = 0; i < n->input_count; i++)
            if (form_of(u, n->inputs[i]) != SAME)
                sketch_set_input(s, i, add_blocks(u, s, n->inputs[i]));
    } else if (node_is(n, "Reshape")) {
        node_set_input(n, 1, NULL);
        n->input_count = 1;
        sketch_drop(s, "allowzero", ATTRIBUTE_INT);
        become_identity(s, n->inputs[0]);
    }
}

static linnet_status *undo_node(undoer *u, sketch *s) {
    node *n = s->subject;
    if (!can_undo(n)) {
        undo_standard(u, s);
    } else if (is_nchwc(n, "Conv")) {
        undo_conv(u, s);
    } else if (is_nchwc(n, "ReorderInput") || is_nchwc(n, "ReorderOutput")) {
        undo_reorder(u, s);
    } else {
        sketch_set_input(s, 0, add_plain(u, s, n->inputs[0]));
        if (is_nchwc(n, "Upsample"))
            TRY(undo_upsample(s));
        else
            sketch_rename(s, n->op_type, 1);
    }
    NEED(!s->out_of_memory);
    return NULL;
}

/* ---- Both walks ---- */

static linnet_status *visit_nodes(undoer *u, graph *g) {
    NEED(u->facts);
    FOR_EACH_NODE (n, g) {
        TRY(check_stop());
        value_facts result = facts_of_result(u, n);
        TRY(node_failure(n, u->visit(u, &(sketch){g, u->opset, n, n})));
        if (result.form != SAME && n->outputs[0])
            u->facts[n->outputs[0]->id] = result;
    }
    return u->visit(u, &(sketch){g, u->opset, g->results});
}

static linnet_status *visit_graph(undoer *u, graph *g) {
    FOR_EACH_NODE (n, g)
        for (size_t i = 0; i < n->attribute_count; i++)
            if (n->attributes[i].body)
                TRY(visit_graph(u, n->attributes[i].body));
    u->facts = calloc(g->value_count, sizeof *u->facts);
    linnet_status *status = visit_nodes(u, g);
    free(u->facts);
    return status;
}

linnet_status *undo_nchwc(model_file *file) {
    undoer u = {narrow_blocks, .opset = (int)file->info->opset, .blocks = ANY_BLOCK};
    TRY(visit_graph(&u, file->g));
    if (!u.found)
        return NULL;
    file->had_ort_layouts = true;
    TRY(choose_block(&u));
    u.visit = undo_node;
    return visit_graph(&u, file->g);
}
