/* The searches' passes over a row of scores, with the microkernels of reductions. */
#include "cpu/microkernels/reduce/reduce.h"
#include "cpu/registry.h"
#include "ops/generation/generation.h"

typedef struct {
    score_kernels interface; /* first, so that the two convert */
    instruction_set isa;
} tuned_scores;

static instruction_set set_of(const score_kernels *self) {
    return ((const tuned_scores *)self)->isa;
}

static lane_block one_lane(const float *x, size_t count) {
    return (lane_block){x, count, 1, 1, count};
}

static double fold_row(const fold_config *config, const float *x, size_t count, float shift) {
    const float shifts[WIDEST_VECTOR] = {shift};
    lane_block block = one_lane(x, count);
    double total = config->start;
    config->fold(&block, shifts, &total);
    return total;
}

static float find_largest(const score_kernels *self, const float *x, size_t count) {
    return (float)fold_row(max_fold_for(set_of(self)), x, count, 0);
}

static float find_log_sum(const score_kernels *self, const float *x, size_t count, float top) {
    return (float)log1p(fold_row(exp_fold_for(set_of(self)), x, count, top));
}

static void shift_row(const score_kernels *self, float *y, const float *x, size_t count, float less,
                      float more) {
    lane_block block = one_lane(x, count);
    lane_config_for(set_of(self))->map(&block, &(lane_map){{less}, {1}, {more}}, y);
}

/* The node keeps its own kernel and state, which run its subgraphs. */
static linnet_status *prepare_scores_kernels(compiler *cc, node *n, const kernel **chosen,
                                             const void **state) {
    tuned_scores tuned = {{find_largest, find_log_sum, shift_row}, cc->target.isa};
    generation_params *p = n->params;
    NEED(p->kernels = region_copy(&cc->g->memory, &tuned, 1, sizeof tuned));
    (void)chosen;
    (void)state;
    return NULL;
}

const kernel_candidate generation_candidate = {"generation", "", NULL, prepare_scores_kernels};
