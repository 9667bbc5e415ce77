/* Operators that look each element up among categories. */
#include "ops/ml/lookup.h"

#include <math.h>
#include <string.h>

typedef struct {
    tensor keys, values, fallback;
    lookup places;
} mapping;

typedef struct {
    any_list keys, values;
    const tensor *default_tensor;
    const string *default_string;
    int64_t default_int64, zeros;
    float default_float;
    /* The oldest encoders go both ways, and the input's type says which. */
    mapping forward, backward;
} encoder_params;

#define TYPES_LABEL (TYPES_FEATURE | TYPES_STRING | TYPE_BIT(LINNET_INT16))

static linnet_status *make_fallback(region *memory, const encoder_params *p, mapping *m) {
    const tensor *given = p->default_tensor;
    if (given && (given->type != m->values.type || tensor_count(given) != 1))
        return BAD_MODEL("default_tensor must be one %s", linnet_type_name(m->values.type));
    m->fallback = vector_of(m->values.type, REGION_NEW(memory, int64_t, 1), 1);
    NEED(m->fallback.data);
    if (given) {
        m->fallback = *given;
    } else if (m->values.type == LINNET_STRING) {
        const string *text =
            p->default_string ? p->default_string : string_create(memory, "_Unused", 7);
        NEED(text);
        set_object(&m->fallback, 0, text);
    } else if (type_in(m->values.type, TYPES_FLOAT)) {
        set_real(&m->fallback, 0, p->default_float);
    } else {
        set_int(&m->fallback, 0, p->default_int64);
    }
    return NULL;
}

static linnet_status *finish_mapping(region *memory, const encoder_params *p, mapping *m) {
    if (tensor_count(&m->keys) != tensor_count(&m->values))
        return BAD_MODEL("there are %zu keys, but %zu values", tensor_count(&m->keys),
                         tensor_count(&m->values));
    if (!type_in(m->keys.type, TYPES_LABEL) || !type_in(m->values.type, TYPES_LABEL))
        return UNSUPPORTED("mapping %s to %s is not supported", linnet_type_name(m->keys.type),
                           linnet_type_name(m->values.type));
    TRY(lookup_of(memory, &m->keys, &m->places));
    return make_fallback(memory, p, m);
}

static linnet_status *prepare_label_encoder(region *memory, const node *n) {
    encoder_params *p = n->params;
    TRY(pick_list(&p->keys, "keys", true, &p->forward.keys));
    TRY(pick_list(&p->values, "values", true, &p->forward.values));
    return finish_mapping(memory, p, &p->forward);
}

static linnet_status *prepare_both_ways(region *memory, const node *n) {
    encoder_params *p = n->params;
    string_list strings = p->keys.strings;
    int_list ints = p->values.ints;
    p->forward.keys = p->backward.values = vector_of(LINNET_STRING, strings.at, strings.count);
    p->forward.values = p->backward.keys = vector_of(LINNET_INT64, ints.at, ints.count);
    TRY(finish_mapping(memory, p, &p->forward));
    return finish_mapping(memory, p, &p->backward);
}

static linnet_status *prepare_numbered(region *memory, const node *n) {
    encoder_params *p = n->params;
    int64_t *places = REGION_NEW(memory, int64_t, p->keys.strings.count);
    NEED(places);
    p->values.ints = (int_list){places, p->keys.strings.count};
    for (size_t i = 0; i < p->keys.strings.count; i++)
        places[i] = (int64_t)i;
    return prepare_both_ways(memory, n);
}

static const mapping *mapping_from(const encoder_params *p, linnet_type type) {
    return type == p->backward.keys.type ? &p->backward : &p->forward;
}

static linnet_status *refuse_type(linnet_type type, const tensor *keys) {
    return BAD_MODEL("the input is %s, but is looked up among %s", linnet_type_name(type),
                     linnet_type_name(keys->type));
}

static linnet_status *type_encoded(const node *n) {
    linnet_type type = n->inputs[0]->t.type;
    const mapping *m = mapping_from(n->params, type);
    n->outputs[0]->t.type = m->values.type;
    return type == m->keys.type ? NULL : refuse_type(type, &m->keys);
}

