/* Runs a search's subgraphs, and keeps their caches. The prompt runs once for each item, and its
 * results are then repeated for the beams. */
#include "ops/expect_shape.h"
#include "ops/generation/generation.h"

/* What the subgraphs give is numbered: the logits, the caches in the order of the decoder's inputs,
 * and the encoder's hidden states. Each has two of the call's `held`, and takes them in turn. */
enum { LOGITS, FIRST_CACHE };

typedef struct decoder_state {
    tensor *kept, *given;     /* before a subgraph's run, and from it */
    const attribute *running; /* that subgraph */
    tensor *feeds;
    int32_t *prompt_mask;   /* for each token of input 0 */
    int32_t *next_position; /* for each item */
} decoder_state;

static size_t states_index(const decoder_layout *l) {
    return FIRST_CACHE + l->own_caches + l->cross_caches;
}

static size_t index_of_result(const generation *g, const attribute *a, size_t result) {
    const decoder_layout *l = &g->p->layout;
    if (a != g->p->encoder)
        return result;
    if (!l->encoder_gives_logits)
        return FIRST_CACHE + l->own_caches + result;
    return result == 1 ? states_index(l) : result - (result > 1);
}

/* Gives `t` the one of two buffers that the tensor it will replace is not in. */
static linnet_status *place_beside(const generation *g, size_t index, tensor *t) {
    buffer **held = g->c->held + g->c->node->output_count + 2 * index;
    held += *held && (*held)->data == g->decoder->kept[index].data;
    TRY(tensor_check_size(t));
    TRY(op_reserve(held, 0, tensor_bytes(t)));
    t->data = (*held)->data;
    return NULL;
}

static linnet_status *place_result(void *context, size_t result, tensor *t) {
    const generation *g = context;
    size_t index = index_of_result(g, g->decoder->running, result);
    TRY(place_beside(g, index, t));
    g->decoder->given[index] = *t;
    return NULL;
}

/* The decoder was compiled for the sizes that its inputs declare. */
static linnet_status *check_result(const generation *g, const attribute *a, size_t result,
                                   size_t rows) {
    const decoder_layout *l = &g->p->layout;
    size_t index = index_of_result(g, a, result);
    const tensor *t = &g->decoder->given[index];
    tensor shape = index == LOGITS || index == states_index(l)
                       ? SHAPE((dim)rows, -1, -1)
                       : cache_shape(g->p, g->p->decoder, index - FIRST_CACHE, (dim)rows, -1);
    bool fits = t->rank == shape.rank && (index != LOGITS || t->dims[1]);
    for (int axis = 0; fits && axis < t->rank; axis++)
        fits = shape.dims[axis] < 0 || shape.dims[axis] == t->dims[axis];
    return fits ? NULL
                : INVALID("output %zu of '%s' has shape %s, but must have shape %s", result,
                          a->name, shape_text(t).text, shape_text(&shape).text);
}

static linnet_status *run_subgraph(generation *g, const attribute *a, const tensor *feeds,
                                   size_t rows) {
    decoder_state *d = g->decoder;
    d->running = a;
    TRY(run_body(g->c, a, feeds, place_result, g));
    for (size_t i = 0; i < a->body->results->input_count; i++) {
        size_t index = index_of_result(g, a, i);
        TRY(check_result(g, a, i, rows));
        d->kept[index] = d->given[index];
    }
    g->logits = d->kept[LOGITS];
    return NULL;
}

/* ---- The decoder's integers ---- */

static int32_t *shape_integers(tensor *feed, tensor shape) {
    tensor_copy_shape(feed, &shape);
    return feed->data;
}

static void feed_tokens(const generation *g, tensor *feed, size_t rows, size_t count) {
    int32_t *y = shape_integers(feed, SHAPE((dim)rows, (dim)count));
    for (size_t row = 0; row < rows; row++)
        memcpy(y + row * count, tokens_of(g, row * (g->rows / rows)) + g->length - count,
               count * sizeof *y);
}

/* Repeats `width` numbers of each item for its rows, and follows them with ones up to `length`. */
static void feed_by_item(const generation *g, tensor *feed, size_t rows, const void *items,
                         size_t width, size_t length) {
    int32_t *y = shape_integers(feed, SHAPE((dim)rows, (dim)length));
    for (size_t row = 0; row < rows; row++, y += length) {
        memcpy(y, (const char *)items + row / (rows / g->batch) * width * sizeof *y,
               width * sizeof *y);
        for (size_t i = width; i < length; i++)
            y[i] = 1;
    }
}

/* Padding has position 0, and does not count. */
static void feed_positions(const generation *g, tensor *feed, size_t rows) {
    int32_t *next = g->decoder->next_position;
    if (g->length > g->prompt_length) {
        feed_by_item(g, feed, rows, next, 1, 1);
        for (size_t item = 0; item < g->batch; item++)
            next[item]++;
        return;
    }
    int32_t *y = shape_integers(feed, SHAPE((dim)g->batch, (dim)g->length));
    for (size_t item = 0; item < g->batch; item++)
        for (size_t i = 0; i < g->length; i++)
            *y++ = tokens_of(g, item * g->beams)[i] == g->p->pad_token_id ? 0 : next[item]++;
}

