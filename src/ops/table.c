#include "ops/table.h"

#include "ops/built.h"
#include "ops/movement/stored_gather.h"

#include <limits.h>
#include <string.h>

typedef const op *const family[];
extern family flex_attention_ops, group_query_ops, linear_attention_ops, multi_head_ops,
    attention_ops, rotary_ops, causal_conv_ops, tensor_scatter_ops, context_ops, branch_ops,
    loop_ops, scan_ops, activated_conv_ops, col2im_ops, conv_ops, deform_ops, dynamic_pads_ops,
    word_embedding_ops, suppress_ops, region_ops, activation_ops, binary_ops, cast_ops, unary_ops,
    gate_ops, decoding_ops, generation_ops, activated_product_ops, determinant_ops, einsum_ops,
    grouped_matmul_ops, matmul_ops, expert_ops, routing_ops, encoder_ops, feature_ops,
    linear_model_ops, svm_ops, tree_ops, distance_ops, hash_ops, generate_ops, index_ops, join_ops,
    pad_ops, select_ops, shape_ops, strided_ops, layer_norm_ops, normalize_ops, statistics_ops,
    gated_norm_ops, branch_stream_ops, pool_ops, masked_pool_ops, block_ops, quantized_layer_ops,
    gguf_ops, integer_product_ops, code_ops, wrapper_ops, quantize_ops, four_bit_product_ops,
    random_ops, recurrent_ops, attention_lstm_ops, reduce_ops, search_ops, unique_ops, grid_ops,
    resize_ops, map_ops, optional_ops, sequence_ops, filter_ops, spectrum_ops, ngram_ops,
    ngram_hash_ops, string_ops, tokenizer_ops, loss_ops, optimizer_ops;

#define FAMILY(name) IF_BUILT(family_##name, name)

/* clang-format off */
const op *const *const op_families[] = {
    /* attention/ */
    FAMILY(flex_attention_ops), FAMILY(group_query_ops), FAMILY(linear_attention_ops),
    FAMILY(multi_head_ops), FAMILY(attention_ops), FAMILY(rotary_ops),
    FAMILY(causal_conv_ops), FAMILY(tensor_scatter_ops),
    /* control/ */
    FAMILY(context_ops), FAMILY(branch_ops), FAMILY(loop_ops), FAMILY(scan_ops),
    /* conv/ */
    FAMILY(activated_conv_ops), FAMILY(col2im_ops), FAMILY(conv_ops), FAMILY(deform_ops),
    FAMILY(dynamic_pads_ops), FAMILY(word_embedding_ops),
    /* detection/ */
    FAMILY(suppress_ops), FAMILY(region_ops),
    /* elementwise/ */
    FAMILY(activation_ops), FAMILY(binary_ops), FAMILY(cast_ops), FAMILY(unary_ops),
    FAMILY(gate_ops),
    /* generation/ */
    FAMILY(decoding_ops), FAMILY(generation_ops),
    /* matmul/ */
    FAMILY(activated_product_ops), FAMILY(determinant_ops), FAMILY(einsum_ops),
    FAMILY(grouped_matmul_ops), FAMILY(matmul_ops), FAMILY(expert_ops), FAMILY(routing_ops),
    /* ml/ */
    FAMILY(encoder_ops), FAMILY(feature_ops), FAMILY(linear_model_ops), FAMILY(svm_ops),
    FAMILY(tree_ops), FAMILY(distance_ops), FAMILY(hash_ops),
    /* movement/ */
    FAMILY(generate_ops), FAMILY(index_ops), FAMILY(join_ops), FAMILY(pad_ops), FAMILY(select_ops),
    FAMILY(shape_ops), FAMILY(strided_ops),
    /* norm/ */
    FAMILY(layer_norm_ops), FAMILY(normalize_ops), FAMILY(statistics_ops),
    FAMILY(gated_norm_ops), FAMILY(branch_stream_ops),
    /* pool/ */
    FAMILY(pool_ops), FAMILY(masked_pool_ops),
    /* quantize/ */
    FAMILY(block_ops), FAMILY(quantized_layer_ops), FAMILY(gguf_ops), FAMILY(integer_product_ops),
    FAMILY(code_ops), FAMILY(wrapper_ops), FAMILY(quantize_ops), FAMILY(four_bit_product_ops),
    /* random/ */
    FAMILY(random_ops),
    /* recurrent/ */
    FAMILY(recurrent_ops), FAMILY(attention_lstm_ops),
    /* reduce/ */
    FAMILY(reduce_ops), FAMILY(search_ops), FAMILY(unique_ops),
    /* resample/ */
    FAMILY(grid_ops), FAMILY(resize_ops),
    /* sequence/ */
    FAMILY(map_ops), FAMILY(optional_ops), FAMILY(sequence_ops),
    /* signal/ */
    FAMILY(filter_ops), FAMILY(spectrum_ops),
    /* text/ */
    FAMILY(ngram_ops), FAMILY(ngram_hash_ops), FAMILY(string_ops), FAMILY(tokenizer_ops),
    /* training/ */
    FAMILY(loss_ops), FAMILY(optimizer_ops),
};
/* clang-format on */
const size_t op_family_count = COUNT_OF(op_families);

const op left_out_op = {"", INT_MAX};

/* Of two rows that match, the one for the later opset wins. */
static const op *better_row(const op *found, const op *row, const char *domain, const char *name,
                            int opset) {
    bool matches = row->name[0] == name[0] && row->since <= opset && strcmp(row->name, name) == 0 &&
                   strcmp(op_domain(row), domain) == 0;
    return matches && (!found || found->since <= row->since) ? row : found;
}

const op *op_for(const graph *g, const node *n) {
    if (is_stored_gather(n))
        return &stored_gather_op;
    const op *own = NULL;
    for (const op *row = g->own_ops; row && row->name; row++)
        own = better_row(own, row, n->domain, n->op_type, n->opset);
    return own ? own : op_find(n->domain, n->op_type, n->opset);
}

const op *op_find(const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (size_t i = 0; *name && !found && i < op_family_count; i++)
        for (const op *const *row = op_families[i]; row && *row; row++)
            found = better_row(found, *row, domain, name, opset);
    return found;
}

bool op_is_left_out(const char *domain, const char *name) {
    static const char names[] = OPERATORS_LEFT_OUT;
    size_t length = strlen(name);
    bool is_ours = !*domain || strcmp(domain, "com.microsoft") == 0 ||
                   strncmp(domain, "ai.onnx.", strlen("ai.onnx.")) == 0;
    for (const char *at = names; is_ours && length && (at = strstr(at, name)); at++)
        if (at > names && at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}
