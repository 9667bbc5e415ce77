/* A chain of element-wise nodes, run a chunk at a time. Each link has a main operand of the
 * output's shape, which is the result of the link before if there is one. Its other operand
 * broadcasts. The first link may widen 16-bit floats, and the last may round to them. */
#include "cpu/elementwise/elementwise.h"

#include "cpu/registry.h"
#include "passes/elementwise/fuse_chains.h"
#include "passes/infer.h"

#include <string.h>

enum { MOST_CPU_LINKS = 8, CHUNK_FLOATS = 4096 };

typedef struct {
    element_rule rule;
    int main; /* the first operand that has the output's shape */
    enum { COMPUTES, WIDENS, NARROWS } role;
} instruction;

_Static_assert(sizeof(instruction) <= INSTRUCTION_BYTES, "it fits in a link");

static instruction instruction_at(const chain_params *p, int index) {
    instruction found;
    memcpy(&found, p->links[index].instruction, sizeof found);
    if (index)
        found.main = p->links[index].from[0] != PREVIOUS_LINK;
    return found;
}

/* ---- Fusing ---- */

static bool is_cast(const node *n, type_set from, type_set to) {
    return IS_BUILT(Cast_tuned) && node_is(n, "Cast") && type_in(n->inputs[0]->t.type, from) &&
           type_in(n->outputs[0]->t.type, to);
}

static bool translate(const node *n, chain_params *p) {
    const type_set wide = TYPE_BIT(LINNET_FLOAT32);
    instruction own = {.role = is_cast(n, TYPES_HALF, wide)   ? WIDENS
                               : is_cast(n, wide, TYPES_HALF) ? NARROWS
                                                              : COMPUTES};
    if (!own.role && (!n->input_count || !n->inputs[0] || !element_rule_of(n, &own.rule)))
        return false;
    bool has_two = own.rule.form == OF_TWO;
    const tensor *y = &n->outputs[0]->t;
    own.main = has_two && !tensor_same_shape(&n->inputs[0]->t, y);
    p->link_count = 1;
    p->links[0] = (fused_link){{0, has_two ? 1 : PREVIOUS_LINK, PREVIOUS_LINK}};
    memcpy(p->links[0].instruction, &own, sizeof own);
    /* A few numbers may be sizes, which only plain nodes compute while planning. */
    return tensor_same_shape(&n->inputs[own.main]->t, y) &&
           !(has_fixed_shape(y) && tensor_count(y) <= MAX_RANK);
}

static bool accepts(const chain_params *joined, const value *between) {
    const int8_t *from = joined->links[joined->link_count - 1].from;
    bool has_two = instruction_at(joined, joined->link_count - 1).rule.form == OF_TWO;
    int reads = (from[0] == PREVIOUS_LINK) + (has_two && from[1] == PREVIOUS_LINK);
    return joined->link_count <= MOST_CPU_LINKS && between->t.type == LINNET_FLOAT32 && reads == 1;
}

linnet_status *fuse_chains(graph *g) {
    return fuse_elementwise_chains(g, &(chain_rules){translate, accepts, MOST_CPU_LINKS + 1});
}

/* ---- Running ---- */

typedef struct {
    size_t tasks;
    int spans[MOST_CPU_LINKS]; /* how many links run as one, from each on */
} chain_plan;

/* The walks would take kilobytes in each plan, so a run makes them again. */
typedef struct {
    instruction links[MOST_CPU_LINKS];
    walk walks[MOST_CPU_LINKS];
    other_operand others[MOST_CPU_LINKS];
} open_chain;

static void open_links(const op_call *c, open_chain *o) {
    const chain_params *p = c->params;
    memset(o->links, 0, sizeof o->links);
    for (int i = 0; i < p->link_count; i++) {
        o->links[i] = instruction_at(p, i);
        if (o->links[i].rule.form != OF_TWO)
            continue;
        const tensor *other = c->in[p->links[i].from[!o->links[i].main]];
        walk_broadcast(&o->walks[i], c->out[0], c->out[0]->rank, &other, 1, 0);
        o->others[i] = (other_operand){&o->walks[i], other->data, o->links[i].main};
    }
}

static const tensor *main_input(const op_call *c) {
    const chain_params *p = c->params;
    return c->in[p->links[0].from[instruction_at(p, 0).main]];
}

static bool takes_number_for_row(const instruction *link, binary_kind kind, const walk *w,
                                 size_t row) {
    return link->rule.form == OF_TWO && link->rule.kind == kind && w->rank > 1 &&
           !walk_step(w, 0) && walk_row(w) == row && w->axes[w->rank - 2].stride[0] == 1;
}

