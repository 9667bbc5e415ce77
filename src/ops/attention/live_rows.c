/* LiveRows: finds from the masks which tokens of each item can reach an output. */
#include "ops/attention/packed_rows.h"
#include "ops/common.h"

/* One item of the batch. */
typedef struct {
    size_t index, items, tokens;
    uint8_t *flags; /* for each token */
} batch_item;

static range hull(range a, range b) {
    if (a.begin >= a.end || b.begin >= b.end)
        return a.begin < a.end ? a : b.begin < b.end ? b : (range){0};
    return (range){min_size(a.begin, b.begin), max_size(a.end, b.end)};
}

static range flagged_tokens(const batch_item *it) {
    range r = {0, it->tokens};
    while (r.end && !it->flags[r.end - 1])
        r.end--;
    while (r.begin < r.end && !it->flags[r.begin])
        r.begin++;
    return r;
}

static size_t counted_from_front(int64_t place, size_t tokens) {
    return (size_t)clamp_int(place < 0 ? place + (int64_t)tokens : place, 0, (int64_t)tokens);
}

static range weighted_tokens(const row_source *s, const tensor *weights, const batch_item *it) {
    int axis = s->axis - (s->rank - weights->rank);
    bool has_items = weights->rank == s->rank && weights->dims[0] != 1;
    if (axis < 0 || weights->dims[axis] != (dim)it->tokens ||
        (has_items && weights->dims[0] != (dim)it->items))
        return (range){0, it->tokens};
    size_t count = tensor_count(weights) / (has_items ? it->items : 1),
           inner = tensor_span(weights, axis + 1, weights->rank),
           first = has_items ? it->index * count : 0;
    range found = {0};
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        size_t places[CHUNK],
            n = find_truths(places, weights, first + at, min_size(CHUNK, count - at));
        for (size_t i = 0; i < n; i++) {
            size_t token = (places[i] - first) / inner % it->tokens;
            found = hull(found, (range){token, token + 1});
        }
    }
    return found;
}

/* An index that is out of range is left for its Gather to refuse. */
static range indexed_tokens(const tensor *indices, bool are_pairs, const batch_item *it) {
    int64_t items = (int64_t)it->items, tokens = (int64_t)it->tokens;
    range found = {0};
    for (size_t i = 0, count = tensor_count(indices); i < count && !stop_due_at(i, 8);
         i += 1 + are_pairs) {
        int64_t first = index_at(indices, i), token = index_at(indices, i + are_pairs);
        token += token < 0 ? (are_pairs ? tokens : items * tokens) : 0;
        int64_t item = are_pairs ? first + (first < 0 ? items : 0) : token / tokens;
        token = are_pairs ? token : token % tokens;
        if (item == (int64_t)it->index && token >= 0 && token < tokens)
            found = hull(found, (range){(size_t)token, (size_t)token + 1});
    }
    return found;
}

/* ---- Masks ---- */

/* One item's rows of a mask. */
typedef struct {
    head_view view;
    size_t heads, queries; /* 1 where it broadcasts */
    range keys;            /* if the view has no tensor: what every query sees */
} mask_rows;

static mask_rows padding_rows(const tensor *t, const batch_item *it) {
    mask_rows m = {.heads = 1, .queries = 1, .keys = {0, it->tokens}};
    dim items = (dim)it->items, tokens = (dim)it->tokens;
    if (t->rank == 1 && t->dims[0] >= items) {
        m.keys = keys_between_padding(&(attention_layer){.batch = items, .padding = t}, it->index);
        m.keys.end = min_size(m.keys.end, it->tokens);
        m.keys.begin = min_size(m.keys.begin, m.keys.end);
    } else if (t->rank > 1 && t->rank < 4 && t->dims[0] == items && t->dims[1] == tokens &&
               t->dims[t->rank - 1] == tokens) {
        m.queries = t->rank == 3 ? it->tokens : 1;
        m.view = (head_view){t, it->index * m.queries * it->tokens, {[AXIS_POSITION] = it->tokens}};
    }
    return m;
}

/* A mask of any unusual shape hides nothing here. Its attention step judges it. */
static mask_rows rows_of_mask(const row_source *s, const tensor *t, const batch_item *it) {
    if (s->kind == PADDING_MASK)
        return padding_rows(t, it);
    dim sizes[ATTENTION_AXES] = {1, 1, 1, 1};
    for (int back = 1; back <= min_int(t->rank, ATTENTION_AXES); back++)
        sizes[ATTENTION_AXES - back] = t->dims[t->rank - back];
    if (t->rank > ATTENTION_AXES || sizes[AXIS_WIDTH] != (dim)it->tokens ||
        (sizes[AXIS_BATCH] != 1 && sizes[AXIS_BATCH] != (dim)it->items) ||
        (sizes[AXIS_POSITION] != 1 && sizes[AXIS_POSITION] != (dim)it->tokens))
        return (mask_rows){.heads = 1, .queries = 1, .keys = {0, it->tokens}};
    mask_rows m = {view_in_order(t), (size_t)sizes[AXIS_HEAD], (size_t)sizes[AXIS_POSITION]};
    m.view.first = view_row(&m.view, it->index, 0, 0);
    return m;
}

