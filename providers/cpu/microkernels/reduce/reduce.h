/* The microkernels of reductions and searches, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_REDUCE_REDUCE_H
#define LINNET_CPU_MICROKERNELS_REDUCE_REDUCE_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    float (*sum)(const float *x, size_t count);
} sum_config;

DECLARE_CONFIGS(sum_config, sum_config);

static inline const sum_config *sum_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, sum_config);
}

enum { MOST_LANES = 256 };
/* Rows this short are quicker to turn into columns than to fold across a vector. */
enum { SHORT_ROW = 12 };

/* Up to MOST_LANES lanes of numbers. They are columns, side by side, or else `step` is 1. */
typedef struct {
    const float *x;
    size_t length, step, lanes, lane_step;
    bool columns;
} lane_block;

/* Folds each lane into its total, which starts at `start`. */
typedef struct {
    void (*fold)(const lane_block *block, const float *shifts, double *totals);
    double start;
} fold_config;

/* Each fold is a config of its own, so that a small build has only those that it uses. */
typedef const fold_config *fold_getter(instruction_set isa);

#define DECLARE_FOLD(name, getter)                                                                 \
    DECLARE_CONFIGS(fold_config, name);                                                            \
    static inline const fold_config *getter(instruction_set isa) {                                 \
        return CONFIG_FOR(isa, name);                                                              \
    }

DECLARE_FOLD(sum_fold, sum_fold_for)
DECLARE_FOLD(abs_sum_fold, abs_sum_fold_for)
DECLARE_FOLD(product_fold, product_fold_for)
DECLARE_FOLD(max_fold, max_fold_for)
DECLARE_FOLD(min_fold, min_fold_for)
/* The sum of squares of x - shift. */
DECLARE_FOLD(squares_fold, squares_fold_for)
/* The sum of exp(x - shift), where no x is above the shift. From its start, it leaves out the 1 of
 * the largest term. */
DECLARE_FOLD(exp_fold, exp_fold_for)
/* The first or last place of a number that equals the shift or is NaN, in lanes of up to 2^24. */
DECLARE_FOLD(first_fold, first_fold_for)
DECLARE_FOLD(last_fold, last_fold_for)

/* For each lane: y = (x - shift) * scale + offset. */
typedef struct {
    float shifts[MOST_LANES], scales[MOST_LANES], offsets[MOST_LANES];
} lane_map;

typedef struct {
    /* In these two, `y` is laid out like the block. A negative step runs a lane backwards.
     * `accumulate` takes any number of columns that are no longer than SHORT_ROW. */
    void (*map)(const lane_block *block, const lane_map *map, float *y);
    void (*accumulate)(const lane_block *block, bool exclusive, float *y);
} lane_config;

DECLARE_CONFIGS(lane_config, lane_config);

static inline const lane_config *lane_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, lane_config);
}

typedef struct {
    /* Rounds the scaled totals, or their square roots. */
    void (*finish)(float *y, const double *totals, size_t count, double scale, bool root);
} totals_config;

DECLARE_CONFIGS(totals_config, totals_config);

static inline const totals_config *totals_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, totals_config);
}

typedef struct {
    /* One over each total, or over its square root. A total of 0 gives 0. */
    void (*invert)(float *y, const double *totals, size_t count, bool root);
} inverse_config;

DECLARE_CONFIGS(inverse_config, inverse_config);

static inline const inverse_config *inverse_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, inverse_config);
}

#endif
