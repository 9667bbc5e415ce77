/* SwiGLU, GeGLU, and com.microsoft's GELUs. */
#include "ops/composite.h"
#include "ops/expect_shape.h"

#include <limits.h>
#include <math.h>
#include <string.h>

static linnet_status *apply_to(const op_call *c, const element_function *f, const tensor *x,
                               const tensor *y, const tensor *addend, const tensor *factor) {
    double numbers[CHUNK];
    size_t period = addend ? tensor_count(addend) : 1;
    for (size_t at = 0, count = tensor_count(y); at < count && !stop_due_at(at, 1); at += CHUNK) {
        size_t n = min_size(CHUNK, count - at);
        tensor wide = {LINNET_FLOAT64, 1, .data = numbers, .dims = {(dim)n}};
        load_reals(numbers, x->type, x->data, at, 1, n);
        for (size_t i = 0; addend && i < n; i++)
            numbers[i] += real_at(addend, (at + i) % period);
        if (f->definition)
            TRY(run_as(c, f->definition, &f->params, (tensor *[]){&wide, NULL, NULL}, &wide));
        for (size_t i = 0; factor && i < n; i++)
            numbers[i] *= real_at(factor, at + i);
        store_reals(y->type, y->data, at, numbers, n);
    }
    return NULL;
}

linnet_status *apply_function(const op_call *c, const element_function *f, const tensor *y,
                              const tensor *addend) {
    return apply_to(c, f, y, y, addend, NULL);
}

static linnet_status *find_function(const node *n) {
    const activation_detail *detail = n->op->detail;
    element_function *f = n->params;
    f->definition = op_find("", detail->function, INT_MAX);
    f->params.approximate |= detail->approximate;
    return NULL;
}

static linnet_status *infer_activation(op_call *c) {
    const tensor *x = c->in[0], *second = c->node->input_count > 1 ? c->in[1] : NULL;
    if (((const activation_detail *)c->node->op->detail)->is_gated) {
        TRY(require_shape(second, "B", *x));
    } else if (second) {
        TRY(op_expect_rank(x, 1, MAX_RANK));
        TRY(require_shape(second, "the bias", SHAPE(x->dims[x->rank - 1])));
    }
    return infer_same_shape(c);
}

static linnet_status *run_activation(const op_call *c) {
    const tensor *second = c->node->input_count > 1 ? c->in[1] : NULL;
    bool is_gated = ((const activation_detail *)c->node->op->detail)->is_gated;
    return apply_to(c, c->params, c->in[0], c->out[0], is_gated ? NULL : second,
                    is_gated ? second : NULL);
}

bool is_composite_activation(const op *definition) {
    return definition->run == run_activation;
}

linnet_status *find_activation(const string *name, float alpha, float beta, element_function *f) {
    static const char *const names[] = {"Relu",     "Sigmoid",  "Tanh",      "LeakyRelu",
                                        "Clip",     "Elu",      "Selu",      "HardSigmoid",
                                        "Softplus", "Softsign", "HardSwish", "ThresholdedRelu"};
    if (!name || !name->size)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name->bytes, names[i]) == 0)
            f->definition = op_find("", names[i], INT_MAX);
    if (!f->definition)
        return UNSUPPORTED("activation '%s' is not supported", name->bytes);
    f->params = (unary_params){alpha, beta};
    for (const attribute_spec *spec = f->definition->attributes; spec && spec->name; spec++) {
        float *field =
            spec->offset == offsetof(unary_params, beta) ? &f->params.beta : &f->params.alpha;
        if (spec->kind == ATTRIBUTE_FLOAT && isnan(*field))
            *field = (float)spec->fallback;
    }
    return NULL;
}

#define ACTIVATION(signature, ...)                                                                 \
    signature, TYPES_FLOAT, infer_activation, run_activation,                                      \
        .check = find_function, .detail = &(const activation_detail) {                             \
        __VA_ARGS__                                                                                \
    }
#define NO_ATTRIBUTES .params_size = sizeof(element_function)

const op *const activation_ops[] = {
    OP(GeGLU, 29, ACTIVATION("TT>T", "Gelu", .is_gated = true),
       PARAMS(element_function, CHOICE(unary_params, approximate, "none|tanh"))),
    OP(SwiGLU, 28, ACTIVATION("TT>T", "Swish", .is_gated = true),
       PARAMS(element_function, FLOAT_OR(unary_params, alpha, 1))),
    OP(BiasGelu, 1, ACTIVATION("TT>T", "Gelu"), NO_ATTRIBUTES, MICROSOFT),
    OP(FastGelu, 1, ACTIVATION("T?T>T", "Gelu", .approximate = true), NO_ATTRIBUTES, MICROSOFT),
    OP(Gelu, 1, ACTIVATION("T>T", "Gelu"), NO_ATTRIBUTES, MICROSOFT),
    OP(QuickGelu, 1, ACTIVATION("T>T", "Swish"), MICROSOFT,
       PARAMS(element_function, FLOAT_OR(unary_params, alpha, 1.702))),
    NULL,
};