/* Beams are copied when they change, so each one's past is its own. */
static void feed_extras(const generation *g, tensor *feeds, size_t rows, size_t past) {
    size_t beams = rows / g->batch;
    *shape_integers(&feeds[0], SHAPE(1)) = (int32_t)past;
    if (g->p->layout.extras == 1)
        return;
    *shape_integers(&feeds[1], SHAPE(1)) = (int32_t)beams;
    int32_t *y = shape_integers(&feeds[2], SHAPE((dim)g->batch, (dim)beams, (dim)g->max_length));
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < g->max_length; i++)
            *y++ = (int32_t)(row % beams);
}

static linnet_status *decode(generation *g, const attribute *a, size_t rows) {
    const decoder_layout *l = &g->p->layout;
    decoder_state *d = g->decoder;
    size_t past = g->length > g->prompt_length ? g->length - 1 : 0,
           source = (size_t)g->c->in[0]->dims[1], caches = l->own_caches + l->cross_caches;
    feed_tokens(g, &d->feeds[0], rows, l->takes_sequence ? g->length : g->length - past);
    if (g->p->model_type == MODEL_GPT)
        feed_positions(g, &d->feeds[1], rows);
    else if (l->integers > 2)
        feed_by_item(g, &d->feeds[1], rows, g->c->in[0]->data, source, source);
    if (l->integers > 1)
        feed_by_item(g, &d->feeds[l->integers - 1], rows, d->prompt_mask, source,
                     g->p->model_type == MODEL_GPT ? g->length : source);
    if (l->first_cache > l->integers)
        d->feeds[l->integers] = d->kept[states_index(l)];
    memcpy(&d->feeds[l->first_cache], &d->kept[FIRST_CACHE], caches * sizeof(tensor));
    if (l->extras)
        feed_extras(g, &d->feeds[l->first_cache + caches], rows, past);
    return run_subgraph(g, a, d->feeds, rows);
}

linnet_status *run_decoder(generation *g) {
    return decode(g, g->p->decoder, g->rows);
}

/* ---- The caches ---- */

static int row_axis(const tensor *cache) {
    return cache->rank == 5;
}

/* Repeats each item's part `beams` times. A `room` above 0 is the new length of a cache. */
static linnet_status *spread(generation *g, size_t index, size_t beams, size_t room) {
    tensor *x = &g->decoder->kept[index], y = *x;
    int rows = row_axis(x), inner = room ? x->rank - 2 : rows + 1;
    if (room && x->dims[inner] > (dim)room)
        return INVALID("a cache of shape %s is longer than max_length", shape_text(x).text);
    y.dims[rows] *= (dim)beams;
    y.dims[inner] = room ? (dim)room : y.dims[inner];
    if (tensor_same_shape(x, &y))
        return NULL;
    TRY(place_beside(g, index, &y));
    size_t heads = tensor_span(x, rows + 1, inner), planes = tensor_span(&y, 0, inner),
           given = type_bytes(x->type, tensor_span(x, inner, x->rank)),
           wanted = type_bytes(y.type, tensor_span(&y, inner, y.rank));
    for (size_t plane = 0; wanted && plane < planes && !stop_due(); plane++) {
        char *to = (char *)y.data + plane * wanted;
        size_t from = plane / heads / beams * heads + plane % heads;
        copy_until_stop(to, (const char *)x->data + from * given, given);
        clear_until_stop(to + given, wanted - given);
    }
    *x = y;
    return check_stop();
}

static linnet_status *spread_to_beams(generation *g) {
    const decoder_layout *l = &g->p->layout;
    for (size_t i = 0; i < l->own_caches; i++)
        TRY(spread(g, FIRST_CACHE + i, g->beams, l->extras ? g->max_length : 0));
    for (size_t i = 0; !g->p->shares_cross_caches && i < l->cross_caches; i++)
        TRY(spread(g, FIRST_CACHE + l->own_caches + i, g->beams, 0));
    return l->first_cache > l->integers ? spread(g, states_index(l), g->beams, 0) : NULL;
}

void copy_beam(const generation *g, size_t to, size_t from) {
    memcpy(tokens_of(g, to), tokens_of(g, from), g->length * sizeof *g->tokens);
    for (size_t i = 0; g->beams > 1 && i < g->p->layout.own_caches; i++) {
        const tensor *t = &g->decoder->kept[FIRST_CACHE + i];
        size_t bytes = type_bytes(t->type, tensor_span(t, row_axis(t) + 1, t->rank));
        for (size_t half = 0; half < tensor_span(t, 0, row_axis(t)); half++)
            copy_block(t, half * g->rows + to, t, half * g->rows + from, bytes);
    }
}

