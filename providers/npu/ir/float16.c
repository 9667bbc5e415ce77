/* An NPU computes in float16. This keeps within its range what float32 models put beyond it. */
#include "ir/rule.h"

#include <math.h>

static const float LARGEST_HALF = 65504;
/* Exporters hide scores from a Softmax with -1e9 or less. What replaces that leaves room for a
 * score to be added. */
static const float SMALLEST_MASK = 1e9f, MASK = 32768;

static bool is_among(const linnet_node *n, const char *names) {
    size_t length = strlen(n->op_type);
    for (const char *at = names; !*n->domain && (at = strstr(at + 1, n->op_type));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* To these, any number beyond the range of their other input is as good as another. */
static bool only_compares(const linnet_node *n) {
    return is_among(n, " Clip Greater GreaterOrEqual Less LessOrEqual Max Min ");
}

/* The least finite magnitude beyond float16, or infinity if there is none. */
static float least_excess(const tensor *t) {
    float least = INFINITY;
    for (size_t i = 0, count = t->type == LINNET_FLOAT32 ? tensor_count(t) : 0; i < count; i++) {
        float x;
        memcpy(&x, (const char *)t->data + i * sizeof x, sizeof x);
        if (fabsf(x) > LARGEST_HALF)
            least = fminf(least, fabsf(x));
    }
    return least;
}

wire within_float16(translator *t, wire constant) {
    float least = least_excess(&constant.t);
    if (isinf(least))
        return constant;
    bool compares = only_compares(t->node);
    if (!compares && least < SMALLEST_MASK)
        DECLINE(t, "a constant of %g does not fit the NPU's float16", (double)least);
    wire fitted = new_constant(t, constant.t);
    for (size_t i = 0; fitted.t.data && i < tensor_count(&fitted.t); i++) {
        double x = real_at(&constant.t, i);
        if (isfinite(x) && fabs(x) > LARGEST_HALF)
            x = copysign(compares ? LARGEST_HALF : MASK, x);
        set_real(&fitted.t, i, x);
    }
    return fitted;
}

/* Whether the input only hides scores, given the values that have other uses. */
static bool is_mask_slot(const linnet_node *n, size_t slot, const bool *has_other_use) {
    enum { ATTENTION_MASK = 3 };
    if (is_among(n, " Softmax ") || (is_among(n, " Attention ") && slot == ATTENTION_MASK))
        return true;
    return is_among(n, " Add Cast Concat Expand Flatten Max Min Mul Reshape ScatterND Slice "
                       "Squeeze Sub Tile Transpose Trilu Unsqueeze Where ") &&
           n->outputs[0] && !has_other_use[n->outputs[0]->index];
}

static bool has_large_constant(const linnet_value *v) {
    if (!v->data)
        return false;
    tensor t = tensor_of(v);
    t.data = (void *)v->data;
    return !isinf(least_excess(&t));
}

linnet_status *find_large_constants(const linnet_graph *g, region *memory, const char **reasons) {
    bool *has_other_use = REGION_NEW(memory, bool, g->value_count + 1);
    NEED(has_other_use);
    for (size_t i = 0; i < g->output_count; i++)
        has_other_use[g->outputs[i]->index] = true;
    for (size_t index = g->node_count; index--;) {
        const linnet_node *n = g->nodes[index];
        for (size_t i = 0; i < n->input_count; i++) {
            if (!n->inputs[i] || is_mask_slot(n, i, has_other_use))
                continue;
            has_other_use[n->inputs[i]->index] = true;
            if (!reasons[index] && !only_compares(n) && has_large_constant(n->inputs[i]))
                reasons[index] = "a constant does not fit the NPU's float16";
        }
    }
    return NULL;
}

wire divide(translator *t, wire a, wire b) {
    if (type_in(b.t.type, REALS) && !b.t.known) {
        wire largest = reduce(t, "ReduceMax", unary(t, "Abs", b), axes_between(0, b.t.rank));
        largest = convert(t, reshape(t, largest, FORM(0, 1)), LINNET_FLOAT32);
        t->largest_divisor =
            t->largest_divisor.t.type ? binary(t, "Maximum", t->largest_divisor, largest) : largest;
    }
    return binary(t, "Divide", a, b);
}

wire safe_to_square(translator *t, wire x, unsigned axes) {
    const double LARGEST_ROOT = 128;
    wire largest = reduce(t, "ReduceMax", unary(t, "Abs", x), axes);
    return binary(t, "Divide", x,
                  binary_with(t, "Maximum", scaled(t, largest, 1 / LARGEST_ROOT), 1));
}
