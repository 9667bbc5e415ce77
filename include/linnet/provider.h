/* How Linnet talks to whatever computes: the CPU provider is reached through these structs alone.
 *
 * Every struct that a provider fills starts with its size, so that fields can be appended.
 * Arguments are borrowed for the call, and the receiver copies what it keeps. An object is freed
 * through its own `destroy`, and a provider is destroyed after all of its executables.
 */
#ifndef LINNET_PROVIDER_H
#define LINNET_PROVIDER_H

#include <linnet/linnet.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LINNET_PROVIDER_VERSION 1

/* Standard ONNX with types and shapes inferred, constants folded and nodes in running order. */
typedef struct linnet_graph linnet_graph;

/* Elements that somebody else owns. */
typedef struct linnet_view {
    linnet_type type;
    size_t rank;
    const int64_t *dims;
    void *data;
} linnet_view;

/* One call of an executable. */
typedef struct linnet_execution linnet_execution;
struct linnet_execution {
    size_t size;
    /* The graph's input at `index`, already checked against its declared type and shape. */
    void (*input)(const linnet_execution *self, size_t index, linnet_view *view);
    /* Sets `view->data` to the memory for an output, given the rest of `view`. Call it once for
     * each output. */
    linnet_status *(*output)(const linnet_execution *self, size_t index, linnet_view *view);
    /* Null unless the caller wants to hear of each step. */
    void (*on_step)(void *context, const linnet_step *step);
    void *step_context;
};

/* A compiled graph. Many threads may call `execute` at once. */
typedef struct linnet_executable linnet_executable;
struct linnet_executable {
    size_t size;
    void (*destroy)(linnet_executable *self);
    linnet_status *(*execute)(linnet_executable *self, const linnet_execution *execution);
};

typedef struct linnet_compile_options {
    size_t size;
    int threads; /* at least 1 */
    int plain;   /* as in linnet_options */
} linnet_compile_options;

typedef struct linnet_provider linnet_provider;
struct linnet_provider {
    size_t size;
    uint32_t version;        /* LINNET_PROVIDER_VERSION */
    const char *description; /* for people, such as "cpu (avx2)" */
    void (*destroy)(linnet_provider *self);
    linnet_status *(*compile)(linnet_provider *self, const linnet_graph *graph,
                              const linnet_compile_options *options,
                              linnet_executable **executable);
};

#ifdef __cplusplus
}
#endif

#endif
