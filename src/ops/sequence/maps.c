/* Operators between maps and tensors. */
#include "device/convert.h"
#include "ops/ml/lookup.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    any_list names;
    int64_t max_map;
    int cast_to, map_form;
    tensor keys;
    lookup places;
} map_params;

enum { DENSE, SPARSE };

typedef struct {
    const tensor *keys, *values;
    size_t count;
} pairs;

static pairs pairs_of(const tensor *t) {
    const container *both = container_of(t);
    return both->count ? (pairs){both->items[0], both->items[1], tensor_count(both->items[0])}
                       : (pairs){0};
}

static linnet_status *expect_map(const node *n, linnet_type keys) {
    linnet_type type = n->inputs[0]->t.type;
    if (!(type & (LINNET_SEQUENCE | LINNET_OPTIONAL)) && key_type(type) == keys &&
        type_in(item_type(type), TYPES_FEATURE | TYPES_STRING))
        return NULL;
    return BAD_MODEL("the input is %s, but must be a map from %s to numbers or strings",
                     type_text(type).text, linnet_type_name(keys));
}

static linnet_status *prepare_keys(region *memory, const node *n) {
    map_params *p = n->params;
    TRY(pick_list(&p->names, "keys", true, &p->keys));
    TRY(lookup_of(memory, &p->keys, &p->places));
    return p->places.count == tensor_count(&p->keys) ? NULL : BAD_MODEL("a key is given twice");
}

static linnet_status *infer_one_row(tensor *y, dim size) {
    y->rank = 2;
    y->dims[0] = 1;
    y->dims[1] = size;
    return NULL;
}

static linnet_status *type_vectorized(const node *n) {
    n->outputs[0]->t.type = item_type(n->inputs[0]->t.type);
    return expect_map(n, ((const map_params *)n->params)->keys.type);
}

static linnet_status *infer_vectorized(op_call *c) {
    return infer_one_row(c->out[0], ((const map_params *)c->params)->keys.dims[0]);
}

static linnet_status *run_vectorizer(const op_call *c) {
    const map_params *p = c->params;
    pairs x = pairs_of(c->in[0]);
    memset(c->out[0]->data, 0, tensor_bytes(c->out[0]));
    for (size_t i = 0; i < x.count; i++) {
        size_t place = lookup_find(&p->places, key_at(x.keys, i));
        if (place != ABSENT)
            copy_element(c->out[0], place, x.values, i);
    }
    return NULL;
}

static linnet_status *type_cast_map(const node *n) {
    static const linnet_type types[] = {LINNET_FLOAT32, LINNET_STRING, LINNET_INT64};
    const map_params *p = n->params;
    n->outputs[0]->t.type = types[p->cast_to];
    if (p->map_form == SPARSE && p->max_map < 1)
        return BAD_MODEL("max_map is %" PRId64 ", but must be positive", p->max_map);
    return expect_map(n, LINNET_INT64);
}

static linnet_status *infer_cast_map(op_call *c) {
    const map_params *p = c->params;
    return infer_one_row(c->out[0], p->map_form == SPARSE ? p->max_map : dim_symbol(c->dims));
}

/* Merges runs of indices by their keys. Gives whichever array ends up with the order. */
static const size_t *sort_by_key(const int64_t *keys, size_t count, size_t *from, size_t *to) {
    for (size_t i = 0; i < count; i++)
        from[i] = i;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t start = 0; start < count; start += 2 * run) {
            size_t middle = min_size(start + run, count), end = min_size(middle + run, count);
            for (size_t at = start, a = start, b = middle; at < end; at++)
                to[at] = b == end || (a < middle && keys[from[a]] <= keys[from[b]]) ? from[a++]
                                                                                    : from[b++];
        }
        size_t *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static linnet_status *place_in_order(const op_call *c, const tensor *keys, const tensor *values) {
    size_t count = tensor_count(keys), *room = REGION_NEW(&c->run->temporary, size_t, 2 * count);
    NEED(room);
    const size_t *order = sort_by_key(keys->data, count, room, room + count);
    for (size_t i = 0; i < count; i++)
        copy_element(c->out[0], i, values, order[i]);
    return NULL;
}

