/* What the subgraphs of a search take and give. Their inputs are told apart by type and position,
 * so their names do not matter. */
#include "ops/expect_shape.h"
#include "ops/generation/generation.h"

enum { GPT_INTEGERS = 3, FIRST_CACHE_RESULT = 2, ALL_EXTRAS = 3, ANY_SIZE = -1 };

static size_t result_count(const attribute *a) {
    return a->body->results->input_count;
}

/* The end of the inputs of this type that start at `first`. */
static size_t end_of_type(const attribute *a, size_t first, linnet_type type) {
    while (first < graph_own_inputs(a->body) && a->body->inputs[first]->t.type == type)
        first++;
    return first;
}

static dim declared_size(const attribute *a, size_t input, int rank, int axis) {
    const tensor *t = a->body->inputs[input]->declared;
    return t && t->rank == rank && t->dims[axis] > 0 ? t->dims[axis] : ANY_SIZE;
}

tensor cache_shape(const generation_params *p, const attribute *a, size_t cache, dim rows,
                   dim length) {
    size_t input = p->layout.first_cache + cache;
    int rank = p->model_type == MODEL_GPT ? 5 : 4;
    dim heads = declared_size(a, input, rank, rank - 3),
        width = declared_size(a, input, rank, rank - 1);
    tensor t = rank == 5 ? SHAPE(2, rows, heads, length, width) : SHAPE(rows, heads, length, width);
    t.type = p->layout.type;
    return t;
}

static linnet_status *read_layout(const attribute *a, int64_t model_type, decoder_layout *l) {
    static const char *const integers[] = {"input_ids, position_ids and attention_mask",
                                           "input_ids and encoder_attention_mask", "input_ids"};
    size_t count = graph_own_inputs(a->body);
    l->integers = end_of_type(a, 0, LINNET_INT32);
    size_t fewest = GPT_INTEGERS - (size_t)model_type;
    /* T5's may have encoder_input_ids as well. */
    if (l->integers < fewest || l->integers > fewest + (model_type == MODEL_T5))
        return BAD_MODEL("'%s' starts with %zu inputs of int32, and %s were expected", a->name,
                         l->integers, integers[model_type]);
    l->type = l->integers < count ? a->body->inputs[l->integers]->t.type : LINNET_UNDEFINED;
    if (l->type != LINNET_FLOAT32 && l->type != LINNET_FLOAT16)
        return BAD_MODEL("input %zu of '%s' must be a cache of float32 or float16", l->integers,
                         a->name);
    l->own_caches = result_count(a) - 1;
    l->cross_caches = model_type == MODEL_GPT ? 0 : l->own_caches;
    size_t end = end_of_type(a, l->integers, l->type), caches = l->own_caches + l->cross_caches;
    bool has_states = model_type != MODEL_GPT && end - l->integers == caches + 1;
    l->first_cache = l->integers + has_states;
    if (!caches || end != l->first_cache + caches)
        return BAD_MODEL("'%s' has %zu inputs of %s, which do not match its %zu outputs after the "
                         "logits",
                         a->name, end - l->integers, type_text(l->type).text, l->own_caches);
    l->extras = count - end;
    if (end_of_type(a, end, LINNET_INT32) != count || (l->extras > 1 && l->extras != ALL_EXTRAS))
        return BAD_MODEL("after its caches, '%s' may take only past_sequence_length, or that, "
                         "beam_width and cache_indirection, all of int32",
                         a->name);
    l->takes_sequence = model_type != MODEL_GPT && declared_size(a, 0, 2, 1) != 1;
    return NULL;
}

/* For the subgraph that is given the first, empty caches. */
static linnet_status *expect_cache_sizes(const generation_params *p, const attribute *a) {
    for (size_t i = 0; i < p->layout.own_caches; i++) {
        tensor t = cache_shape(p, a, i, 1, 1);
        if (t.dims[t.rank - 3] == ANY_SIZE || t.dims[t.rank - 1] == ANY_SIZE)
            return BAD_MODEL("input %zu of '%s' must declare %d axes, with numbers for its heads "
                             "and their size",
                             p->layout.first_cache + i, a->name, t.rank);
    }
    return NULL;
}

static linnet_status *check_gpt(const generation_params *p) {
    if (!p->init_decoder)
        return expect_cache_sizes(p, p->decoder);
    decoder_layout first;
    TRY(read_layout(p->init_decoder, MODEL_GPT, &first));
    if (first.own_caches != p->layout.own_caches || first.extras != p->layout.extras ||
        first.type != p->layout.type)
        return BAD_MODEL("'init_decoder' must have the same inputs and outputs as 'decoder'");
    return expect_cache_sizes(p, p->init_decoder);
}

