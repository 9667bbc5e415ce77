/* The interface between Linnet and whatever computes. docs/providers.md walks through it.
 *
 * Structs start with their size and only grow at the end; the version changes if that is not
 * enough. Arguments are borrowed for the call, and the receiver copies what it keeps. Whoever made
 * an object frees it. Any function may be called from many threads at once. A provider is destroyed
 * after all its executables and memory, and its library is closed after that.
 */
#ifndef LINNET_PROVIDER_H
#define LINNET_PROVIDER_H

#include <linnet/linnet.h>
#include <linnet/save.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LINNET_PROVIDER_VERSION 1

/* ---- What Linnet lends. It lasts as long as the provider. ---- */

typedef struct linnet_block linnet_block;

typedef struct linnet_host {
    size_t size;
    uint32_t version;
    /* How a provider without the kit makes a status, and frees one that it does not return. */
    linnet_status *(*fail)(linnet_code code, const char *format, ...);
    void (*free_status)(linnet_status *status);
    /* Memory from an allocator in linnet_compile_options. A released block is not reused before the
     * work that was queued until then has finished. */
    linnet_status *(*allocate)(linnet_allocator *allocator, size_t size, linnet_block **block,
                               void **data);
    void (*release)(linnet_block *block);
    /* Names the sources of Linnet's own kit. The `internal` fields below are the kit's: it follows
     * one only if the `kit_build` beside it is its own, and else makes do with the other fields. */
    const char *kit_build;
} linnet_host;

/* ---- A graph: standard ONNX, with shapes inferred, constants folded and nodes in order ---- */

typedef struct linnet_value {
    const char *name;
    size_t index; /* below the graph's value_count */
    linnet_type type;
    int rank;            /* -1 if only a run will tell */
    const int64_t *dims; /* negative for a free size; equal negative numbers are equal sizes */
    const void *data;    /* a constant's elements, at any alignment; otherwise null */
} linnet_value;

typedef struct linnet_attribute {
    const char *name;
    int kind;         /* ONNX's AttributeProto.AttributeType */
    linnet_type type; /* of the items; a string is UINT8, with its terminator counted */
    size_t count;
    /* Several strings are UINT8 too. Each is a size_t length, the bytes and a NUL, and then zeros
     * up to a multiple of sizeof(size_t). */
    const void *items;
} linnet_attribute;

typedef struct linnet_node {
    const char *name, *op_type, *domain;
    int opset;
    size_t input_count, output_count;
    /* An omitted one is null, even at the end. */
    const linnet_value *const *inputs, *const *outputs;
    size_t attribute_count; /* of those that the file gives */
    const linnet_attribute *const *attributes;
} linnet_node;

typedef struct linnet_graph {
    size_t size;
    size_t node_count, value_count, input_count, output_count;
    const linnet_node *const *nodes;
    const linnet_value *const *inputs, *const *outputs; /* constants are not among the inputs */
    const void *internal;
    const char *kit_build;
} linnet_graph;

/* ---- Running ---- */

/* Elements in the device's memory if it has any, and else in the host's. */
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
    /* The graph's input at `index`. A model's own inputs have been checked against their ports. */
    void (*input)(const linnet_execution *self, size_t index, linnet_view *view);
    /* Sets `view->data` to the memory for an output, given the rest of `view`. Call it once for
     * each output. */
    linnet_status *(*output)(const linnet_execution *self, size_t index, linnet_view *view);
    /* Null unless the caller wants to hear of each step. */
    void (*on_step)(void *context, const linnet_step *step);
    void *step_context;
    void *internal;
    const char *kit_build;
    /* Null unless the CPU can repeat the run. For a provider that `computes_in_float16`, when the
     * value of this name left that range. `execute` returns what this gives. */
    linnet_status *(*report_overflow)(const linnet_execution *self, const char *name);
    /* For an executable that `fetches_inputs`. The first is `input`, after any copy that brings the
     * elements to the host's memory or the device's. The second is `output`, in the host's. */
    linnet_status *(*fetch)(const linnet_execution *self, size_t index, int on_host,
                            linnet_view *view);
    linnet_status *(*host_output)(const linnet_execution *self, size_t index, linnet_view *view);
};

