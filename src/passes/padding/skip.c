/* Runs each node on only the tokens that can reach an output, packed end to end. */
#include "passes/build.h"
#include "passes/padding/demand.h"

#include <string.h>

/* The forms that a value has been given. It has the form `own` itself. */
typedef struct {
    row_need own;
    tensor dense_shape;
    value *forms[ALL_ROWS + 1], *returned;
} value_forms;

typedef struct {
    graph *g;
    const demand *d;
    region *memory;
    value_forms **values; /* by id, for the values that the demand knows */
    node *rows;           /* LiveRows */
    dim tokens[ALL_ROWS]; /* in each row set */
} packer;

static bool is_packed(const node *n) {
    return n->mark < ALL_ROWS;
}

/* ---- Choosing ---- */

static bool is_worth_starting(const node *n) {
    attention_tokens a;
    return (n->op->flags & OP_LINEAR) || is_reshaping(n) || read_attention(n, &a) ||
           node_is(n, "DynamicQuantizeLinear");
}

/* Light nodes before the first that is worth it stay dense, so that fewer values are copied. Gives
 * the first packed node, if any attention is packed. */
static node *trim_region(graph *g) {
    node *first = NULL;
    bool attends = false;
    FOR_EACH_NODE (n, g) {
        bool stays = is_worth_starting(n);
        for (size_t i = 0; i < n->input_count; i++)
            stays |= n->inputs[i] && n->inputs[i]->producer && is_packed(n->inputs[i]->producer);
        n->mark = stays ? n->mark : ALL_ROWS;
        first = !first && is_packed(n) ? n : first;
        attends |= is_packed(n) && read_attention(n, &(attention_tokens){0});
    }
    return attends ? first : NULL;
}

/* Moves the nodes that the row sets depend on in front of `first`, in their order. */
static linnet_status *hoist_sources(const packer *p, node *first) {
    bool *is_needed = REGION_NEW(p->memory, bool, p->g->value_count);
    NEED(is_needed);
    for (size_t i = 0; i < p->d->rows.source_count; i++)
        if (p->d->sources[i])
            is_needed[p->d->sources[i]->id] = true;
    node *before = first;
    for (node *n = p->g->last, *previous; n != first; n = previous) {
        bool moves = false;
        previous = n->previous;
        for (size_t i = 0; i < n->output_count; i++)
            moves |= n->outputs[i] && is_needed[n->outputs[i]->id];
        for (size_t i = 0; moves && i < n->input_count; i++)
            if (n->inputs[i])
                is_needed[n->inputs[i]->id] = true;
        if (!moves)
            continue;
        graph_unlink(p->g, n);
        graph_insert(p->g, n, before);
        before = n;
    }
    return NULL;
}

/* ---- Building ---- */

static linnet_status *add_live_rows(packer *p, node *at, value *like, int axis) {
    value *inputs[1 + MOST_ROW_SOURCES] = {like}, *wanted;
    memcpy(inputs + 1, p->d->sources, sizeof p->d->sources);
    node *n = p->rows = graph_new_node(p->g, 1 + p->d->rows.source_count, LIVE_ROWS_OUTPUTS);
    NEED(n);
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, inputs[i]);
    for (size_t i = 0; i < LIVE_ROWS_OUTPUTS; i++) {
        NEED(wanted = graph_add_value(p->g, node_label(at)));
        wanted->t.type = i == VISIBLE_TOKENS ? LINNET_BOOL : LINNET_INT64;
        node_set_output(n, i, wanted);
    }
    live_rows_params params = p->d->rows;
    params.axis = axis;
    NEED(n->params = region_copy(&p->g->memory, &params, 1, sizeof params));
    n->op = &live_rows_op;
    n->op_type = live_rows_op.name;
    n->name = node_label(at);
    graph_insert(p->g, n, at);
    p->tokens[WANTED] = dim_symbol(&p->g->dims);
    p->tokens[LIVE] = dim_symbol(&p->g->dims);
    op_call c;
    TRY(call_in_graph(p->g, n, &c));
    return live_rows_op.infer(&c);
}

static value *row_set_for(const packer *p, row_need form) {
    return form == ALL_ROWS ? NULL : p->rows->outputs[form == WANTED ? WANTED_ROWS : LIVE_ROWS];
}

static void set_form(const packer *p, tensor *t, int axis, row_need form) {
    t->dims[0] = 1;
    t->dims[axis] = p->tokens[form];
}

