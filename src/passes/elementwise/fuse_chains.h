/* Joins element-wise nodes that feed only each other into one Chain node, so that the results
 * between them are never stored. The provider says what each link computes, and what its kernel can
 * take. */
#ifndef LINNET_PASSES_ELEMENTWISE_FUSE_CHAINS_H
#define LINNET_PASSES_ELEMENTWISE_FUSE_CHAINS_H

#include "ops/op.h"

enum { MOST_LINKS = 16, LINK_OPERANDS = 3, INSTRUCTION_BYTES = 48 };
/* In place of an operand: the result of the link before. Also for an operand that a link lacks. */
enum { PREVIOUS_LINK = -1 };

typedef struct {
    int8_t from[LINK_OPERANDS];                   /* one of the node's inputs, or PREVIOUS_LINK */
    unsigned char instruction[INSTRUCTION_BYTES]; /* the provider's own, to use with memcpy */
} fused_link;

/* The params of a Chain, whose inputs broadcast to its output. */
typedef struct {
    int mode; /* the provider's own; only chains of one mode are joined */
    int link_count;
    fused_link links[MOST_LINKS];
} chain_params;

extern const op chain_op;

typedef struct {
    /* Gives the links of one node that is not a Chain, or false to leave it alone. They start as
     * zeros. */
    bool (*translate)(const node *n, chain_params *links);
    /* Whether the kernel can run these links, which no longer store `between`. */
    bool (*accepts)(const chain_params *joined, const value *between);
    int most_operands; /* up to MOST_LINKS */
} chain_rules;

/* Chains are given a `mark` of 0. */
linnet_status *fuse_elementwise_chains(graph *g, const chain_rules *rules);

#endif
