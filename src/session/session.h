/* The objects behind the public handles. */
#ifndef LINNET_SESSION_SESSION_H
#define LINNET_SESSION_SESSION_H

#include "graph/graph.h"

#include <linnet/provider.h>

/* Shared by a model and its sessions, so that a session does not keep the model's weights. */
typedef struct {
    ref_count references;
    region memory;
    linnet_info info;
    const char *origin; /* the path, or words that stand for it, for messages */
} model_facts;

void facts_release(model_facts *facts);

struct linnet_model {
    model_facts *facts;
    graph *g;
};

struct linnet_env {
    ref_count references;
    linnet_provider *cpu;
};

/* A reference to `env`, or to the environment that sessions without one share. */
linnet_status *env_acquire(linnet_env *env, linnet_env **out);

/* What one axis of one input must be. */
typedef struct {
    int64_t size; /* -1 if free */
    size_t input; /* the first axis that has the same name; itself if there is none before */
    int axis;
} axis_rule;

struct linnet_session {
    linnet_env *env;
    model_facts *facts;
    linnet_executable *executable;
    int threads;
    axis_rule (*rules)[MAX_RANK]; /* for each input */
};

/* Sets the session's rules, and gives the graph's inputs the shapes that follow from them. */
linnet_status *declare_inputs(linnet_session *session, const linnet_options *options, graph *g);
linnet_status *check_inputs(const linnet_session *session, linnet_tensor *const *inputs,
                            size_t count);

/* Copies a caller's struct that starts with its size over a zeroed one of ours. */
linnet_status *read_sized(void *ours, size_t size, const void *theirs);

#endif