/* Null when out of memory. */
static value_forms *forms_of(const packer *p, value *v) {
    value_forms **forms = &p->values[v->id];
    if (!*forms && (*forms = REGION_NEW(p->memory, value_forms, 1)))
        **forms = (value_forms){ALL_ROWS, v->t, .forms[ALL_ROWS] = v};
    return *forms;
}

static linnet_status *add_move(const packer *p, node *at, value *const *inputs, int axis,
                               const tensor *shape, value **result) {
    node *n;
    TRY(add_node(p->g, at, &move_rows_op, inputs, MOVED_SLOTS, &n));
    ((axis_params *)n->params)->axis = axis;
    n->summary = !inputs[MOVED_TO] ? "UnpackRows" : "PackRows";
    *result = n->outputs[0];
    (*result)->t = (tensor){inputs[MOVED_INPUT]->t.type};
    tensor_copy_shape(&(*result)->t, shape);
    return NULL;
}

/* An operand that broadcasts is packed anew for each axis and rank that it is read with. */
static linnet_status *pack_operand(const packer *p, node *at, value *x, int axis, row_need form,
                                   value **result) {
    static const int64_t leading[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    int missing = at->op->flags & OP_ELEMENTWISE ? at->outputs[0]->t.rank - x->t.rank : 0;
    if (missing)
        TRY(add_view(p->g, at, "Unsqueeze", x, leading, missing, &x));
    tensor shape = x->t;
    set_form(p, &shape, axis, form);
    return add_move(p, at, (value *[MOVED_SLOTS]){x, NULL, row_set_for(p, form)}, axis, &shape,
                    result);
}

static linnet_status *give_form(const packer *p, node *n, size_t slot, int axis, row_need form) {
    value *v = n->inputs[slot], *other;
    value_forms *f;
    NEED(f = forms_of(p, v));
    bool is_returned = n == p->g->results && f->own != ALL_ROWS;
    if (f->own == ALL_ROWS && form != ALL_ROWS &&
        (axis != p->d->values[v->id].axis ||
         ((n->op->flags & OP_ELEMENTWISE) && v->t.rank != n->outputs[0]->t.rank))) {
        TRY(pack_operand(p, n, v, axis, form, &other));
        node_set_input(n, slot, other);
        return NULL;
    }
    value **made = is_returned ? &f->returned : &f->forms[form];
    if (!*made) {
        tensor shape = f->dense_shape;
        if (form != ALL_ROWS)
            set_form(p, &shape, axis, form);
        value *inputs[] = {v, row_set_for(p, f->own), row_set_for(p, form),
                           is_returned ? p->rows->outputs[VISIBLE_TOKENS] : NULL};
        /* The results are outside the list of nodes. */
        TRY(add_move(p, is_returned ? v->producer : n, inputs, axis, &shape, made));
    }
    if (is_returned) {
        graph_unlink(p->g, (*made)->producer);
        graph_insert(p->g, (*made)->producer, NULL);
    }
    node_set_input(n, slot, *made);
    return NULL;
}

/* A view becomes a Reshape, since a Squeeze would take the packed form's one item. */
static linnet_status *retarget(const packer *p, node *n, int axis) {
    bool expands = node_is(n, "Expand");
    tensor shape = n->outputs[0]->t;
    value *target, *old = n->input_count > 1 ? n->inputs[1] : NULL;
    shape.dims[axis] = expands ? 1 : -1;
    TRY(graph_add_constant(p->g, &(tensor){LINNET_INT64, 1, .dims = {shape.rank}}, shape.dims,
                           &target));
    NEED(node_widen(p->g, n, 2, 1));
    node_set_input(n, 1, target);
    if (old)
        graph_prune(p->g, old);
    if (expands)
        return NULL;
    n->attribute_count = 0;
    n->op_type = "Reshape";
    n->domain = "";
    return op_bind(p->g, n, standard_op("Reshape"));
}

static linnet_status *wrap_attention(const packer *p, node *n, const attention_tokens *a) {
    packed_attention_params *params = REGION_NEW(&p->g->memory, packed_attention_params, 1);
    size_t count = n->input_count;
    value *keys = row_set_for(p, need_of_input(p->d, n, ATTENTION_KEY));
    NEED(params);
    *params =
        (packed_attention_params){*n, .queries_lie_with_keys = a->axes[ATTENTION_KEY] == NO_TOKENS};
    memcpy(params->axes, a->axes, sizeof a->axes);
    NEED(node_widen(p->g, n, count + 2, 1));
    node_set_input(n, count, row_set_for(p, (row_need)n->mark));
    node_set_input(n, count + 1, keys);
    for (size_t i = 1; i < n->output_count; i++)
        node_set_output(n, i, NULL);
    n->summary = "Attention";
    n->op = &packed_attention_op;
    n->op_type = packed_attention_op.name;
    n->domain = "";
    n->params = params;
    return NULL;
}

/* `axes` are those of the inputs, which were found while every shape was dense. */
static linnet_status *pack_node(const packer *p, node *n, int axis, const int *axes) {
    attention_tokens a;
    bool attends = read_attention(n, &a);
    for (size_t i = 0; i < n->input_count; i++)
        if (axes[i] >= 0)
            TRY(give_form(p, n, i, axes[i], need_of_input(p->d, n, i)));
    for (size_t i = 0; i < n->output_count; i++) {
        value *y = n->outputs[i];
        value_forms *f;
        if (!y || y->t.rank <= 0)
            continue;
        NEED(f = forms_of(p, y));
        *f = (value_forms){(row_need)n->mark, y->t};
        f->forms[f->own] = y;
        set_form(p, &y->t, axis, f->own);
    }
    return attends ? wrap_attention(p, n, &a) : is_reshaping(n) ? retarget(p, n, axis) : NULL;
}

static linnet_status *unpack_inputs(const packer *p, node *n, size_t known) {
    for (size_t i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && v->id < known && p->values[v->id] && p->values[v->id]->own != ALL_ROWS)
            TRY(give_form(p, n, i, p->d->values[v->id].axis, ALL_ROWS));
    }
    return NULL;
}