typedef struct linnet_executable linnet_executable;
struct linnet_executable {
    size_t size;
    void (*destroy)(linnet_executable *self);
    /* May return once the work is queued, if the provider has `queued`. */
    linnet_status *(*execute)(linnet_executable *self, const linnet_execution *execution);
    /* May be null. Gives back what the next run can make again. A run may be in progress. */
    void (*trim)(linnet_executable *self);
    /* Null unless the kit sets them. */
    const void *internal;
    const char *kit_build;
    /* Not 0: no input is copied ahead of `execute`, so `input` may give only its type and shape. */
    int fetches_inputs;
    const char *padding; /* as in linnet_placement */
};

typedef struct linnet_compile_options {
    size_t size;
    int threads; /* at least 1 */
    int plain;   /* as in linnet_options */
    /* By linnet_memory_kind, for those that the device has. They outlive the executable. The host's
     * may be null, which `allocate` takes as the system's memory. */
    linnet_allocator *allocators[3];
    /* The user's options for this provider, without its name in front. Refuse unknown ones. */
    const linnet_property *options;
    size_t option_count;
    const char *cache_folder; /* the environment's, which may not exist yet; "" for none */
    const linnet_info *model;
    const char *model_path;          /* "" for a model in memory */
    const linnet_save_options *save; /* null unless the model will be saved */
    void *context;                   /* the `provider_context` of linnet_options */
    uint64_t cache_limit;            /* bytes, for all of `cache_folder` */
    int maps_files; /* not 0: the user promised that files, caches too, are not written in place */
    const linnet_host *host; /* the one that linnet_provider_create is given */
    linnet_workers *workers; /* for Linnet's own CPU provider; may be null */
    int threads_were_chosen; /* not 0: `threads` is the user's number, and not the default */
} linnet_compile_options;

/* ---- A compiler: for a provider that draws its own parts, and keeps state for a session ---- */

/* As linnet_claim_sink. The nodes that are taken with one `group`, a number below the graph's count
 * of nodes, become exactly one part. No path may leave a group and come back to it. */
typedef void linnet_group_sink(void *context, size_t node, size_t group, const char *reason);

/* Nodes, in order, that stand for a part in a saved model. Their values go by name. */
typedef struct linnet_saved_part {
    size_t size;
    size_t node_count; /* with none, the part's own nodes are saved */
    const linnet_node *const *nodes;
    size_t property_count;
    const linnet_property *properties; /* for the model */
} linnet_saved_part;

/* It lives while a session is being made, and its executables live on. */
typedef struct linnet_compiler linnet_compiler;
struct linnet_compiler {
    size_t size;
    void (*destroy)(linnet_compiler *self);
    /* Called once. Only nodes whose entry of `offered` is not 0 may be taken. The graph lasts as
     * long as the compiler. Its values' names are unique, and each DequantizeLinear has one reader.
     */
    linnet_status *(*claim)(linnet_compiler *self, const linnet_graph *graph,
                            const unsigned char *offered, linnet_group_sink *answer, void *context);
    /* `part` holds the group's nodes. A group may be asked for more than once. */
    linnet_status *(*compile)(linnet_compiler *self, size_t group, const linnet_graph *part,
                              const linnet_compile_options *options,
                              linnet_executable **executable);
    /* May be null. What it gives lasts as long as the compiler. */
    linnet_status *(*save)(linnet_compiler *self, size_t group, linnet_saved_part *saved);
    /* Not 0: it is also offered If nodes, whose subgraphs only the kit shows; users' operators. */
    int takes_branches, takes_users_operators;
};

/* ---- The provider ---- */

/* Linnet sets the device's `name` and `provider`, and numbers devices from 0 as they come. */
typedef linnet_status *linnet_device_sink(void *context, const linnet_device *device);
/* A null reason takes the node. Any other, or no call at all, declines it. Nodes that have
 * subgraphs, strings or containers, and users' operators, stay on the CPU whatever the answer. */
typedef void linnet_claim_sink(void *context, size_t node, const char *reason);

/* One candidate for running an operator. `op_type` has its domain and a dot in front, unless that
 * is ONNX's own. `condition` says in words when the candidate applies, and may be "". */
typedef void linnet_kernel_sink(void *context, const char *op_type, const char *kernel,
                                const char *condition);

typedef enum linnet_direction {
    LINNET_TO_DEVICE,
    LINNET_TO_HOST,
    LINNET_WITHIN_DEVICE
} linnet_direction;

