/* Support vector machines, laid out as LIBSVM has them. */
#ifndef LINNET_OPS_ML_SVM_H
#define LINNET_OPS_ML_SVM_H

#include "ops/ml/predictor.h"

enum { SVM_LINEAR, SVM_POLY, SVM_RBF, SVM_SIGMOID };

/* A decision is its rho, plus coefficients times kernel values over these two ranges of vectors. */
typedef struct {
    range vectors[2];
    const float *coefficients[2]; /* for all vectors, not only those in the range */
} decision_terms;

/* A classifier makes a decision for each pair of classes, and a regressor makes one. */
typedef struct support_vectors {
    int kernel;
    float gamma, coef0, degree;
    size_t count, classes; /* a regressor has no classes */
    const float *vectors, *rho;
    const decision_terms *terms;  /* for each of the predictor's scores */
    const float *prob_a, *prob_b; /* null unless the results are probabilities */
} support_vectors;

/* The kernel's value, from a squared distance for SVM_RBF and else from a dot product. */
double svm_kernel(const support_vectors *m, double measure);
/* The numbers that svm_finish needs, of which the decisions are the first. */
size_t svm_room(const predictor *p);
void svm_finish(const op_call *c, size_t row, double *decisions);

#endif