static linnet_status *pack_from(packer *p, node *first, size_t known) {
    int **axes = REGION_NEW(p->memory, int *, known);
    NEED(axes && (p->values = REGION_NEW(p->memory, value_forms *, known)));
    for (const node *n = first; n; n = n->next) {
        if (!is_packed(n))
            continue;
        int *own = axes[n->outputs[0]->id] = REGION_NEW(p->memory, int, n->input_count);
        NEED(own);
        for (size_t i = 0; i < n->input_count; i++)
            own[i] = token_axis_of_input(&p->d->batch, n, i, demanded_axis(p->d, n));
    }
    TRY(hoist_sources(p, first));
    TRY(add_live_rows(p, first, first->inputs[0], axes[first->outputs[0]->id][0]));
    for (node *n = first; n; n = n->next) {
        const int *own = axes[n->outputs[0]->id];
        TRY(own ? pack_node(p, n, demanded_axis(p->d, n), own) : unpack_inputs(p, n, known));
    }
    return unpack_inputs(p, p->g->results, known);
}

/* ---- Reporting ---- */

static const char *explain(graph *g, const demand *d, bool packs) {
    const node *n = d->obstacle;
    FOR_EACH_NODE (each, g)
        if (packs && each->mark == LIVE)
            return d->rows.wants_visible ? "skipped, and returned as zeros" : "skipped";
    if (!d->values)
        return "computed, since no attention has the same tokens as its queries and its keys";
    if (!d->has_masks)
        return "computed, since no attention has a mask that follows from the inputs alone";
    if (n == g->results)
        return "computed, since an output has a row for each token; cpu.skip_padding=always "
               "returns those of padding as zeros";
    if (node_is(n, "DynamicQuantizeLinear"))
        return "computed, since dynamic quantisation takes its range over every token; "
               "cpu.skip_padding=always leaves padding out";
    return n ? region_format(&g->memory, "computed, since node '%s' (%s) needs every token",
                             node_label(n), n->op_type)
             : "computed, since the tokens cannot be followed through the graph";
}

static linnet_status *skip(graph *g, demand *d, region *memory, const char **note) {
    size_t known = g->value_count;
    TRY(find_demand(d, memory));
    node *first = d->values ? trim_region(g) : NULL;
    if (first && token_axis_of_input(&d->batch, first, 0, demanded_axis(d, first)) <= 0)
        first = NULL;
    if (d->has_attention)
        NEED(*note = explain(g, d, first));
    return first ? pack_from(&(packer){g, d, memory}, first, known) : NULL;
}

linnet_status *skip_padding(graph *g, bool changes_results, const char **note) {
    region memory = {0};
    demand d = {{g, .may_quantize = changes_results}, changes_results};
    linnet_status *status = skip(g, &d, &memory, note);
    region_free(&memory);
    return status;
}
