/* The logistic function and its relatives, for plain kernels. */
#ifndef LINNET_OPS_ELEMENTWISE_LOGISTIC_H
#define LINNET_OPS_ELEMENTWISE_LOGISTIC_H

#include <math.h>

static inline double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double softplus(double x) {
    return x > 40 ? x : log1p(exp(x));
}

static inline double silu(double x) {
    return x / (1 + exp(-x));
}

#endif
