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
    bool is_file, maps_files;
} model_facts;

void facts_release(model_facts *facts);

struct linnet_model {
    ref_count references;
    model_facts *facts;
    model_file file;
    const linnet_outline *outline; /* null unless it was asked for */
};

/* linnet_model_load_with, for bytes that are slices already. `held` may be null. */
linnet_status *model_load_held(const linnet_load_options *given, held_files *held,
                               linnet_model **out);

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
    const linnet_info *info; /* that of `facts`, unless variants.c made the session */
    const char *path;        /* of the model; null if it came from memory */
    bool maps_files;
    const struct op *own_ops;
    graph *kept;               /* for variants: the model, with its overridables after its inputs */
    struct variants *variants; /* null if no run can need one */
    struct sized_variants *sized; /* null unless a device needs fixed shapes that the model lacks */
    struct overflow_guard *overflows; /* null unless the CPU may repeat a float16 device's runs */
    struct later_report *report;      /* null if neither of those is there */
    struct weight_pool *pool;         /* null if it has nothing to share weights with */
    bool loose_axes;                  /* axes of one name are not taken to be equal */
    schedule *schedule;
    idle_entry idle;
    linnet_workers *workers; /* null for the environment's */
    int threads;
    bool threads_were_chosen;
    bool flushes_denormals;
    size_t memory_limit;
    axis_rule (*rules)[MAX_RANK]; /* for each input */
};

/* For a session whose `env`, `facts`, `info` and `own_ops` are set. It changes `g`, whose inputs
 * have been declared and whose weights have been fetched. */
linnet_status *session_compile(linnet_session *session, graph *g, const linnet_options *options,
                               const selection *chosen);

typedef struct {
    const linnet_run_options *options;
    linnet_tensor *const *inputs; /* checked */
    linnet_tensor **outputs;
    size_t output_count;
    strbuf *overflow; /* as for schedule_run */
} run_request;

linnet_status *session_check_outputs(const linnet_session *session, const run_request *r);
linnet_status *session_run(linnet_session *session, const run_request *r);

/* ---- weights.c ---- */

/* Has the CPU gather from the large tables of external data where they lie. */
linnet_status *leave_large_tables(graph *g, const linnet_options *options);
/* Turns the large weights into kept weights, which clones of `g` then share. */
linnet_status *keep_weights(graph *g);
/* Gives elements to the constants that are unread or kept weights. */
linnet_status *fetch_weights(graph *g, int threads);
/* After compiling, the few weights that a `kept` graph still holds, such as scales, may each hold
 * on to a huge page of the file's copy. This copies them out. */
linnet_status *compact_kept_weights(const graph *kept);
/* Shares what is left of the weights of a session's `kept` graph, once that has been compiled. */
linnet_status *share_kept_weights(const linnet_session *session, bool owns_bodies);
/* Drops the model's hold on its large weights. Variants need those of its subgraphs. */
void spend_model(linnet_model *model, bool has_variants);

/* ---- variants.c ---- */

/* Keeps what else it takes to compile the model again, for a session that has a `kept` graph. */
linnet_status *variants_prepare(linnet_session *session, const linnet_options *options,
                                const selection *chosen);
void variants_destroy(struct variants *o);
void variants_trim(struct variants *o);
/* `fed` is null, or has an entry for each overridable. It takes over check_linked_axes' answer. */
linnet_status *variants_run(linnet_session *session, const run_request *r,
                            linnet_tensor *const *fed, linnet_status *unequal, bool on_cpu);
/* A session for inputs of exactly these shapes, which the caller releases before the owner. */
linnet_status *variants_compile_for(const linnet_session *owner, const tensor *shapes,
                                    linnet_session **out);

/* Releases such a session while others may be compiling. It accepts null. */
void variants_release(const linnet_session *owner, linnet_session *compiled);

/* ---- sized_variants.c ---- */

linnet_status *sized_prepare(linnet_session *session, graph *simplified, bool needs_device);
/* Compiles for these inputs now. */
linnet_status *sized_compile_for(linnet_session *session, linnet_tensor *const *inputs);
/* Leaves `*is_done` false if the session's own schedule has to answer. */
linnet_status *sized_run(linnet_session *session, const run_request *r, bool *is_done);
void sized_trim(struct sized_variants *s);
void sized_destroy(struct sized_variants *s);

/* ---- later_report.c: the placement of a session whose runs change it ---- */

linnet_status *later_report_create(linnet_session *session);
void later_report_destroy(struct later_report *r);
const linnet_placement *later_placement(const struct later_report *r);
const char *later_description(const struct later_report *r);
/* Shows the nodes of this schedule, which must last as long as the session. */
void later_report_show(struct later_report *r, const schedule *s);
/* Only the first few notes are kept. */
void later_report_note(struct later_report *r, const char *format, ...) PRINTF_LIKE(2, 3);

/* ---- run.c ---- */

/* After runs that overflow one after another, the CPU takes more and more runs in between. */
typedef struct overflow_guard {
    atomic_uint in_a_row;
    atomic_int runs_to_skip;
    atomic_bool is_noted;
} overflow_guard;

/* ---- inputs.c ---- */

/* Sets the session's rules, and gives the graph's inputs the shapes that follow from them. */
linnet_status *declare_inputs(linnet_session *session, const linnet_options *options, graph *g);
linnet_status *check_inputs(const linnet_session *session, linnet_tensor *const *inputs,
                            size_t count);

/* Whether some inputs could need a variant: see variants.c. */
bool guesses_at_shapes(const linnet_session *session);
bool has_free_sizes(const linnet_session *session);
bool is_scalar_port(const linnet_port *port);
bool has_shaped_scalar(const linnet_session *session, linnet_tensor *const *inputs);
/* For inputs that have been checked. */
linnet_status *check_linked_axes(const linnet_session *session, linnet_tensor *const *inputs);

/* Seeded inputs that the rules allow, with free axes of 1. Release them even after a failure. */
linnet_status *make_up_inputs(const linnet_session *session, linnet_tensor **inputs);

#endif
