#include "ops/table.h"

extern const op block_ops[], code_ops[], gguf_ops[], integer_product_ops[], quantize_ops[],
    quantized_layer_ops[], wrapper_ops[];

const op *const quantized_families[] = {
    quantize_ops, integer_product_ops, wrapper_ops, block_ops, code_ops,
    gguf_ops,     quantized_layer_ops, NULL,
};
