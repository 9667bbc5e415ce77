/* The objects behind the public handles. */
#ifndef LINNET_SESSION_SESSION_H
#define LINNET_SESSION_SESSION_H

#include "onnx/read_model.h"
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
    ref_count references;
    model_facts *facts;
    model_file file;
};

/* What one axis of one input must be. */
typedef struct {
    int64_t size; /* -1 if free */
    size_t input; /* the first axis that has the same name; itself if there is none before */
    int axis;
} axis_rule;

struct linnet_session {
    region memory;
    linnet_env *env;
    model_facts *facts;
    const linnet_info *info; /* that of `facts`, unless overrides.c made the session */
    const struct op *own_ops;
    struct overrides *overrides; /* null unless the model has overridable inputs */
    schedule *schedule;
    idle_entry idle;
    int threads;
    axis_rule (*rules)[MAX_RANK]; /* for each input */
};

/* For a session whose `env`, `facts`, `info` and `own_ops` are set. It changes `g`. */
linnet_status *session_compile(linnet_session *session, graph *g, const linnet_options *options,
                               const selection *chosen);
/* The arguments of linnet_session_run_with, with one input for each of the session's. */
linnet_status *session_run(linnet_session *session, const linnet_run_options *options,
                           linnet_tensor *const *inputs, size_t input_count,
                           linnet_tensor **outputs, size_t output_count);

/* ---- overrides.c ---- */

/* Keeps what it takes to compile the model again, if it has overridable inputs. */
linnet_status *overrides_prepare(linnet_session *session, const linnet_model *model,
                                 const linnet_options *options);
void overrides_destroy(struct overrides *o);
void overrides_trim(struct overrides *o);
/* `inputs` has an entry for each input and each overridable one. */
linnet_status *overrides_run(linnet_session *session, const linnet_run_options *options,
                             linnet_tensor *const *inputs, linnet_tensor **outputs,
                             size_t output_count);

/* ---- inputs.c ---- */

/* Sets the session's rules, and gives the graph's inputs the shapes that follow from them. */
linnet_status *declare_inputs(linnet_session *session, const linnet_options *options, graph *g);
linnet_status *check_inputs(const linnet_session *session, linnet_tensor *const *inputs,
                            size_t count);

/* Seeded inputs that the rules allow, with free axes of 1. Release them even after a failure. */
linnet_status *make_up_inputs(const linnet_session *session, linnet_tensor **inputs);

#endif
