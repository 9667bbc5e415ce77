/* Editing a graph that has just been read, whose nodes are unbound and whose values have no shapes.
 * New nodes have real attributes, so that any provider can take them and they can be saved. */
#ifndef LINNET_PASSES_CONV_SKETCH_H
#define LINNET_PASSES_CONV_SKETCH_H

#include "graph/graph.h"

/* Once it has run out of memory, editing does nothing and gives null. */
typedef struct {
    graph *g;
    int opset;     /* the model's */
    node *subject; /* names what is added */
    node *before;  /* where it is added; null appends */
    bool out_of_memory;
} sketch;

/* Null unless the node has it, of this kind. */
const attribute *sketch_attribute(const node *n, const char *name, attribute_kind kind);
int64_t sketch_int(const node *n, const char *name, int64_t fallback);

/* These change the subject. Binding refuses any attribute that its new operator does not have. */
void sketch_rename(sketch *s, const char *op_type, int since);
void sketch_drop(sketch *s, const char *name, attribute_kind kind);
void sketch_set_text(sketch *s, const char *name, const char *text);
void sketch_set_input(sketch *s, size_t slot, value *v);

/* To convert what the subject gives: take its fresh output, build on that, and give the last result
 * the place of the old output. */
value *sketch_detach(sketch *s, value **old);
void sketch_reattach(sketch *s, value *old, value *converted);

value *sketch_constant(sketch *s, const tensor *like, const void *elements);
value *sketch_list(sketch *s, const int64_t *items, int count);
/* A standard operator as it has been since that opset. `a` may be null. */
value *sketch_node(sketch *s, const char *op_type, int since, value *const *inputs, size_t count,
                   const attribute *a);
value *sketch_transpose(sketch *s, value *x, const int64_t *order, int rank);
/* Moves axis 1 to the end, or back. */
value *sketch_move_channels(sketch *s, value *x, int rank, bool to_last);

#endif
