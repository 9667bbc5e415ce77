/* Q, K and V = Reshape(x W + b, [batch, position, head, width]), each with its own W and b. At
 * small batches, one product of three times the width takes little longer than one of the three. */
#include "lower.h"

enum { PARTS = 3, HEADS_AXIS = 2 };

static linnet_status *infer_packed(op_call *c) {
    tensor third = *c->in[0];
    third.dims[HEADS_AXIS] /= PARTS;
    op_call separate = *c;
    separate.in = (tensor *[]){&third, &third, &third, c->in[ATTENTION_MASK]};
    return fused_attention_op.infer(&separate);
}

const op packed_attention_op = {.name = "PackedAttention", .infer = infer_packed};

/* The product behind one input of the attention, if nothing else depends on it. */
static node *projection_of(const recipe_book *book, const node *attention, int slot) {
    const fused_attention_params *p = attention->params;
    const value *heads = attention->inputs[slot];
    const node *reshape = value_has_one_use(heads) ? made_by(heads, "Reshape") : NULL;
    node *n = reshape && value_has_one_use(reshape->inputs[0])
                  ? made_by(reshape->inputs[0], fused_matmul_op.name)
                  : NULL;
    if (!n || p->rank != ATTENTION_AXES || p->axes[slot][AXIS_HEAD] != HEADS_AXIS)
        return NULL;
    const linear_params *linear = n->params;
    const tensor *flat = &n->outputs[0]->t, *t = &heads->t;
    const value *bias = n->inputs[LINEAR_BIAS];
    bool is_simple = linear->transposed && linear->activation.kind == ACTIVATION_NONE &&
                     !n->inputs[LINEAR_RESIDUAL] && !n->inputs[LINEAR_SCALE] &&
                     is_constant(book, n->inputs[LINEAR_WEIGHTS]) &&
                     value_has_one_use(n->inputs[LINEAR_WEIGHTS]) &&
                     n->inputs[LINEAR_WEIGHTS]->t.rank == 2 && (!bias || bias->t.known);
    bool splits_width = flat->rank == 3 && t->rank == ATTENTION_AXES &&
                        t->dims[0] == flat->dims[0] && t->dims[1] == flat->dims[1] &&
                        t->dims[2] > 0 && t->dims[3] > 0;
    return is_simple && splits_width ? n : NULL;
}

/* An omitted bias is zeros. */
static linnet_status *stack_biases(graph *g, node *const *products, tensor like, value **out) {
    size_t bytes = tensor_bytes(&like);
    like.dims[0] *= PARTS;
    TRY(graph_add_constant(g, &like, NULL, out));
    for (size_t i = 0; i < PARTS; i++) {
        char *part = memset((char *)(*out)->t.data + i * bytes, 0, bytes);
        if (products[i]->inputs[LINEAR_BIAS])
            memcpy(part, products[i]->inputs[LINEAR_BIAS]->t.data, bytes);
    }
    return NULL;
}

/* They can share a recipe if all or none of them are transposed by it. */
static bool are_arranged_alike(const recipe_book *book, const node *a, const node *b) {
    const recipe *first = recipe_for(book, a->inputs[LINEAR_WEIGHTS]),
                 *second = recipe_for(book, b->inputs[LINEAR_WEIGHTS]);
    return tensor_same_shape(&a->inputs[LINEAR_WEIGHTS]->t, &b->inputs[LINEAR_WEIGHTS]->t) &&
           (first ? first->rows : 1) == (second ? second->rows : 1);
}

static linnet_status *stack_weights(graph *g, recipe_book *book, node *const *products,
                                    value **out) {
    tensor like = products[0]->inputs[LINEAR_WEIGHTS]->t;
    recipe *r;
    like.dims[0] *= PARTS;
    TRY(derive_constant(g, book, products[0]->inputs[LINEAR_WEIGHTS], &like, &r));
    for (size_t i = 1; i < PARTS; i++) {
        TRY(defer_constant(g, book, products[i]->inputs[LINEAR_WEIGHTS]));
        stack_recipe(r, recipe_for(book, products[i]->inputs[LINEAR_WEIGHTS]));
    }
    *out = r->result;
    return NULL;
}

static linnet_status *merge(graph *g, recipe_book *book, node *attention, node *const *products) {
    const tensor weights = products[0]->inputs[LINEAR_WEIGHTS]->t, heads = attention->inputs[0]->t;
    value *inputs[] = {products[0]->inputs[LINEAR_INPUT], NULL, NULL}, *packed;
    node *wide;
    TRY(stack_weights(g, book, products, &inputs[LINEAR_WEIGHTS]));
    TRY(stack_biases(g, products, (tensor){weights.type, 1, .dims = {weights.dims[0]}},
                     &inputs[LINEAR_BIAS]));
    TRY(add_node(g, attention, &fused_matmul_op, inputs, COUNT_OF(inputs), &wide));
    ((linear_params *)wide->params)->transposed = true;
    wide->summary = "MatMul x3";
    TRY(finish_node(g, wide, &packed));
    TRY(add_view(g, attention, "Reshape", packed,
                 (int64_t[]){0, 0, PARTS * heads.dims[HEADS_AXIS], heads.dims[3]}, ATTENTION_AXES,
                 &packed));
    for (size_t slot = 0; slot < PARTS; slot++)
        replace_input(g, attention, slot, packed);
    attention->op = &packed_attention_op;
    attention->op_type = packed_attention_op.name;
    return NULL;
}

linnet_status *merge_projections(graph *g, recipe_book *book) {
    FOR_EACH_NODE (n, g) {
        node *products[PARTS];
        bool fits = n->op == &fused_attention_op;
        for (int i = 0; fits && i < PARTS; i++)
            fits = (products[i] = projection_of(book, n, i)) &&
                   products[i]->inputs[LINEAR_INPUT] == products[0]->inputs[LINEAR_INPUT] &&
                   are_arranged_alike(book, products[0], products[i]) &&
                   tensor_same_shape(&n->inputs[i]->t, &n->inputs[0]->t);
        if (fits)
            TRY(merge(g, book, n, products));
    }
    return NULL;
}
