/* The microkernels of reductions, searches and running sums of types other than float32, under the
 * rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_REDUCE_TYPED_H
#define LINNET_CPU_MICROKERNELS_REDUCE_TYPED_H

#include "cpu/microkernels/reduce/reduce.h"

/* As a lane_block. A step may wrap, to run a lane backwards. */
typedef struct {
    const void *x;
    size_t length, step, lanes, lane_step;
    bool columns;
} typed_block;

typedef enum {
    FOLD_OF_SUM,
    FOLD_OF_SIZES,
    FOLD_OF_SQUARES,
    FOLD_OF_PRODUCT,
    FOLD_OF_MAX,
    FOLD_OF_MIN,
    FOLD_OF_WIDE_SUM, /* in 64 bits, for the sake of a mean */
    /* These two sum in float64, whatever the type. */
    FOLD_OF_REAL_SUM,
    FOLD_OF_REAL_SQUARES,
    TYPED_FOLDS
} typed_fold_kind;

typedef struct {
    /* Folds each lane into its total, which it starts afresh if `is_first`. */
    void (*fold)(const typed_block *block, bool is_first, void *totals);
    linnet_type total_type;
} typed_fold;

/* A member is null where there is no loop. */
typedef struct {
    linnet_type type;
    typed_fold folds[TYPED_FOLDS];
    /* The first place of each lane's extreme, which a NaN is. */
    void (*search)(const typed_block *block, bool least, int64_t *places);
    /* `y` is laid out like the block. */
    void (*accumulate)(const typed_block *block, bool exclusive, void *y);
} typed_folds;

typedef struct {
    const typed_folds *rows; /* the last has no type */
} typed_fold_config;

/* For each lane of float64: y = (x - shift) / divisor, or e^(x - shift) if there are no divisors.
 * `y` is laid out like the block, and may be it. */
typedef struct {
    void (*map)(const typed_block *block, const double *shifts, const double *divisors, double *y);
    /* Adds each lane's e^(x - shift), where no x is above the shift, to its total. Terms of exactly
     * 1 are added first, so that a total that starts at -1 keeps the digits of the others. */
    void (*sum_exponentials)(const typed_block *block, const double *shifts, double *totals);
    /* Divides the totals, and then takes their square roots if `root`. */
    void (*finish)(double *totals, size_t count, double divisor, bool root);
    /* y = (x - shift) * scale + offset. `y` may be `x`. */
    void (*scale_row)(double *y, const double *x, size_t count, double shift, double scale,
                      double offset);
} double_map_config;

DECLARE_CONFIGS(double_map_config, double_map_config);

static inline const double_map_config *double_map_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, double_map_config);
}

DECLARE_CONFIGS(typed_fold_config, typed_fold_config);

static inline const typed_folds *typed_folds_for(instruction_set isa) {
    return CONFIG_FOR(isa, typed_fold_config)->rows;
}

#endif
