/* Resize and Pad. Each axis that changes gets a table of where its positions come from. */
#include "steps.h"

#include "claim.h"
#include "lower.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    bool has_table[MAX_RANK];
    size_t tables[MAX_RANK];
    unsigned blended; /* bits of axes */
    uint64_t filler;
} sampling;

/* Gives `probe`, a copy of the call, the lists that change only `axis`. They go in `lists`. */
typedef linnet_status *axis_picker(const op_call *c, int axis, op_call *probe, tensor *list,
                                   bool *changes);

/* The plain kernel knows every mode. Given the numbers 1 to n along one axis, it shows where each
 * position comes from, with a fraction for a blend and 0 for the filler. */
static linnet_status *probe_axis(call *c, int axis, op_call *probe, double *numbers) {
    sampling *s = c->state;
    size_t in = (size_t)c->op.in[0]->dims[axis], out = (size_t)c->op.out[0]->dims[axis];
    tensor x = {LINNET_FLOAT64, c->op.in[0]->rank, true, numbers}, y, *outputs[] = {&y};
    for (int i = 0; i < x.rank; i++)
        x.dims[i] = i == axis ? (int64_t)in : 1;
    for (size_t i = 0; i < in; i++)
        numbers[i] = (double)i + 1;
    y = x;
    y.dims[axis] = (int64_t)out;
    y.data = numbers + in;
    probe->in[0] = &x;
    probe->out = outputs;
    linnet_status *status = run_on_host(probe);
    probe->in[0] = NULL;
    probe->out = NULL;
    TRY(status);
    void *table;
    TRY(plan_add_table(c->plan, out * sizeof(sample_tap), &s->tables[axis], &table));
    s->has_table[axis] = true;
    for (size_t i = 0; i < out; i++) {
        double at = fmin(numbers[in + i], (double)in) - 1, whole = floor(at + 1e-9);
        float fraction = at - whole < 1e-9 ? 0 : (float)(at - whole);
        ((sample_tap *)table)[i] = (sample_tap){(int32_t)whole, fraction};
        s->blended |= (unsigned)(fraction != 0) << axis;
    }
    return NULL;
}

static linnet_status *prepare_sampling(call *c, axis_picker *pick) {
    NEED(c->state = REGION_NEW(&c->plan->memory, sampling, 1));
    for (int axis = 0; axis < c->op.in[0]->rank; axis++) {
        double items[2 * MAX_RANK];
        tensor *inputs[4] = {0}, list = {.known = true, .data = items};
        op_call probe = {c->op.node, c->op.params, inputs};
        bool changes = false;
        TRY(pick(&c->op, axis, &probe, &list, &changes));
        if (!changes)
            continue;
        double *numbers =
            calloc((size_t)(c->op.in[0]->dims[axis] + c->op.out[0]->dims[axis]), sizeof *numbers);
        NEED(numbers);
        linnet_status *status = probe_axis(c, axis, &probe, numbers);
        free(numbers);
        TRY(status);
    }
    return NULL;
}

static int_list list_attribute(const node *n, const char *name) {
    const attribute *a = attribute_named(n, name);
    return a ? (int_list){a->items, a->count} : (int_list){0};
}

static linnet_status *pick_resized_axis(const op_call *c, int axis, op_call *probe, tensor *list,
                                        bool *changes) {
    bool has_sizes = c->node->input_count > 3 && c->in[3] && tensor_count(c->in[3]);
    size_t slot_index = c->node->input_count > 2 ? 2 + (size_t)has_sizes : 1;
    const tensor *given = c->in[slot_index];
    short_list axes;
    TRY(op_list(c, SIZE_MAX, list_attribute(c->node, "axes"), &axes));
    TRY(op_axes(c, &axes, c->in[0]->rank, c->in[0]->rank));
    /* A scale keeps its type, which says what fraction it stands for. */
    *list = (tensor){given->type, 1, true, list->data, {axes.count}};
    for (size_t i = 0; i < (size_t)axes.count; i++) {
        double number = axes.at[i] == axis ? real_at(given, i) : 1;
        set_real(list, i, number);
        *changes |= axes.at[i] == axis && number != (has_sizes ? (double)c->in[0]->dims[axis] : 1);
    }
    probe->in[slot_index] = list;
    return NULL;
}