static linnet_status *check_encoder(generation_params *p) {
    decoder_layout *l = &p->layout;
    bool is_t5 = p->model_type == MODEL_T5;
    if (is_t5 && p->decoder_start_token_id < 0)
        return BAD_MODEL("it needs decoder_start_token_id");
    l->encoder_gives_logits =
        !is_t5 || l->first_cache > l->integers || result_count(p->encoder) != l->cross_caches;
    size_t inputs = is_t5 && l->encoder_gives_logits ? 3 : 2;
    TRY(expect_body(p->encoder, inputs,
                    l->cross_caches +
                        (l->encoder_gives_logits ? FIRST_CACHE_RESULT + l->own_caches : 0)));
    if (end_of_type(p->encoder, !is_t5, LINNET_INT32) != inputs)
        return BAD_MODEL("'encoder' must take its tokens and masks as int32");
    return l->encoder_gives_logits ? NULL : expect_cache_sizes(p, p->decoder);
}

linnet_status *check_generation_subgraphs(const node *n) {
    generation_params *p = n->params;
    bool is_gpt = p->model_type == MODEL_GPT;
    if (is_gpt == (p->encoder != NULL) || (!is_gpt && p->init_decoder))
        return BAD_MODEL("with model_type %d it needs %s", (int)p->model_type,
                         is_gpt ? "no 'encoder'" : "an 'encoder', and no 'init_decoder'");
    TRY(read_layout(p->decoder, p->model_type, &p->layout));
    return is_gpt ? check_gpt(p) : check_encoder(p);
}

linnet_status *check_generation_results(const node *n) {
    const generation_params *p = n->params;
    linnet_type source = n->inputs[0]->t.type,
                expected = p->model_type == MODEL_WHISPER ? p->layout.type : LINNET_INT32;
    if (source != expected)
        return BAD_MODEL("input 0 is %s, but must be %s", type_text(source).text,
                         type_text(expected).text);
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        for (size_t i = 0; a->body && i < result_count(a); i++) {
            linnet_type type = body_result(a, i)->type;
            if (type && type != p->layout.type)
                return BAD_MODEL("output %zu of '%s' is %s, but the caches are %s", i, a->name,
                                 type_text(type).text, type_text(p->layout.type).text);
        }
    return NULL;
}

static tensor integers(tensor shape) {
    shape.type = LINNET_INT32;
    return shape;
}

static void describe_encoder(const op_call *c, tensor *inputs) {
    const generation_params *p = c->params;
    int rank = p->model_type == MODEL_WHISPER ? 3 : 2;
    inputs[0] = *c->in[0];
    if (inputs[0].rank != rank) {
        inputs[0].rank = rank;
        for (int axis = 0; axis < rank; axis++)
            inputs[0].dims[axis] = dim_symbol(c->dims);
    }
    dim batch = inputs[0].dims[0];
    if (p->model_type == MODEL_WHISPER) {
        inputs[0].type = p->layout.type;
        inputs[1] = integers(SHAPE(batch, ANY_SIZE));
        return;
    }
    inputs[0] = inputs[1] = integers(inputs[0]);
    if (p->layout.encoder_gives_logits)
        inputs[2] = integers(SHAPE(batch, 1));
}

static void describe_decoder(const op_call *c, const attribute *a, tensor *inputs) {
    const generation_params *p = c->params;
    const decoder_layout *l = &p->layout;
    bool is_gpt = p->model_type == MODEL_GPT,
         takes_one = is_gpt ? p->init_decoder && a == p->decoder : !l->takes_sequence;
    dim rows = dim_symbol(c->dims), source_length = dim_symbol(c->dims);
    inputs[0] = integers(SHAPE(rows, takes_one ? 1 : dim_symbol(c->dims)));
    for (size_t i = 1; i < l->integers; i++)
        inputs[i] = is_gpt && i == 1 ? inputs[0] : integers(SHAPE(rows, source_length));
    if (l->first_cache > l->integers)
        inputs[l->integers] = (tensor){l->type, 3, .dims = {rows, ANY_SIZE, ANY_SIZE}};
    size_t caches = l->own_caches + l->cross_caches;
    for (size_t i = 0; i < caches; i++)
        inputs[l->first_cache + i] = cache_shape(p, a, i, rows, ANY_SIZE);
    for (size_t i = 0; i < l->extras; i++)
        inputs[l->first_cache + caches + i] =
            integers(i + 1 < ALL_EXTRAS ? SHAPE(1) : SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE));
}

linnet_status *describe_generation_subgraph(const op_call *c, const attribute *a, tensor *inputs) {
    if (a == ((const generation_params *)c->params)->encoder)
        describe_encoder(c, inputs);
    else
        describe_decoder(c, a, inputs);
    return NULL;
}