/* ---- The prompt ---- */

static linnet_status *decode_prompt(generation *g, const attribute *a) {
    const decoder_layout *l = &g->p->layout;
    for (size_t i = 0; i < l->own_caches; i++) {
        tensor t = cache_shape(g->p, a, i, (dim)g->batch, l->extras ? (dim)g->max_length : 0);
        TRY(place_beside(g, FIRST_CACHE + i, &t));
        clear_until_stop(t.data, tensor_bytes(&t));
        g->decoder->kept[FIRST_CACHE + i] = t;
    }
    return decode(g, a, g->batch);
}

static linnet_status *encode(generation *g) {
    tensor feeds[] = {*g->c->in[0], *g->c->in[0], g->decoder->feeds[0]};
    feeds[1].data = g->decoder->prompt_mask;
    feed_tokens(g, &feeds[2], g->batch, g->length);
    if (g->p->model_type == MODEL_WHISPER)
        feeds[1] = feeds[2];
    return run_subgraph(g, g->p->encoder, feeds, g->batch);
}

/* Without a mask, GPT hides all padding, and T5 the padding before the first token. */
static linnet_status *mask_prompt(const generation *g) {
    const tensor *ids = g->c->in[0];
    size_t length = (size_t)ids->dims[1];
    int32_t *mask = REGION_NEW(&g->c->run->temporary, int32_t, tensor_count(ids));
    NEED(g->decoder->prompt_mask = mask);
    TRY(require_shape(g->attention_mask, "attention_mask", *ids));
    for (size_t i = 0; i < tensor_count(ids) && !stop_due_at(i, 1); i++)
        mask[i] = g->attention_mask
                      ? (int32_t)index_at(g->attention_mask, i)
                      : index_at(ids, i) != g->p->pad_token_id ||
                            (g->p->model_type == MODEL_T5 && i % length && mask[i - 1]);
    return NULL;
}

static linnet_status *read_prompt(generation *g) {
    const generation_params *p = g->p;
    const tensor *ids = p->model_type == MODEL_GPT       ? g->c->in[0]
                        : p->model_type == MODEL_WHISPER ? g->decoder_input_ids
                                                         : NULL;
    if (ids) {
        TRY(op_expect_rank(ids, 2, 2));
        TRY(require_shape(ids, "decoder_input_ids", SHAPE((dim)g->batch, ids->dims[1])));
        TRY(expect_at_least(ids->dims[1], 1, "the length of the prompt"));
    } else if (p->decoder_start_token_id < 0) {
        return INVALID("it needs decoder_input_ids or decoder_start_token_id");
    }
    g->length = g->prompt_length = ids ? (size_t)ids->dims[1] : 1;
    if (g->max_length <= g->length)
        return INVALID("max_length is %zu, but must be above the prompt's length of %zu",
                       g->max_length, g->length);
    NEED(g->tokens =
             REGION_NEW(&g->c->run->temporary, int32_t, size_product(g->rows, g->max_length)));
    for (size_t row = 0; row < g->rows; row++)
        for (size_t i = 0; i < g->length; i++)
            tokens_of(g, row)[i] = (int32_t)(ids ? index_at(ids, row / g->beams * g->length + i)
                                                 : p->decoder_start_token_id);
    return p->model_type == MODEL_WHISPER ? NULL : mask_prompt(g);
}

static linnet_status *create_state(generation *g) {
    const decoder_layout *l = &g->p->layout;
    region *memory = &g->c->run->temporary;
    size_t inputs = graph_own_inputs(g->p->decoder->body);
    decoder_state *d = g->decoder = REGION_NEW(memory, decoder_state, 1);
    NEED(d);
    NEED(d->kept = REGION_NEW(memory, tensor, states_index(l) + 1));
    NEED(d->given = REGION_NEW(memory, tensor, states_index(l) + 1));
    NEED(d->feeds = REGION_NEW(memory, tensor, inputs));
    NEED(d->next_position = REGION_NEW(memory, int32_t, g->batch));
    size_t room = size_product(g->rows, max_size(g->max_length, (size_t)g->c->in[0]->dims[1]));
    for (size_t i = 0; i < inputs; i++) {
        d->feeds[i].type = LINNET_INT32;
        if (i < l->integers || i + l->extras >= inputs)
            NEED(d->feeds[i].data = REGION_NEW(memory, int32_t, room));
    }
    return NULL;
}

linnet_status *start_decoder(generation *g) {
    const generation_params *p = g->p;
    TRY(create_state(g));
    TRY(read_prompt(g));
    if (p->encoder)
        TRY(encode(g));
    if (!p->layout.encoder_gives_logits)
        TRY(decode_prompt(g, p->init_decoder ? p->init_decoder : p->decoder));
    return spread_to_beams(g);
}
