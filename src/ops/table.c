#include "ops/table.h"

#include "ops/movement/stored_gather.h"

#include <string.h>

extern const op flex_attention_ops[], group_query_ops[], linear_attention_ops[], multi_head_ops[],
    attention_ops[], rotary_ops[], stateful_ops[], context_ops[], branch_ops[], loop_ops[],
    scan_ops[], col2im_ops[], conv_ops[], deform_ops[], suppress_ops[], region_ops[],
    activation_ops[], binary_ops[], cast_ops[], unary_ops[], activated_product_ops[],
    determinant_ops[], einsum_ops[], matmul_ops[], encoder_ops[], feature_ops[], linear_model_ops[],
    svm_ops[], tree_ops[], generate_ops[], index_ops[], join_ops[], pad_ops[], select_ops[],
    shape_ops[], strided_ops[], layer_norm_ops[], normalize_ops[], statistics_ops[], pool_ops[],
    block_ops[], quantized_layer_ops[], gguf_ops[], integer_product_ops[], code_ops[],
    wrapper_ops[], quantize_ops[], random_ops[], recurrent_ops[], reduce_ops[], search_ops[],
    unique_ops[], grid_ops[], resize_ops[], map_ops[], optional_ops[], sequence_ops[], filter_ops[],
    spectrum_ops[], ngram_ops[], string_ops[], tokenizer_ops[], loss_ops[], optimizer_ops[];

const op *const op_families[] = {flex_attention_ops,
                                 group_query_ops,
                                 linear_attention_ops,
                                 multi_head_ops,
                                 attention_ops,
                                 rotary_ops,
                                 stateful_ops,
                                 context_ops,
                                 branch_ops,
                                 loop_ops,
                                 scan_ops,
                                 col2im_ops,
                                 conv_ops,
                                 deform_ops,
                                 suppress_ops,
                                 region_ops,
                                 activation_ops,
                                 binary_ops,
                                 cast_ops,
                                 unary_ops,
                                 activated_product_ops,
                                 determinant_ops,
                                 einsum_ops,
                                 matmul_ops,
                                 encoder_ops,
                                 feature_ops,
                                 linear_model_ops,
                                 svm_ops,
                                 tree_ops,
                                 generate_ops,
                                 index_ops,
                                 join_ops,
                                 pad_ops,
                                 select_ops,
                                 shape_ops,
                                 strided_ops,
                                 layer_norm_ops,
                                 normalize_ops,
                                 statistics_ops,
                                 pool_ops,
                                 block_ops,
                                 quantized_layer_ops,
                                 gguf_ops,
                                 integer_product_ops,
                                 code_ops,
                                 wrapper_ops,
                                 quantize_ops,
                                 random_ops,
                                 recurrent_ops,
                                 reduce_ops,
                                 search_ops,
                                 unique_ops,
                                 grid_ops,
                                 resize_ops,
                                 map_ops,
                                 optional_ops,
                                 sequence_ops,
                                 filter_ops,
                                 spectrum_ops,
                                 ngram_ops,
                                 string_ops,
                                 tokenizer_ops,
                                 loss_ops,
                                 optimizer_ops,
                                 NULL};

static const op *find_in(const op *family, const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (const op *row = family; row->name; row++)
        if (row->name[0] == name[0] && row->since <= opset && strcmp(row->name, name) == 0 &&
            strcmp(op_domain(row), domain) == 0 && (!found || found->since <= row->since))
            found = row;
    return found;
}

const op *op_for(const graph *g, const node *n) {
    if (is_stored_gather(n))
        return &stored_gather_op;
    const op *own = g->own_ops ? find_in(g->own_ops, n->domain, n->op_type, n->opset) : NULL;
    return own ? own : op_find(n->domain, n->op_type, n->opset);
}

const op *op_find(const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (const op *const *family = op_families; !found && *family; family++)
        found = find_in(*family, domain, name, opset);
    return found;
}
