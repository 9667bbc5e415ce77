/* One OrtEp: a plugin's state for one compiled model. */
#ifndef LINNET_PLUGIN_INSTANCE_H
#define LINNET_PLUGIN_INSTANCE_H

#include "platform/locks.h"
#include "plugin/graph.h"
#include "plugin/kernels/pool.h"
#include "plugin/layout.h"
#include "plugin/library.h"

/* Nodes that the plugin fused. */
typedef struct {
    bool drops_constants;
    OrtGraph *fused; /* holds the one node that stands for them */
    OrtNodeComputeInfo *info;
} fused_group;

typedef struct plugin_instance {
    kernel_services services; /* first, so that the two convert */
    ref_count references;
    struct plugin_instance *next; /* of its session */
    region memory;
    const OrtEpDevice *device; /* its library is retained */
    plugin_session *session;   /* null for one that was made through Linnet's own API */
    OrtSessionOptions *options;
    OrtRunOptions *no_run_options;
    OrtLogger logger;
    OrtEp *ep;
    fused_group *groups;
    OrtNodeComputeInfo **infos; /* as Compile gave them */
    size_t group_count;
    OrtSyncStream *stream;             /* null unless the plugin has streams */
    const OrtKernelRegistry *registry; /* null unless it has kernels; the next four are theirs */
    OrtAllocator *allocator, *weight_allocator; /* for its working memory */
    block_pool pools[2];                        /* by memory_side */
    size_t kernel_part_count;
    bool is_exclusive; /* no kernel of another instance may run beside its own */
    bool is_serial;    /* one run at a time */
    os_mutex run_lock;
} plugin_instance;

OrtStatus *instance_create(const OrtEpDevice *d, const linnet_compile_options *options,
                           plugin_instance **out);
void instance_release(plugin_instance *instance);

/* Surround other uses of its kernels than runs. The second is false if a run is in progress. */
void instance_lock(plugin_instance *instance);
bool instance_try_lock(plugin_instance *instance);
void instance_unlock(plugin_instance *instance);

/* Whether the plugin wants this operator with its channels last, if it wants any so. */
OrtStatus *instance_wants_channels_last(const plugin_instance *instance, const linnet_node *n,
                                        bool *out);
OrtStatus *instance_preferred_layout(const plugin_instance *instance, OrtEpDataLayout *out);

/* Tells the plugin that a run begins or ends. The end takes over `status`, and gives the first
 * failure. */
OrtStatus *instance_begin_run(plugin_instance *instance, const OrtRunOptions *options);
OrtStatus *instance_end_run(plugin_instance *instance, const OrtRunOptions *options,
                            OrtStatus *status);

/* ---- session.c ---- */

struct plugin_session {
    const OrtSessionOptions *options;
    const OrtLogger *logger;
    kernel_services *services;
    bool has_contexts;
    os_mutex lock;
    plugin_instance *instances; /* under the lock, newest first; each is retained */
};

/* Retains the instance until the session is destroyed. */
void session_add_instance(plugin_session *session, plugin_instance *instance);
/* Those of this thread's run. Null if it has none. */
const OrtRunOptions *session_run_options(void);
/* Begins the run for the instance, unless this thread's run has done so. */
OrtStatus *session_join_run(plugin_instance *instance);

/* ---- claim.c ---- */

/* What a plugin takes of a graph. Start from {0}, and call claim_free even after a failure. */
typedef struct {
    rewritten_graph rewritten; /* which may be the engine's own */
    OrtGraph *shown;           /* the rewritten graph, as the plugin was shown it */
    size_t *group_of;          /* by node of `shown` */
    /* Null without kernels. By node of the engine's graph, with theirs after the fused groups. */
    size_t *kernel_group_of;
    map sizes;            /* the names of the values that the host derives from shapes */
    const char **reasons; /* by node of the engine's graph; null for one that is taken */
} plugin_claim;

/* Of a node of `shown`. */
static inline size_t claim_group(const plugin_claim *claim, size_t index) {
    return claim->kernel_group_of ? claim->kernel_group_of[claim->rewritten.origins[index].node]
                                  : claim->group_of[index];
}

/* Also sets the instance's `groups`, without their contents. */
OrtStatus *claim_nodes(plugin_instance *instance, region *memory, const linnet_graph *graph,
                       const unsigned char *offered, const linnet_info *model, const char *path,
                       plugin_claim *out);
/* Asks a plugin that fuses nothing which nodes it has kernels for. */
OrtStatus *claim_kernels(plugin_instance *instance, region *memory, const linnet_graph *graph,
                         const linnet_info *model, const bool **has_kernel);
void claim_free(plugin_claim *claim);

/* ---- executable.c ---- */

/* Copies a constant into the device's working memory, or else into the host's. */
OrtStatus *upload_constant(const plugin_instance *instance, const linnet_value *v, bool on_host,
                           OrtValue **out);

/* `part` says which input and output of a run is which. */
OrtStatus *executable_create(plugin_instance *instance, const fused_group *group,
                             const linnet_graph *part, linnet_executable **out);

#endif
