/* Moves nodes to the channels-last layout, for any provider that wants it.
 *
 * The provider picks the nodes, and takes them in running order. Each gets a Transpose before its
 * inputs and one after its outputs. Where one would undo the other the value between them is read
 * directly, so a run of moved nodes is left with Transposes only at its ends. */
#ifndef LINNET_PASSES_CONV_LAYOUT_H
#define LINNET_PASSES_CONV_LAYOUT_H

#include "graph/graph.h"

/* What differs between providers. One may embed this in a struct of its own. */
typedef struct layout_rewriter layout_rewriter;
struct layout_rewriter {
    graph *g;
    /* Inserts a Transpose of `v` before `at`. `v` has a rank of `rank`, unless the provider moves
     * inputs that are broadcast. */
    linnet_status *(*add_transpose)(const layout_rewriter *self, node *at, value *v, int rank,
                                    bool to_last, value **result);
    /* Whether `n` is a Transpose in this direction that `at` may read from or read around. */
    bool (*can_reuse)(const layout_rewriter *self, const node *n, const node *at, int rank,
                      bool to_last);
};

/* The axis that ends up at `axis` when the channels go to the end, or come back from there. */
int layout_source_axis(int axis, int rank, bool to_last);
/* Sets `to` to the type and shape that such a Transpose gives. */
void layout_transpose_shape(tensor *to, const tensor *from, bool to_last);

/* Whether `v` is a channels-last value that was transposed back. */
bool layout_was_last(const layout_rewriter *r, const node *at, const value *v, int rank);
/* `v` with its channels last, if the graph has that already, and else null. */
value *layout_find_last(const layout_rewriter *r, const node *at, const value *v, int rank);
/* The same, made before `at` if need be. */
linnet_status *layout_make_last(const layout_rewriter *r, node *at, value *v, int rank,
                                value **out);

/* Makes the node read this input with its channels last. */
linnet_status *layout_move_input(const layout_rewriter *r, node *n, size_t slot, int rank);
/* Makes the node write its outputs of this rank so, and transposes them back for their readers. */
linnet_status *layout_move_outputs(const layout_rewriter *r, node *n, int rank);

#endif
