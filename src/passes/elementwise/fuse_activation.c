/* Activations of the form constant * x * gate(x), with the factors grouped in any way. */
#include "passes/rewrite.h"

#include <math.h>

enum { MAX_FACTORS = 3, MAX_DEPTH = 4 };

typedef struct {
    double scale;
    double slack; /* how far 16-bit constants may have moved the scale, relatively */
    size_t count; /* may pass MAX_FACTORS, and then nothing matches */
    value *factors[MAX_FACTORS];
} product;

static double rounding_of(const value *v) {
    return v->widened_from == LINNET_FLOAT16    ? 0x1p-11
           : v->widened_from == LINNET_BFLOAT16 ? 0x1p-8
                                                : 0;
}

static bool has_scale(product p, double expected) {
    return is_close(p.scale, expected) || fabs(p.scale - expected) <= p.slack * expected;
}

/* A value with other readers stays whole. That includes x itself, which the gate reads too. */
static void gather_factors(product *p, value *v, int depth) {
    bool opens = depth < MAX_DEPTH && (depth == 0 || value_has_one_use(v));
    value *inner = opens ? unscaled(v, &p->scale) : NULL,
          *cubed = opens ? operand_with(v, "Pow", 3) : NULL;
    const node *both = opens ? made_by(v, "Mul") : NULL;
    if (inner) {
        p->slack += rounding_of(v->producer->inputs[0]) + rounding_of(v->producer->inputs[1]);
        gather_factors(p, inner, depth + 1);
    } else if (both) {
        gather_factors(p, both->inputs[0], depth + 1);
        gather_factors(p, both->inputs[1], depth + 1);
    } else {
        for (int i = 0; i < (cubed ? 3 : 1); i++, p->count++)
            if (p->count < MAX_FACTORS)
                p->factors[p->count] = cubed ? cubed : v;
    }
}

static product factors_of(value *v, int depth) {
    product p = {.scale = 1};
    gather_factors(&p, v, depth);
    return p;
}

/* The scale is NaN unless v = scale * x^power. */
static product multiple_of(value *v, const value *x, size_t power) {
    product p = factors_of(v, 1);
    for (size_t i = 0; i < power; i++)
        if (p.count != power || p.factors[i] != x)
            p.scale = NAN;
    return p;
}

static bool is_tanh_gelu_argument(value *v, const value *x) {
    product p = factors_of(v, 1);
    const node *sum =
        p.count == 1 && has_scale(p, sqrt(2 / M_PI)) ? made_by(p.factors[0], "Add") : NULL;
    for (size_t i = 0; sum && i < 2; i++)
        if (sum->inputs[i] == x && has_scale(multiple_of(sum->inputs[1 - i], x, 3), 0.044715))
            return true;
    return false;
}

static bool is_hard_gate(const value *gate, const value *x, double scale) {
    activation a;
    if (!gate->producer || !activation_of(gate->producer, &a))
        return false;
    const value *argument = gate->producer->inputs[0];
    if (a.kind == ACTIVATION_HARD_SIGMOID)
        return argument == x && scale == 1 && is_close(a.alpha, 1.0 / 6) && a.beta == 0.5f;
    return a.kind == ACTIVATION_CLAMP && a.alpha == 0 && a.beta == 6 &&
           operand_with(argument, "Add", 3) == x && is_close(scale, 1.0 / 6);
}

/* The name of the operator that equals scale * x * gate, or null. */
static const char *match_gate(const value *gate, const value *x, double scale, unary_params *p) {
    const node *sigmoid = made_by(gate, "Sigmoid");
    if (sigmoid) {
        p->alpha = (float)multiple_of(sigmoid->inputs[0], x, 1).scale;
        return scale == 1 && !isnan(p->alpha) ? "Swish" : NULL;
    }
    if (is_hard_gate(gate, x, scale))
        return "HardSwish";
    const value *curve = scale == 0.5 ? operand_with(gate, "Add", 1) : NULL;
    const node *exact = made_by(curve, "Erf"), *rough = made_by(curve, "Tanh");
    p->approximate = rough != NULL;
    if (exact)
        return has_scale(multiple_of(exact->inputs[0], x, 1), M_SQRT1_2) ? "Gelu" : NULL;
    return rough && is_tanh_gelu_argument(rough->inputs[0], x) ? "Gelu" : NULL;
}

static linnet_status *fuse(graph *g, node *n) {
    product whole = factors_of(n->outputs[0], 0);
    for (size_t i = 0; whole.count == 2 && i < 2; i++) {
        unary_params p = {0};
        const char *name = match_gate(whole.factors[1 - i], whole.factors[i], whole.scale, &p);
        if (!name)
            continue;
        node *fused;
        TRY(add_node(g, n, standard_op(name), &whole.factors[i], 1, &fused));
        if (fused->op->params_size)
            *(unary_params *)fused->params = p;
        return replace_with(g, n, fused);
    }
    return NULL;
}

linnet_status *fuse_gated_activations(graph *g) {
    FOR_EACH_NODE (n, g)
        if (is_float32(n->outputs[0]) && (node_is(n, "Mul") || node_is(n, "Div")))
            TRY(fuse(g, n));
    return NULL;
}
