/* Attention. cuDNN's is the fastest for long sequences, but it is compiled anew for each shape, and
 * takes only 16-bit floats with no mask. So it gets such nodes whose shapes are fixed, and our own
 * kernels get the rest. */
#include "attention/launch.h"

#include "lower.h"

enum { FEWEST_DNN_KEYS = 256 };

typedef struct {
    attention_args args;                 /* without addresses */
    size_t offsets[ATTENTION_MASK];      /* in bytes, where the inputs are packed into one */
    tensor shapes[ATTENTION_RESULT + 1]; /* in the logical order; not the mask's */
    const library_plan *library;         /* cuDNN's */
} attention_plan;

/* 0 where a size of 1 broadcasts. `axes` is null for the mask, which is in the logical order. */
static head_tensor strides_of(const tensor *t, const int *axes, const tensor *sizes) {
    ptrdiff_t own[MAX_RANK];
    int32_t strides[ATTENTION_AXES];
    tensor_strides(t, own);
    for (int axis = 0; axis < ATTENTION_AXES; axis++) {
        int place = axes ? axes[axis] : axis + t->rank - ATTENTION_AXES;
        strides[axis] = place >= 0 && sizes->dims[place] != 1 ? (int32_t)own[place] : 0;
    }
    return (head_tensor){NULL, strides[AXIS_BATCH], strides[AXIS_HEAD], strides[AXIS_POSITION],
                         strides[AXIS_WIDTH]};
}

static void describe_tensors(const call *c, attention_plan *p) {
    const fused_attention_params *params = c->op.params;
    head_tensor *places[] = {&p->args.q, &p->args.k, &p->args.v, NULL, &p->args.y};
    for (int i = 0; i <= ATTENTION_RESULT; i++) {
        if (i == ATTENTION_MASK)
            continue;
        const tensor *whole = i == ATTENTION_RESULT ? c->op.out[0] : c->op.in[i];
        tensor own = *whole;
        if (i < ATTENTION_MASK && c->op.node->op == &packed_attention_op) {
            own.dims[2] /= 3;
            p->offsets[i] = (size_t)i * tensor_span(&own, 2, own.rank) * linnet_type_size(own.type);
        }
        *places[i] = strides_of(whole, params->axes[i], &own);
        p->shapes[i] = attention_view(params, i, &own);
    }
}

static void describe_attention(const call *c, attention_plan *p) {
    const fused_attention_params *params = c->op.params;
    const tensor *mask = c->op.in[ATTENTION_MASK];
    const int64_t *y = p->shapes[ATTENTION_RESULT].dims, *v = p->shapes[ATTENTION_VALUE].dims;
    attention_args *a = &p->args;
    describe_tensors(c, p);
    a->type = (int)c->op.out[0]->type;
    a->before = -1;
    a->after = params->causal ? 0 : -1;
    a->zero_if_nan = params->zero_nan;
    a->zero_if_hidden = params->zero_nan || params->operator_rules || !v[AXIS_POSITION];
    a->count = (uint32_t)(y[AXIS_BATCH] * y[AXIS_HEAD] * y[AXIS_POSITION]);
    a->heads = (uint32_t)y[AXIS_HEAD];
    a->heads_per_key = params->operator_rules ? a->heads / (uint32_t)v[AXIS_HEAD] : 1;
    a->queries = (uint32_t)y[AXIS_POSITION];
    a->keys = (uint32_t)v[AXIS_POSITION];
    a->depth = (uint32_t)p->shapes[ATTENTION_QUERY].dims[AXIS_WIDTH];
    a->width = (uint32_t)y[AXIS_WIDTH];
    a->scale = params->scale;
    a->spans.keys = (int32_t)a->keys;
    if (!mask)
        return;
    a->mask = strides_of(mask, NULL, mask);
    a->mask_type = (int)mask->type;
    a->mask_replaces = params->mask_replaces || mask->type == LINNET_BOOL;
    if (params->operator_rules && mask->rank)
        a->keys = (uint32_t)min_int(a->keys, mask->dims[mask->rank - 1]);
}