static linnet_status *place_by_key(const tensor *y, const tensor *keys, const tensor *values) {
    for (size_t i = 0, count = tensor_count(keys); i < count; i++) {
        int64_t key = int_at(keys, i);
        if (key < 0 || key >= y->dims[1])
            return INVALID("key %" PRId64 " is out of range for a max_map of %" PRId64, key,
                           y->dims[1]);
        copy_element(y, (size_t)key, values, i);
    }
    return NULL;
}

static linnet_status *run_cast_map(const op_call *c) {
    const map_params *p = c->params;
    pairs x = pairs_of(c->in[0]);
    tensor *y = c->out[0];
    y->dims[1] = p->map_form == SPARSE ? p->max_map : (int64_t)x.count;
    TRY(op_make_output(c, 0));
    memset(y->data, 0, tensor_bytes(y));
    if (!x.count)
        return NULL;
    tensor values = vector_of(y->type, REGION_NEW(&c->run->temporary, int64_t, x.count), x.count);
    NEED(values.data);
    TRY(convert_tensor(&values, x.values, (conversion){.strings = c->run->objects}));
    return p->map_form == SPARSE ? place_by_key(y, x.keys, &values)
                                 : place_in_order(c, x.keys, &values);
}

static linnet_status *type_zipped(const node *n) {
    unsigned keys = ((const map_params *)n->params)->keys.type;
    n->outputs[0]->t.type = (linnet_type)(LINNET_SEQUENCE | keys << 8 | LINNET_FLOAT32);
    return NULL;
}

static linnet_status *infer_zipped(op_call *c) {
    const tensor *x = c->in[0], *keys = &((const map_params *)c->params)->keys;
    TRY(op_expect_rank(x, 1, 2));
    return dims_conflict(x->dims[x->rank - 1], keys->dims[0])
               ? INVALID("the input has shape %s, but there are %" PRId64 " labels",
                         shape_text(x).text, keys->dims[0])
               : NULL;
}

static linnet_status *run_zip(const op_call *c) {
    const tensor *x = c->in[0], *labels = &((const map_params *)c->params)->keys;
    region *memory = c->run->objects;
    size_t rows = tensor_span(x, 0, x->rank - 1), width = tensor_count(labels);
    const tensor *keys = item_create(memory, labels, labels->data),
                 row = vector_of(LINNET_FLOAT32, NULL, width), like = {item_type(c->out[0]->type)};
    container *maps = container_create(memory, rows);
    NEED(keys && maps);
    for (size_t i = 0; i < rows && !stop_due_at(i, 64 + width); i++) {
        container *both = container_create(memory, 2);
        NEED(both);
        both->items[0] = keys;
        NEED(both->items[1] = item_create(memory, &row, (const float *)x->data + i * width));
        NEED(maps->items[i] = item_create(memory, &like, &both));
    }
    set_object(c->out[0], 0, maps);
    return NULL;
}

#define KEYS(ints_name, strings_name)                                                              \
    .prepare = prepare_keys,                                                                       \
    PARAMS(map_params, RENAMED(map_params, names.ints, ATTRIBUTE_INTS, ints_name),                 \
           RENAMED(map_params, names.strings, ATTRIBUTE_STRINGS, strings_name))

const op *const map_ops[] = {
    OP(CastMap, 1, "@>X", 0, infer_cast_map, run_cast_map, OP_MAKES_OUTPUTS,
       .set_types = type_cast_map, CLASSICAL,
       PARAMS(map_params, CHOICE(map_params, cast_to, "TO_FLOAT|TO_STRING|TO_INT64"),
              CHOICE(map_params, map_form, "DENSE|SPARSE"), INT_OR(map_params, max_map, 1))),
    OP(DictVectorizer, 1, "@>X", 0, infer_vectorized, run_vectorizer, .set_types = type_vectorized,
       CLASSICAL, KEYS("int64_vocabulary", "string_vocabulary")),
    OP(ZipMap, 1, "F>X", 0, infer_zipped, run_zip, .set_types = type_zipped, CLASSICAL,
       KEYS("classlabels_int64s", "classlabels_strings")),
    NULL,
};