static linnet_status *prepare_resize(call *c) {
    return prepare_sampling(c, pick_resized_axis);
}

/* Pads as an input take the place of the attribute of older opsets. */
static linnet_status *pick_padded_axis(const op_call *c, int axis, op_call *probe, tensor *list,
                                       bool *changes) {
    static const double zero;
    static const tensor filler = {LINNET_FLOAT64, 0, true, (void *)&zero};
    short_list pads, axes;
    TRY(op_list(c, 1, list_attribute(c->node, "pads"), &pads));
    TRY(op_list(c, 3, (int_list){0}, &axes));
    TRY(op_axes(c, &axes, c->in[0]->rank, c->in[0]->rank));
    *list = (tensor){LINNET_INT64, 1, true, list->data, {pads.count}};
    for (int i = 0; i < pads.count; i++) {
        int64_t pad = axes.at[i % axes.count] == axis ? pads.at[i] : 0;
        set_int(list, (size_t)i, pad);
        *changes |= pad != 0;
    }
    probe->in[1] = list;
    probe->in[2] = (tensor *)&filler;
    probe->in[3] = c->in[3];
    return NULL;
}

static linnet_status *prepare_pad(call *c) {
    const tensor *given = c->op.in[2];
    const attribute *older = attribute_named(c->op.node, "value");
    TRY(prepare_sampling(c, pick_padded_axis));
    uint64_t *filler = &((sampling *)c->state)->filler;
    if (given && tensor_count(given))
        memcpy(filler, given->data, linnet_type_size(given->type));
    else if (older)
        convert_elements(c->op.out[0]->type, filler, older->type, older->items, 1);
    return NULL;
}

static linnet_status *launch_sample(const call *c) {
    const sampling *s = c->state;
    const tensor *x = c->op.in[0], *y = c->op.out[0];
    sample_args a = {output_at(c, 0),
                     input_at(c, 0),
                     s->filler,
                     (int)y->type,
                     (uint32_t)linnet_type_size(y->type),
                     (uint32_t)tensor_count(y)};
    if (y->rank > BOX_RANK)
        return UNSUPPORTED("its rank is above %d", BOX_RANK);
    for (int axis = y->rank - 1; axis >= 0; axis--, a.shape.rank++) {
        a.shape.sizes[a.shape.rank] = divisor_of((size_t)y->dims[axis]);
        a.strides[a.shape.rank] = (int32_t)tensor_span(x, axis + 1, x->rank);
        a.blended |= (s->blended >> axis & 1) << a.shape.rank;
        if (s->has_table[axis])
            a.taps[a.shape.rank] = (const sample_tap *)(c->e->bases[BASE_TABLES] + s->tables[axis]);
    }
    return launch_each(c, KERNEL_sample, a.count, &a);
}

const method resize_method = {launch_sample, prepare_resize};
const method pad_method = {launch_sample, prepare_pad};

/* ---- Claiming ---- */

const char *resize_objection(const linnet_node *n) {
    if (!text_is(n, "mode", "nearest") &&
        (!text_is(n, "mode", "linear") || !type_in(n->inputs[0]->type, GPU_REALS)))
        return "only nearest, and linear for floats, are supported";
    const char *positions = attribute_of(n, "coordinate_transformation_mode");
    if (int_of(n, "antialias", 0) || !text_is(n, "keep_aspect_ratio_policy", "stretch") ||
        attribute_of(n, "scales") || (positions && strcmp(positions, "tf_crop_and_resize") == 0))
        return "it antialiases, crops, keeps an aspect ratio or has scales as an attribute";
    return NULL;
}