/* For a float, whether it is above `limit` or NaN. */
static bool shows(const tensor *mask, size_t at, float limit) {
    if (mask->type == LINNET_BOOL)
        return ((const uint8_t *)mask->data)[at];
    return mask->type == LINNET_INT32 ? index_at(mask, at) > 0 : !(float_at(mask, at) <= limit);
}

static void flag_visible(const mask_rows *m, const batch_item *it) {
    const tensor *t = m->view.t;
    if (!t) {
        memset(it->flags + m->keys.begin, 1, m->keys.end - m->keys.begin);
        return;
    }
    size_t size = linnet_type_size(t->type), bytes = it->tokens * size;
    for (size_t row = 0; row < m->heads * m->queries && !stop_due_at(row, it->tokens); row++) {
        size_t first = m->view.first + row * it->tokens;
        const char *elements = (const char *)t->data + first * size;
        /* Most masks repeat one row. */
        if (row && memcmp(elements, elements - bytes, bytes) == 0)
            continue;
        for (size_t key = 0; key < it->tokens; key++)
            it->flags[key] |= shows(t, first + key, HIDDEN_SCORE);
    }
}

/* A query that has no key clearly in sight gives weight to the hidden ones. */
static bool each_sees_a_key(const row_source *s, const mask_rows *m, range live) {
    if (!m->view.t)
        return m->keys.begin < (s->is_causal ? min_size(m->keys.end, live.begin + 1) : m->keys.end);
    size_t last_query = m->queries == 1 ? live.begin + 1 : live.end;
    for (size_t head = 0, key = live.begin; head < m->heads && !stop_due(); head++)
        for (size_t query = live.begin; query < last_query; query++) {
            size_t first = view_row(&m->view, 0, head, m->queries == 1 ? 0 : query),
                   end = s->is_causal ? query + 1 : live.end;
            if (key >= end || !shows(m->view.t, first + key, LOW_SCORE))
                for (key = live.begin; key < end && !shows(m->view.t, first + key, LOW_SCORE);)
                    key++;
            if (key == end)
                return false;
        }
    return true;
}

/* ---- The operator ---- */

static void find_rows(const op_call *c, const batch_item *it, range *sets) {
    const live_rows_params *p = c->params;
    range wanted = {0};
    memset(it->flags, 0, it->tokens);
    for (size_t i = 0; i < p->source_count; i++) {
        const row_source *s = &p->sources[i];
        if (s->kind == PICKED_TOKENS) {
            wanted = hull(wanted, (range){counted_from_front(s->begin, it->tokens),
                                          counted_from_front(s->end, it->tokens)});
        } else if (s->kind < WEIGHTS) {
            wanted = hull(wanted, indexed_tokens(c->in[1 + i], s->kind == PICKED_PAIRS, it));
        } else if (s->kind == WEIGHTS) {
            wanted = hull(wanted, weighted_tokens(s, c->in[1 + i], it));
        } else {
            mask_rows m = rows_of_mask(s, c->in[1 + i], it);
            flag_visible(&m, it);
        }
    }
    range live = hull(wanted, flagged_tokens(it));
    sets[WANTED_ROWS] = p->wants_visible ? live : wanted;
    for (size_t i = 0; live.begin < live.end && i < p->source_count; i++) {
        const row_source *s = &p->sources[i];
        if (s->kind < SCORE_MASK)
            continue;
        mask_rows m = rows_of_mask(s, c->in[1 + i], it);
        live = each_sees_a_key(s, &m, live) ? live : (range){0, it->tokens};
    }
    sets[LIVE_ROWS] = live;
}

static linnet_status *run_live_rows(const op_call *c) {
    const tensor *visible = c->out[VISIBLE_TOKENS];
    batch_item it = {0, (size_t)visible->dims[0], (size_t)visible->dims[1]};
    for (size_t set = WANTED_ROWS; set <= LIVE_ROWS; set++) {
        item_rows *rows = c->out[set]->data;
        rows[0].offset = 0;
        rows[it.items] = (item_rows){0, (int64_t)it.tokens};
    }
    for (; it.index < it.items; it.index++) {
        range sets[LIVE_ROWS + 1] = {{0}};
        it.flags = (uint8_t *)visible->data + it.index * it.tokens;
        if (it.tokens)
            find_rows(c, &it, sets);
        for (size_t set = WANTED_ROWS; set <= LIVE_ROWS; set++) {
            item_rows *own = (item_rows *)c->out[set]->data + it.index;
            own->begin = (int64_t)sets[set].begin;
            own->length = (int64_t)(sets[set].end - sets[set].begin);
            own[1].offset = own->offset + own->length;
        }
    }
    return NULL;
}

static linnet_status *infer_live_rows(op_call *c) {
    const tensor *x = c->in[0];
    dim items = x->dims[0], tokens = x->dims[((const live_rows_params *)c->params)->axis];
    for (size_t set = WANTED_ROWS; set <= LIVE_ROWS; set++)
        set_shape(c->out[set], 2,
                  (dim[]){dim_add(c->dims, items, 1), sizeof(item_rows) / sizeof(int64_t)});
    set_shape(c->out[VISIBLE_TOKENS], 2, (dim[]){items, tokens});
    return NULL;
}

const op live_rows_op = {"LiveRows",
                         1,
                         "*?*+>iib",
                         TYPES_TENSOR,
                         infer_live_rows,
                         run_live_rows,
                         .params_size = sizeof(live_rows_params)};
