/* A chain of element-wise nodes, run a chunk at a time. Its first input has the output's shape and
 * flows through the links, and each link of two operands takes the next of the other inputs. */
#include "cpu/elementwise/elementwise.h"

#include "cpu/registry.h"
#include "passes/rewrite.h"

enum { MOST_LINKS = 8, CHUNK_FLOATS = 4096 };

typedef struct {
    size_t count;
    struct {
        element_rule rule;
        bool other_comes_first;
    } links[MOST_LINKS];
} chain_params;

static linnet_status *infer_chain(op_call *c) {
    for (size_t i = 1; i < c->node->input_count; i++)
        TRY(op_expect_broadcast(c->in[i], c->in[0]));
    tensor_copy_shape(c->out[0], c->in[0]);
    return NULL;
}

static const op chain_op = {
    "Chain", 1, "T+>T", TYPE_BIT(LINNET_FLOAT32), infer_chain, .params_size = sizeof(chain_params)};

/* ---- Fusing ---- */

typedef struct {
    chain_params params;
    value *inputs[MOST_LINKS + 1];
    size_t input_count;
} draft;

static bool is_whole(const value *v, const node *n) {
    return v->t.rank != UNKNOWN_RANK && tensor_same_shape(&v->t, &n->outputs[0]->t);
}

/* `flowing` is the slot in which the node gets what the chain has made. */
static bool add_link(draft *d, const node *n, size_t flowing) {
    element_rule rule;
    if (d->params.count == MOST_LINKS || !element_rule_of(n, &rule) ||
        (flowing && rule.form != OF_TWO) || !is_whole(n->inputs[flowing], n))
        return false;
    if (rule.form == OF_TWO && n->inputs[!flowing]->t.rank == UNKNOWN_RANK)
        return false;
    if (!d->input_count)
        d->inputs[d->input_count++] = n->inputs[flowing];
    if (rule.form == OF_TWO)
        d->inputs[d->input_count++] = n->inputs[!flowing];
    d->params.links[d->params.count].rule = rule;
    d->params.links[d->params.count++].other_comes_first = flowing;
    return true;
}

static bool begin_draft(const node *first, draft *d) {
    *d = (draft){0};
    if (first->op != &chain_op)
        return first->input_count && first->inputs[0] &&
               (add_link(d, first, 0) || add_link(d, first, 1));
    d->params = *(const chain_params *)first->params;
    for (; d->input_count < first->input_count; d->input_count++)
        d->inputs[d->input_count] = first->inputs[d->input_count];
    return true;
}

static const char *summary_of(const node *n) {
    return n->summary ? n->summary : n->op_type;
}

static linnet_status *extend(graph *g, node *n) {
    /* A few numbers may be sizes, which only plain nodes compute while planning. */
    if (has_fixed_shape(&n->outputs[0]->t) && tensor_count(&n->outputs[0]->t) <= MAX_RANK)
        return NULL;
    for (size_t slot = 0; slot < min_size(n->input_count, 2); slot++) {
        const value *v = n->inputs[slot];
        draft d;
        if (!is_float32(v) || !v->producer || !value_has_one_use(v) ||
            !begin_draft(v->producer, &d) || !add_link(&d, n, slot))
            continue;
        node *chain;
        TRY(add_node(g, n, &chain_op, d.inputs, d.input_count, &chain));
        *(chain_params *)chain->params = d.params;
        NEED(chain->summary =
                 region_format(&g->memory, "%s+%s", summary_of(v->producer), summary_of(n)));
        return replace_with(g, n, chain);
    }
    return NULL;
}

linnet_status *fuse_chains(graph *g) {
    FOR_EACH_NODE (n, g)
        TRY(extend(g, n));
    return NULL;
}

/* ---- Running ---- */

static linnet_status *plan_chain(const op_call *c, step_needs *needs) {
    size_t count = tensor_count(c->out[0]);
    *(size_t *)c->plan =
        task_count(c->team, count, count * (((const chain_params *)c->params)->count + 1) / 2,
                   ELEMENTS_PER_TASK);
    /* Only the last link writes the output, and by then the others have read this chunk. */
    needs->overwrite = (1u << c->node->input_count) - 1;
    return NULL;
}

static void chain_part(const op_call *c, range part, size_t thread) {
    const chain_params *p = c->params;
    _Alignas(CACHE_LINE) float chunk[CHUNK_FLOATS];
    walk walks[MOST_LINKS];
    (void)thread;
    for (size_t i = 1; i < c->node->input_count; i++)
        walk_broadcast(&walks[i - 1], c->out[0], c->out[0]->rank, (const tensor *const *)c->in + i,
                       1, 0);
    for (size_t at = part.begin; at < part.end; at += CHUNK_FLOATS) {
        range piece = {at, min_size(at + CHUNK_FLOATS, part.end)};
        const float *x = floats_of(c->in[0]) + at;
        for (size_t i = 0, taken = 0; i < p->count; i++, x = chunk) {
            const element_rule *rule = &p->links[i].rule;
            float *y = i + 1 < p->count ? chunk : (float *)c->out[0]->data + at;
            if (rule->form != OF_TWO) {
                apply_to_one(isa_of(c), rule, y, x, piece.end - at);
                continue;
            }
            taken++;
            apply_to_two(isa_of(c), rule->kind, y, x,
                         (other_operand){&walks[taken - 1], c->in[taken]->data,
                                         p->links[i].other_comes_first},
                         piece);
        }
    }
}

static linnet_status *run_chain(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), *(const size_t *)c->plan, chain_part);
    return NULL;
}

static linnet_status *prepare_chain(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    static const kernel chain = {NULL, sizeof(size_t), plan_chain, run_chain};
    (void)n;
    *chosen = &chain;
    *state = &cc->target;
    return NULL;
}

const kernel_candidate chain_candidate = {NULL, prepare_chain};