static linnet_status *run_encoder(const op_call *c) {
    const mapping *m = mapping_from(c->params, c->in[0]->type);
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 16); i++) {
        size_t place = lookup_find(&m->places, key_at(c->in[0], i));
        if (place == ABSENT)
            copy_element(c->out[0], i, &m->fallback, 0);
        else
            copy_element(c->out[0], i, &m->values, place);
    }
    return NULL;
}

static linnet_status *prepare_one_hot(region *memory, const node *n) {
    encoder_params *p = n->params;
    TRY(pick_list(&p->keys, "categories", true, &p->forward.keys));
    return lookup_of(memory, &p->forward.keys, &p->forward.places);
}

static linnet_status *type_one_hot(const node *n) {
    const tensor *keys = &((const encoder_params *)n->params)->forward.keys;
    linnet_type type = n->inputs[0]->t.type;
    return (type == LINNET_STRING) == (keys->type == LINNET_STRING) ? NULL
                                                                    : refuse_type(type, keys);
}

static linnet_status *infer_one_hot(op_call *c) {
    tensor_copy_shape(c->out[0], c->in[0]);
    return op_append_dim(c->out[0], ((const encoder_params *)c->params)->forward.keys.dims[0]);
}

/* Reals are truncated, and NaN is in no category. */
static size_t category_of(const lookup *places, const tensor *x, size_t index) {
    if (!type_in(x->type, TYPES_FLOAT))
        return lookup_find(places, key_at(x, index));
    double real = real_at(x, index);
    return isnan(real) ? ABSENT : lookup_find(places, (lookup_key){(uint64_t)real_to_int(real)});
}

static linnet_status *run_one_hot(const op_call *c) {
    const encoder_params *p = c->params;
    size_t width = tensor_count(&p->forward.keys);
    float *y = clear_until_stop(c->out[0]->data, tensor_bytes(c->out[0]));
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 16); i++) {
        size_t place = category_of(&p->forward.places, c->in[0], i);
        if (place != ABSENT)
            y[i * width + place] = 1;
        else if (!p->zeros)
            return INVALID("element %zu is in no category, and 'zeros' is 0", i);
    }
    return NULL;
}

#define LIST(field, kind, name) RENAMED(encoder_params, field, ATTRIBUTE_##kind, name)
#define DEFAULTS INT_OR(encoder_params, default_int64, -1), TEXT(encoder_params, default_string)
#define PAIRS                                                                                      \
    LIST(keys.ints, INTS, "keys_int64s"), LIST(keys.floats, FLOATS, "keys_floats"),                \
        LIST(keys.strings, STRINGS, "keys_strings"), LIST(values.ints, INTS, "values_int64s"),     \
        LIST(values.floats, FLOATS, "values_floats"),                                              \
        LIST(values.strings, STRINGS, "values_strings"), DEFAULTS,                                 \
        FLOAT_OR(encoder_params, default_float, -0.0)
#define ENCODER                                                                                    \
    "T>X", TYPES_LABEL, infer_same_shape, run_encoder, .set_types = type_encoded, CLASSICAL

const op *const encoder_ops[] = {
    OP(CategoryMapper, 1, ENCODER, .prepare = prepare_both_ways,
       PARAMS(encoder_params, LIST(keys.strings, STRINGS, "cats_strings"),
              LIST(values.ints, INTS, "cats_int64s"), DEFAULTS)),
    OP(LabelEncoder, 1, ENCODER, .prepare = prepare_numbered,
       PARAMS(encoder_params, LIST(keys.strings, STRINGS, "classes_strings"), DEFAULTS)),
    OP(LabelEncoder, 2, ENCODER, .prepare = prepare_label_encoder, PARAMS(encoder_params, PAIRS)),
    OP(LabelEncoder, 4, ENCODER, .prepare = prepare_label_encoder,
       PARAMS(encoder_params, PAIRS, LIST(keys.other, TENSOR, "keys_tensor"),
              LIST(values.other, TENSOR, "values_tensor"), TENSOR(encoder_params, default_tensor))),
    OP(OneHotEncoder, 1, "T>F", TYPES_FEATURE | TYPES_STRING, infer_one_hot, run_one_hot,
       .set_types = type_one_hot, CLASSICAL, .prepare = prepare_one_hot,
       PARAMS(encoder_params, LIST(keys.ints, INTS, "cats_int64s"),
              LIST(keys.strings, STRINGS, "cats_strings"), INT_OR(encoder_params, zeros, 1))),
    NULL,
};
