/* The attributes of the operators that prepare numeric features. */
#ifndef LINNET_OPS_ML_FEATURES_H
#define LINNET_OPS_ML_FEATURES_H

#include "ops/ml/lists.h"

enum { NORM_MAX, NORM_L1, NORM_L2 };

typedef struct {
    float_list offset, scale, imputed_value_floats;
    int_list imputed_value_int64s, inputdimensions;
    int64_t replaced_value_int64;
    float replaced_value_float, threshold;
    int norm;
} feature_params;

/* Normalizer, for one row of the call's input. */
void normalize_features(const op_call *c, size_t row);

#endif
