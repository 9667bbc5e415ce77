/* A channels-last node becomes the usual one between two Transposes, which cancel those that
 * move_channels_last adds. */
#include "passes/conv/ort_layouts.h"

#include "passes/build.h"
#include "passes/conv/sketch.h"

typedef struct {
    const char *op_type;
    const char *usual;
    int since;              /* of a standard operator; 0 if the usual one is com.microsoft's too */
    bool is_by_flag;        /* the attribute channels_last decides its layout */
    size_t weights, addend; /* slots, or 0 */
} nhwc_op;

static const nhwc_op NHWC_OPS[] = {
    {"NhwcFusedConv", "FusedConv", .weights = 1, .addend = 3},
    {"NhwcMaxPool", "MaxPool", 12},
    {"QLinearAveragePool", "QLinearAveragePool", .is_by_flag = true},
    {"QLinearConv", "QLinearConv", 10, true, .weights = 3},
    {"QLinearGlobalAveragePool", "QLinearGlobalAveragePool", .is_by_flag = true},
};

static const value *input_or_null(const node *n, size_t slot) {
    return slot < node_own_inputs(n) ? n->inputs[slot] : NULL;
}

static size_t list_length(const node *n, const char *name) {
    const attribute *a = sketch_attribute(n, name, ATTRIBUTE_INTS);
    return a ? a->count : 0;
}

/* Nothing has been inferred yet. If the file is wrong about a rank, the Transpose refuses it. */
static int64_t find_rank(const model_file *file, const node *n, const nhwc_op *kind) {
    const value *x = n->inputs[0], *y = n->outputs[0],
                *weights = kind->weights ? input_or_null(n, kind->weights) : NULL;
    if (weights && weights->t.known)
        return weights->t.rank;
    if (list_length(n, "kernel_shape"))
        return 2 + (int64_t)list_length(n, "kernel_shape");
    if (node_is(x->producer, "Transpose") && list_length(x->producer, "perm"))
        return (int64_t)list_length(x->producer, "perm");
    if (y->declared && y->declared->rank != UNKNOWN_RANK)
        return y->declared->rank;
    for (size_t i = 0; x->is_input && i < file->g->input_count; i++)
        if (file->g->inputs[i] == x)
            return file->info->inputs[i]->rank;
    return UNKNOWN_RANK;
}

static void transpose_around(sketch *s, const nhwc_op *kind, int rank) {
    node *n = s->subject;
    value *old;
    sketch_set_input(s, 0, sketch_move_channels(s, n->inputs[0], rank, false));
    if (kind->addend && input_or_null(n, kind->addend))
        sketch_set_input(s, kind->addend,
                         sketch_move_channels(s, n->inputs[kind->addend], rank, false));
    value *converted = sketch_move_channels(s, sketch_detach(s, &old), rank, true);
    sketch_reattach(s, old, converted);
}

static linnet_status *undo_node(model_file *file, graph *g, node *n, const nhwc_op *kind) {
    sketch s = {g, (int)file->info->opset, n, n};
    bool is_last = !kind->is_by_flag || sketch_int(n, "channels_last", 0);
    if (!n->opset || !input_or_null(n, 0) || n->output_count != 1 || !n->outputs[0] ||
        (!is_last && !kind->since))
        return NULL;
    int64_t rank = is_last ? find_rank(file, n, kind) : 0;
    if (is_last && (rank < 3 || rank > MAX_RANK))
        return NULL;
    file->had_ort_layouts = true;
    if (is_last)
        transpose_around(&s, kind, (int)rank);
    if (kind->is_by_flag)
        sketch_drop(&s, "channels_last", ATTRIBUTE_INT);
    if (kind->since)
        sketch_rename(&s, kind->usual, kind->since);
    else
        n->op_type = kind->usual;
    NEED(!s.out_of_memory);
    return NULL;
}

static linnet_status *undo_graph(model_file *file, graph *g) {
    FOR_EACH_NODE (n, g) {
        for (size_t i = 0; i < n->attribute_count; i++)
            if (n->attributes[i].body)
                TRY(undo_graph(file, n->attributes[i].body));
        for (size_t i = 0; *n->domain && i < COUNT_OF(NHWC_OPS); i++)
            if (node_is_contrib(n, NHWC_OPS[i].op_type))
                TRY(undo_node(file, g, n, &NHWC_OPS[i]));
    }
    return NULL;
}

linnet_status *undo_nhwc(model_file *file) {
    return undo_graph(file, file->g);
}