static linnet_status *prepare_attention(call *c) {
    attention_plan *p = c->state = REGION_NEW(&c->plan->memory, attention_plan, 1);
    NEED(p);
    describe_attention(c, p);
    c->flops = 2.0 * p->args.count * p->args.keys * (p->args.depth + p->args.width);
    return NULL;
}

static attention_args arguments_of(const call *c) {
    const attention_plan *p = c->state;
    attention_args a = p->args;
    a.q.data = (char *)input_at(c, ATTENTION_QUERY) + p->offsets[ATTENTION_QUERY];
    a.k.data = (char *)input_at(c, ATTENTION_KEY) + p->offsets[ATTENTION_KEY];
    a.v.data = (char *)input_at(c, ATTENTION_VALUE) + p->offsets[ATTENTION_VALUE];
    a.mask.data = input_at(c, ATTENTION_MASK);
    a.y.data = output_at(c, 0);
    return a;
}

/* ---- cuDNN ---- */

static bool may_suit_dnn(const node *n) {
    const fused_attention_params *p = n->params;
    for (int i = 0; i < ATTENTION_MASK; i++)
        if (!has_fixed_shape(&n->inputs[i]->t))
            return false;
    return n->outputs[0]->t.type != LINNET_FLOAT32 && !n->inputs[ATTENTION_MASK] && !p->causal &&
           !p->zero_nan &&
           attention_view(p, ATTENTION_KEY, &n->inputs[ATTENTION_KEY]->t).dims[AXIS_POSITION] >=
               FEWEST_DNN_KEYS;
}

/* cuDNN is only the faster way here, so it is no error to lack it. */
static linnet_status *load_dnn(executable *e, const node *n) {
    (void)n;
    linnet_status_free(start_dnn(e));
    return NULL;
}

static linnet_status *try_dnn(call *c, attention_plan *p) {
    static const int slots[] = {ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_RESULT};
    const attention_args *a = &p->args;
    const head_tensor *tensors[] = {&a->q, &a->k, &a->v, &a->y};
    attention_problem q = {a->type};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        const int64_t *sizes = p->shapes[slots[i]].dims;
        const head_tensor *t = tensors[i];
        if (sizes[AXIS_BATCH] != p->shapes[ATTENTION_RESULT].dims[AXIS_BATCH] ||
            sizes[AXIS_HEAD] != a->heads || !t->position)
            return NULL;
        /* cuDNN wants a real stride even for an axis of size 1. */
        int64_t image = max_int(t->position * sizes[AXIS_POSITION], t->head * sizes[AXIS_HEAD]);
        const int64_t strides[] = {t->batch ? t->batch : image, t->head ? t->head : image,
                                   t->position, 1};
        memcpy(q.sizes[i], sizes, sizeof q.sizes[i]);
        memcpy(q.strides[i], strides, sizeof q.strides[i]);
    }
    const library_plan *found;
    TRY(plan_dnn_attention(c->e, &q, &found));
    if (!found->is_usable)
        return NULL;
    p->library = found;
    c->calls_library = true;
    c->scratch = found->workspace;
    c->variant = "cuDNN";
    return NULL;
}

static linnet_status *prepare_dnn(call *c) {
    TRY(prepare_attention(c));
    attention_plan *p = c->state;
    TRY(c->e->dnn && has_aligned_rows(&p->args) ? try_dnn(c, p) : NULL);
    c->declined = !p->library;
    return NULL;
}

static linnet_status *launch_dnn(const call *c) {
    const attention_plan *p = c->state;
    attention_args a = arguments_of(c);
    return run_dnn(c, p->library,
                   (void *[]){a.q.data, a.k.data, a.v.data, a.y.data, (void *)&p->args.scale},
                   c->scratch ? scratch_at(c) : NULL);
}

const method dnn_attention_method = {launch_dnn, prepare_dnn, load_dnn, .accepts = may_suit_dnn,
                                     .may_decline = true};

/* ---- Our own kernels ---- */

static linnet_status *prepare_own(call *c) {
    TRY(prepare_attention(c));
    c->scratch = prepare_attention_kernel(c, &((attention_plan *)c->state)->args);
    return NULL;
}

static linnet_status *launch_own(const call *c) {
    attention_args a = arguments_of(c);
    return launch_attention_kernel(c, &a, scratch_at(c));
}

const method own_attention_method = {launch_own, prepare_own};