typedef struct linnet_provider linnet_provider;
struct linnet_provider {
    /* These three keep their places in every version. */
    size_t size;
    uint32_t version; /* LINNET_PROVIDER_VERSION */
    void (*destroy)(linnet_provider *self);

    const char *name; /* lower-case letters, digits, '-' and '_' */
    unsigned kinds;   /* the linnet_device_kind bits that it may find */
    /* Called once, and only if such a device is wanted: open the driver here, not before. An error
     * drops the devices given so far, and its message is shown as the reason. */
    linnet_status *(*list_devices)(linnet_provider *self, linnet_device_sink *add, void *context);
    linnet_status *(*claim)(linnet_provider *self, size_t device, const linnet_graph *graph,
                            linnet_claim_sink *answer, void *context);
    /* The graph is some of the nodes that `claim` took. After a failure `claim` is called again,
     * and if it then declines more nodes, the rest are compiled without them. */
    linnet_status *(*compile)(linnet_provider *self, size_t device, const linnet_graph *graph,
                              const linnet_compile_options *options,
                              linnet_executable **executable);

    /* Needed for devices with pinned or device memory. Blocks are aligned to 64 bytes, sizes are
     * never 0, and Linnet adds offsets to device addresses. */
    linnet_status *(*allocate)(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data);
    void (*free)(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                 size_t size);
    linnet_status *(*copy)(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size);

    /* All three or none. With them, a device's copies and executions form one queue, and may return
     * before they are done. Marks count that work: `queued` gives the latest, `finished` the latest
     * that is done, and `wait` returns when one is done or never will be. */
    uint64_t (*queued)(linnet_provider *self, size_t device);
    uint64_t (*finished)(linnet_provider *self, size_t device);
    linnet_status *(*wait)(linnet_provider *self, size_t device, uint64_t mark);

    /* May be null. The device has been idle: give back what the driver holds in reserve. */
    void (*trim)(linnet_provider *self, size_t device);

    /* May be null. Takes the place of `claim` and `compile`. The options have no allocators yet. */
    linnet_status *(*open_compiler)(linnet_provider *self, size_t device,
                                    const linnet_compile_options *options,
                                    linnet_compiler **compiler);
    /* Not 0: device addresses may be handles, so Linnet neither pools them nor adds offsets. Such a
     * provider's devices have no pinned memory. */
    int opaque_memory;

    /* May be null. Waits for all work on the device, that of other libraries too. */
    linnet_status *(*synchronize)(linnet_provider *self, size_t device);

    /* May be null. Gives each operator's candidates in order of preference, and opens no driver. */
    void (*list_kernels)(linnet_provider *self, linnet_kernel_sink *add, void *context);

    /* Not 0: a GroupQueryAttention, SparseAttention or TensorScatter that it takes may be given one
     * tensor as both its past and its present. */
    int updates_caches;

    /* Not 0: it declines nodes with free sizes, so Linnet compiles for the sizes that runs bring.
     */
    int needs_fixed_shapes;
    /* Not 0: float32 is computed in float16. Linnet gives it normalisations and dynamically
     * quantised products as single nodes, and offers `report_overflow`. */
    int computes_in_float16;

    /* May be null. A device that needs no driver, and compiles but cannot run. It is never listed.
     * Its name is the provider's and ":offline", and its number is LINNET_NONE. */
    const linnet_device *offline_device;

    /* Not 0: registering puts it behind the installed providers, and not ahead of them. */
    int comes_last;
};

/* Adds a provider that is part of the caller's program, as linnet_env_register_provider would. It
 * is destroyed even on failure. It makes its statuses with linnet_status_create. */
LINNET_API linnet_status *linnet_env_add_provider(linnet_env *env, linnet_provider *provider,
                                                  linnet_provider_handle **handle);

/* Calls `list_kernels` of the provider of this name, which need not have a device. */
LINNET_API linnet_status *linnet_env_list_kernels(linnet_env *env, const char *provider,
                                                  linnet_kernel_sink *add, void *context);

/* What a provider's library defines. It is called once for each environment that loads it. */
LINNET_EXPORT linnet_status *linnet_provider_create(const linnet_host *host,
                                                    linnet_provider **provider);

#ifdef __cplusplus
}
#endif

#endif
