/* Operators of the caller's own, which run on the CPU. docs/custom-operators.md has an example. */
#ifndef LINNET_OPERATOR_H
#define LINNET_OPERATOR_H

#include <linnet/provider.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What is known of an output before a run. */
typedef struct linnet_output_shape {
    linnet_type type;
    int rank; /* -1 if only a run will tell */
    /* -1 for a free size. A negative size copied from an input says that the two are equal. */
    int64_t dims[LINNET_MAX_RANK];
} linnet_output_shape;

/* One run of one node. It and its tensors are valid during the callback. */
typedef struct linnet_call linnet_call;

/* Null for an omitted input. Its elements must not be written. */
LINNET_API const linnet_tensor *linnet_call_input(const linnet_call *call, size_t index);
/* Makes an output, once, and lends it for the caller to fill. */
LINNET_API linnet_status *linnet_call_output(linnet_call *call, size_t index, const int64_t *dims,
                                             size_t rank, linnet_tensor **output);

/* A session copies this, but `context` must outlive the session. An operator in ONNX's own domain
 * or another that Linnet has must have a name of its own. Fail with linnet_status_create. */
typedef struct linnet_operator {
    size_t size;
    const char *domain, *name;
    int since; /* the domain's first version with this meaning; the latest that fits is used */
    void *context;
    /* Sets each output's type, and what it can of its shape. They start with rank -1 and the type
     * that the file declares, or else that of the first input, so this may be null. It may be
     * called more than once for a node. */
    linnet_status *(*infer)(void *context, const linnet_node *node, linnet_output_shape *outputs);
    /* May be null, and the state is then `context`. Called once for each node of a session. */
    linnet_status *(*create)(void *context, const linnet_node *node, void **state);
    /* Makes every output that the node has. Concurrent runs of a session share the state. */
    linnet_status *(*run)(void *state, linnet_call *call);
    void (*destroy)(void *state); /* may be null; called only for what `create` made */
} linnet_operator;

#ifdef __cplusplus
}
#endif

#endif