/* How many of these links scale and shift whole rows by numbers of their own: two for a batch
 * norm, three for a group norm, or else one. */
static int affine_links(const instruction *links, const walk *walks, int count) {
    static const binary_kind kinds[] = {BINARY_SUBTRACT, BINARY_MULTIPLY, BINARY_ADD};
    int wanted = links->rule.kind == BINARY_SUBTRACT && !links->main ? 3 : 2;
    for (int i = 0; i < wanted; i++)
        if (wanted > count || links->rule.form != OF_TWO ||
            !takes_number_for_row(&links[i], kinds[3 - wanted + i], &walks[i], walk_row(walks)))
            return 1;
    return wanted;
}

static linnet_status *plan_chain(const op_call *c, step_needs *needs) {
    chain_plan *p = c->plan;
    size_t count = tensor_count(c->out[0]);
    int links = ((const chain_params *)c->params)->link_count;
    p->tasks = task_count(c->team, count, count * (size_t)(links + 1) / 2, ELEMENTS_PER_TASK);
    /* Only the last link writes the output, and by then the others have read this chunk. */
    for (size_t i = 0; i < c->node->input_count; i++)
        needs->overwrite |= (unsigned)(c->in[i]->type == c->out[0]->type) << i;
    open_chain o;
    open_links(c, &o);
    for (int i = 0; i < links; i++)
        p->spans[i] = affine_links(o.links + i, o.walks + i, links - i);
    return op_expect_broadcast(c->out[0], main_input(c));
}

static void scale_rows(instruction_set isa, float *y, const float *x, const other_operand *others,
                       int count, range part) {
    walk_cursor at[3] = {0};
    for (int i = 0; i < count; i++)
        walk_seek(others[i].walk, part, &at[i]);
    for (size_t done = 0, rows; done < part.end - part.begin; done += rows * at->count) {
        const float *numbers[3] = {NULL};
        rows = SIZE_MAX;
        for (int i = 0; i < count; i++) {
            if (!walk_next(others[i].walk, &at[i], SIZE_MAX))
                return;
            rows = min_size(rows, walk_rows_ahead(others[i].walk, &at[i]));
            numbers[3 - count + i] = others[i].data + at[i].offset[0];
        }
        affine_config_for(isa)->scale_rows(y + done, x + done, numbers[0], numbers[1], numbers[2],
                                           rows, at->count);
        for (int i = 0; i < count; i++)
            walk_take_rows(others[i].walk, &at[i], rows);
    }
}

static void chain_part(const op_call *c, range part, size_t thread) {
    const chain_params *p = c->params;
    const tensor *first = main_input(c), *result = c->out[0];
    const half_config *halves = IF_BUILT(Cast_tuned, half_config_for(isa_of(c)));
    _Alignas(CACHE_LINE) float chunk[CHUNK_FLOATS];
    const int *spans = ((const chain_plan *)c->plan)->spans;
    open_chain o;
    open_links(c, &o);
    const instruction *links = o.links;
    (void)thread;
    for (size_t at = part.begin; at < part.end; at += CHUNK_FLOATS) {
        range piece = {at, min_size(at + CHUNK_FLOATS, part.end)};
        const float *x = links[0].role == WIDENS ? NULL : floats_of(first) + at;
        for (int i = 0; i < p->link_count; i += spans[i], x = chunk) {
            const element_rule *rule = &links[i].rule;
            float *y =
                i + spans[i] < p->link_count || links[i].role ? chunk : (float *)result->data + at;
            if (halves && links[i].role == WIDENS)
                halves->widen(first->type, y, (const uint16_t *)first->data + at, piece.end - at);
            else if (halves && links[i].role == NARROWS)
                halves->narrow(result->type, (uint16_t *)result->data + at, x, piece.end - at);
            else if (spans[i] > 1)
                scale_rows(isa_of(c), y, x, &o.others[i], spans[i], piece);
            else if (rule->form == OF_TWO)
                apply_to_two(isa_of(c), rule->kind, y, x, o.others[i], piece);
            else
                apply_to_one(isa_of(c), rule, y, x, piece.end - at);
        }
    }
}

static linnet_status *run_chain(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), ((const chain_plan *)c->plan)->tasks, chain_part);
    return NULL;
}

const kernel_candidate chain_candidate = {
    "chain", "", NULL, .kernel = &(const kernel){NULL, sizeof(chain_plan), plan_chain, run_chain}};
