/* float32 activations and arithmetic, alone and as the links of a chain. */
#ifndef LINNET_CPU_ELEMENTWISE_ELEMENTWISE_H
#define LINNET_CPU_ELEMENTWISE_ELEMENTWISE_H

#include "cpu/cpu.h"
#include "ops/walk.h"

/* What one node does to each element. */
typedef struct {
    enum { OF_ACTIVATION, OF_SQUARE, OF_TWO } form;
    activation activation;

    binary_kind kind;
} element_rule;

/* As activation_of, but also for the functions that only the CPU has kernels for. */
bool cpu_activation_of(const node *n, activation *a);
bool element_rule_of(const node *n, element_rule *rule);
/* For a rule of one operand. `y` may be `x`. */
void apply_to_one(instruction_set isa, const element_rule *rule, float *y, const float *x,
                  size_t count);

/* An operand that broadcasts, as the first of a walk. */
typedef struct {
    const walk *walk;
    const float *data;
    bool comes_first;
} other_operand;

/* For a rule of two. `x` and `y` hold just the elements of `part`, and may be the same. */
void apply_to_two(instruction_set isa, binary_kind kind, float *y, const float *x,
                  other_operand other, range part);

/* Joins element-wise nodes that feed only each other, so that their results stay in the first
 * cache. */
linnet_status *fuse_chains(graph *g);

#endif
