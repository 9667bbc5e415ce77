/* The objects behind the public handles. */
#ifndef LINNET_SESSION_SESSION_H
#define LINNET_SESSION_SESSION_H

#include "session/schedule.h"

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

/* What one axis of one input must be. */
typedef struct {
    int64_t size; /* -1 if free */
    size_t input; /* the first axis that has the same name; itself if there is none before */
    int axis;
} axis_rule;

struct linnet_session {
    linnet_env *env;
    model_facts *facts;
    schedule *schedule;
    idle_entry idle;
    int threads;
    axis_rule (*rules)[MAX_RANK]; /* for each input */
};

/* Sets the session's rules, and gives the graph's inputs the shapes that follow from them. */
linnet_status *declare_inputs(linnet_session *session, const linnet_options *options, graph *g);
linnet_status *check_inputs(const linnet_session *session, linnet_tensor *const *inputs,
                            size_t count);

/* Seeded inputs that the rules allow, with free axes of 1. Release them even after a failure. */
linnet_status *make_up_inputs(const linnet_session *session, linnet_tensor **inputs);

#endif
