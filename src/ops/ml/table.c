#include "ops/table.h"

extern const op encoder_ops[], feature_ops[], linear_model_ops[], map_ops[], ngram_ops[],
    string_ops[], svm_ops[], tokenizer_ops[], tree_ops[];

const op *const classical_families[] = {encoder_ops, feature_ops, linear_model_ops, map_ops,
                                        ngram_ops,   string_ops,  svm_ops,          tokenizer_ops,
                                        tree_ops,    NULL};
