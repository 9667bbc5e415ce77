/* Linnet: run ONNX models.
 *
 * Errors     A fallible function returns a status: null on success. The caller frees any other
 *            status. On failure, out-parameters are null and nothing else needs releasing.
 * Ownership  What a function hands out through an out-parameter, the caller releases. What it
 *            returns directly is borrowed from its argument. Objects keep alive what they need, so
 *            they may be released in any order. Release functions accept null.
 * Threads    Any number of threads may use an environment, model, allocator or session at the same
 *            time, and any thread may release it. The caller orders writes to a tensor's elements
 *            against other uses of that tensor.
 * Growth     Later versions only append fields, and only to structs that start with their size or
 *            that Linnet hands out singly. Begin an options struct from its _INIT macro.
 */
#ifndef LINNET_LINNET_H
#define LINNET_LINNET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* LINNET_EXPORT is for what a provider's library defines. linnet.dll lists its own exports, so that
 * a program that links the static library exports nothing. */
#ifdef _WIN32
#define LINNET_API
#define LINNET_EXPORT __declspec(dllexport)
#elif defined(__GNUC__)
#define LINNET_API __attribute__((visibility("default")))
#define LINNET_EXPORT LINNET_API
#else
#define LINNET_API
#define LINNET_EXPORT
#endif

#define LINNET_VERSION "0.1.0"

/* The version of the library in use. */
LINNET_API const char *linnet_version(void);

/* ---- Errors ---- */

typedef struct linnet_status linnet_status;

typedef enum linnet_code {
    LINNET_OK = 0,
    LINNET_INVALID_ARGUMENT = 1, /* a wrong input, option or call */
    LINNET_NOT_FOUND = 2,        /* a missing file or name */
    LINNET_IO_ERROR = 3,
    LINNET_INVALID_FILE = 4,  /* the bytes are not ONNX, or are cut off */
    LINNET_INVALID_MODEL = 5, /* the graph breaks ONNX's rules */
    LINNET_UNSUPPORTED = 6,   /* valid, but Linnet cannot run it */
    LINNET_OUT_OF_MEMORY = 7,
    LINNET_DEVICE_ERROR = 8, /* a provider or its driver failed */
    LINNET_STOPPED = 9       /* by request, or at the time limit */
} linnet_code;

LINNET_API linnet_code linnet_status_code(const linnet_status *status);
/* One line of UTF-8 without control characters, whatever names the model holds. */
LINNET_API const char *linnet_status_message(const linnet_status *status);
/* For a callback to fail with. */
LINNET_API linnet_status *linnet_status_create(linnet_code code, const char *message);
LINNET_API void linnet_status_free(linnet_status *status);

/* ---- Stopping ---- */

/* A flag that ends the loads and runs that were given it, with LINNET_STOPPED. It stays set until
 * cleared, and may be set from any thread or from a signal handler. Release it after those calls
 * end. */
typedef struct linnet_stop linnet_stop;

LINNET_API linnet_status *linnet_stop_create(linnet_stop **stop);
LINNET_API void linnet_stop_request(linnet_stop *stop);
LINNET_API void linnet_stop_clear(linnet_stop *stop);
LINNET_API void linnet_stop_release(linnet_stop *stop);

/* ---- Tensors: dense and row-major ---- */

typedef struct linnet_tensor linnet_tensor;

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef enum linnet_type {
    LINNET_UNDEFINED = 0,
    LINNET_FLOAT32 = 1,
    LINNET_UINT8 = 2,
    LINNET_INT8 = 3,
    LINNET_UINT16 = 4,
    LINNET_INT16 = 5,
    LINNET_INT32 = 6,
    LINNET_INT64 = 7,
    LINNET_STRING = 8,
    LINNET_BOOL = 9,
    LINNET_FLOAT16 = 10,
    LINNET_FLOAT64 = 11,
    LINNET_UINT32 = 12,
    LINNET_UINT64 = 13,
    LINNET_BFLOAT16 = 16,
    LINNET_FLOAT8E4M3FN = 17,
    LINNET_FLOAT8E4M3FNUZ = 18,
    LINNET_FLOAT8E5M2 = 19,
    LINNET_FLOAT8E5M2FNUZ = 20,
    LINNET_UINT4 = 21, /* elements of under 8 bits are packed, from a byte's lowest bit up */
    LINNET_INT4 = 22,
    LINNET_FLOAT4E2M1 = 23,
    LINNET_FLOAT8E8M0 = 24,
    LINNET_UINT2 = 25,
    LINNET_INT2 = 26,
    LINNET_FLOAT6E2M3 = 27,
    LINNET_FLOAT6E3M2 = 28,
    /* A container's type is that of its items, with these bits added. */
    LINNET_MAP_KEYS = 0xff00, /* the keys' type, shifted up by 8 */
    LINNET_SEQUENCE = 0x10000,
    LINNET_OPTIONAL = 0x20000,
    LINNET_TYPE_LIMIT = 0x7fffffff /* lets the enum hold ONNX's other types */
} linnet_type;

#define LINNET_MAP_OF(keys, values) ((linnet_type)((keys) << 8 | (values)))
#define LINNET_SEQUENCE_OF(item) ((linnet_type)(LINNET_SEQUENCE | (item)))
#define LINNET_OPTIONAL_OF(item) ((linnet_type)(LINNET_OPTIONAL | (item)))

#define LINNET_MAX_RANK 12
/* In place of a position. */
#define LINNET_NONE SIZE_MAX

/* Such as "float32". For a container, "sequence", "optional" or "map". */
LINNET_API const char *linnet_type_name(linnet_type type);
/* Bytes in one element. It is 0 for a packed type, and for one that Linnet cannot hold. */
LINNET_API size_t linnet_type_size(linnet_type type);
/* Bits in one element, or 0 for a type that Linnet cannot hold. */
LINNET_API size_t linnet_type_bits(linnet_type type);

/* A tensor of zeros, or of empty strings, that owns its memory. */
LINNET_API linnet_status *linnet_tensor_create(linnet_type type, const int64_t *dims, size_t rank,
                                               linnet_tensor **tensor);
/* A tensor that owns a copy of elements in host memory, which may have any alignment. Strings and
 * containers can only be copied from Linnet's own: linnet_tensor_data, or a linnet_value's. */
LINNET_API linnet_status *linnet_tensor_create_from(linnet_type type, const int64_t *dims,
                                                    size_t rank, const void *data,
                                                    linnet_tensor **tensor);
/* A tensor over the caller's memory, which must be aligned to one element and outlive it. */
LINNET_API linnet_status *linnet_tensor_wrap(linnet_type type, const int64_t *dims, size_t rank,
                                             void *data, linnet_tensor **tensor);
/* A copy of a serialised ONNX TensorProto, as `.pb` test files hold. */
LINNET_API linnet_status *linnet_tensor_parse(const void *bytes, size_t size,
                                              linnet_tensor **tensor);
/* A copy in another element type, by the rules of ONNX's Cast. Not for device memory. */
LINNET_API linnet_status *linnet_tensor_convert(const linnet_tensor *source, linnet_type type,
                                                linnet_tensor **tensor);
LINNET_API void linnet_tensor_release(linnet_tensor *tensor);
/* Checks a type and a shape as the functions above do, and gives the size of the elements. */
LINNET_API linnet_status *linnet_tensor_measure(linnet_type type, const int64_t *dims, size_t rank,
                                                size_t *bytes);

LINNET_API linnet_type linnet_tensor_type(const linnet_tensor *tensor);
LINNET_API size_t linnet_tensor_rank(const linnet_tensor *tensor);
LINNET_API const int64_t *linnet_tensor_dims(const linnet_tensor *tensor);
/* The number of elements. */
LINNET_API size_t linnet_tensor_count(const linnet_tensor *tensor);
/* The elements of strings and containers are private: use the functions below. */
LINNET_API void *linnet_tensor_data(const linnet_tensor *tensor);
/* The name that a parsed tensor was saved with, or "". */
LINNET_API const char *linnet_tensor_name(const linnet_tensor *tensor);

/* Copies `size` bytes, which may include NUL, into an element of a string tensor. */
LINNET_API linnet_status *linnet_tensor_set_string(linnet_tensor *tensor, size_t index,
                                                   const char *bytes, size_t size);
/* Cuts an element to `size` bytes or pads it with zeros, and lends it for the caller to write. It
 * stays where it is until it is resized again, or the tensor is written in another way. */
LINNET_API linnet_status *linnet_tensor_resize_string(linnet_tensor *tensor, size_t index,
                                                      size_t size, char **bytes);
/* An element, followed by a NUL. Null if there is no such string. `size` may be null. */
LINNET_API const char *linnet_tensor_string(const linnet_tensor *tensor, size_t index,
                                            size_t *size);

/* A container is held as a tensor of rank 0. A sequence has any number of items, and an optional
 * none or one. A map has two: a vector of keys and a vector of values. The items are copied. */
LINNET_API linnet_status *linnet_container_create(linnet_type type,
                                                  const linnet_tensor *const *items, size_t count,
                                                  linnet_tensor **container);
/* 0 for a tensor that is not a container. */
LINNET_API size_t linnet_container_count(const linnet_tensor *container);
/* Null if there is no such item. */
LINNET_API const linnet_tensor *linnet_container_item(const linnet_tensor *container, size_t index);

/* ---- Models: a file that has been read and checked ---- */

typedef struct linnet_model linnet_model;

/* An input or an output, as the file declares it. A container has the shape of its items here. */
typedef struct linnet_port {
    const char *name;
    linnet_type type;
    int rank;                     /* -1 if not declared */
    const int64_t *dims;          /* -1 for an axis whose size is free */
    const char *const *dim_names; /* "" for an axis without a name */
    int is_unread;                /* not 0: an input that no node or output reads */
} linnet_port;

typedef struct linnet_property {
    const char *key;
    const char *value;
} linnet_property;

typedef struct linnet_operator_use {
    const char *name; /* with its domain in front, unless that is ONNX's own */
    size_t count;
} linnet_operator_use;

typedef struct linnet_operator_name {
    const char *domain, *name; /* ONNX's own domain is "" */
} linnet_operator_name;

typedef struct linnet_opset {
    const char *domain;
    int64_t version;
} linnet_opset;

/* Names and values here are the file's own bytes: escape them before display. */
typedef struct linnet_info {
    size_t input_count, output_count;
    const linnet_port *const *inputs, *const *outputs;
    const char *producer, *producer_version;
    int64_t ir_version, opset;
    size_t property_count;
    const linnet_property *properties;
    size_t operator_count; /* most used first, local functions expanded */
    const linnet_operator_use *operators;
    size_t weight_count, weight_bytes; /* elements and bytes in all constants */
    size_t unsupported_count; /* a session needs this to be 0, or `operators` to fill the gaps */
    const char *const *unsupported;
    /* Inputs that have a default in the file. They are not among `inputs`: see linnet_session_run.
     */
    size_t overridable_count;
    const linnet_port *const *overridables;
    const char *domain, *description, *graph_name, *graph_description;
    int64_t model_version;
    /* The model's file and its external data. A value is the inode, size, mtime and ctime that the
     * file had, in decimal with spaces between, and with times in nanoseconds. */
    size_t file_count;
    const linnet_property *files;
    size_t unknown_operator_count; /* among `unsupported`, the operators that Linnet lacks */
    const linnet_operator_name *unknown_operators;
    size_t opset_count; /* as the file imports them */
    const linnet_opset *opsets;
} linnet_info;

typedef enum linnet_bytes_use {
    LINNET_COPY_BYTES = 0,  /* the bytes may be freed as soon as the call returns */
    LINNET_BORROW_BYTES = 1 /* they outlive the model and its sessions, and no weight is copied */
} linnet_bytes_use;

/* Maps the file and its external data, which must not be changed in place while the model or its
 * sessions live. Renaming or deleting them is safe. */
LINNET_API linnet_status *linnet_model_load(const char *path, linnet_model **model);
/* `data_folder` is where external data is looked for. It may be null if there is none. */
LINNET_API linnet_status *linnet_model_load_memory(const void *bytes, size_t size,
                                                   linnet_bytes_use use, const char *data_folder,
                                                   linnet_model **model);

typedef struct linnet_named_bytes {
    const char *name;
    const void *bytes;
    size_t size;
} linnet_named_bytes;

typedef struct linnet_named_tensor {
    const char *name;
    const linnet_tensor *tensor;
} linnet_named_tensor;

typedef struct linnet_fixed_dim {
    const char *name;
    int64_t size;
} linnet_fixed_dim;

/* For `copy_files`. Any other number means LINNET_COPY_ALWAYS. */
enum {
    /* The model's file is read. External data is read when a session needs it, and if it has
     * changed by then, that is an error. */
    LINNET_COPY_AS_NEEDED = 0,
    LINNET_COPY_ALWAYS = 1, /* external data too is read at once, and may change afterwards */
    /* Files and cached weights are mapped, which saves time and memory. Writing to one in place
     * then changes results or raises SIGBUS. */
    LINNET_COPY_NEVER = -2
};

typedef struct linnet_load_options {
    size_t size;
    const char *path; /* the model is this file, or else these bytes */
    const void *bytes;
    size_t byte_count;
    linnet_bytes_use use;    /* of those bytes, and of the files and tensors below */
    const char *data_folder; /* default: the path's */
    /* External data that is in memory, by the location that the model gives. */
    const linnet_named_bytes *external_files;
    size_t external_file_count;
    /* Host tensors in place of the initializers of these names, whose own data is not read. Each
     * must have its initializer's type and shape. One that names none is ignored. */
    const linnet_named_tensor *constants;
    size_t constant_count;
    /* Values that nodes compute, by the names of linnet_model_outline. They follow the outputs. */
    const char *const *extra_outputs;
    size_t extra_output_count;
    int outline; /* not 0: keep one; see linnet/outline.h */
    int copy_files;
    /* As in linnet_options. */
    size_t memory_limit;
    const linnet_stop *stop;
    double time_limit;
    /* The last so many of `constants` are not ignored: one that names no initializer is an error.
     */
    size_t required_constant_count;
    int only_external_files; /* not 0: a location that `external_files` lacks is an error */
    int threads;             /* that read a large file; as in linnet_options */
    /* The first so many of `constants` are borrowed, whatever `use` says. */
    size_t borrowed_constant_count;
    /* Sizes for the input axes that have these denotations, such as DATA_BATCH, in any case. */
    const linnet_fixed_dim *denoted_dims;
    size_t denoted_dim_count;
    /* Not 0: a session refuses the model if inference contradicts a shape or type that it declares.
     */
    int strict_shapes;
} linnet_load_options;

#define LINNET_LOAD_OPTIONS_INIT                                                                   \
    {                                                                                              \
        sizeof(linnet_load_options), NULL, NULL, 0, LINNET_COPY_BYTES, NULL, NULL, 0, NULL, 0,     \
            NULL, 0, 0, 0, 0, NULL, 0, 0, 0, 0, 0, NULL, 0, 0                                      \
    }

LINNET_API linnet_status *linnet_model_load_with(const linnet_load_options *options,
                                                 linnet_model **model);
LINNET_API const linnet_info *linnet_model_info(const linnet_model *model);
LINNET_API void linnet_model_release(linnet_model *model);

/* ---- Environments: the threads, providers and allocators that sessions share ---- */

typedef struct linnet_env linnet_env;

/* In every options struct, zero means the default. It is read during the call and not kept. */
typedef struct linnet_env_options {
    size_t size;
    /* Spare memory goes back to the system after this long unused. Default 3; negative for never.
     */
    double idle_seconds;
    /* Default: $LINNET_CACHE_DIR, $XDG_CACHE_HOME/linnet or ~/.cache/linnet. "" for none. */
    const char *cache_folder;
    /* Bytes that the caches may hold in all. Default: $LINNET_CACHE_LIMIT, or 10 GB. */
    uint64_t cache_limit;
} linnet_env_options;

#define LINNET_ENV_OPTIONS_INIT                                                                    \
    { sizeof(linnet_env_options), 0, NULL, 0 }

/* `options` may be null. */
LINNET_API linnet_status *linnet_env_create(const linnet_env_options *options, linnet_env **env);
LINNET_API void linnet_env_release(linnet_env *env);

/* ---- Workers: threads for the sessions that are given them, in place of the environment's ---- */

typedef struct linnet_workers linnet_workers;

/* Processor n is bit n % 64 of words[n / 64]. */
typedef struct linnet_affinity {
    uint64_t words[16];
} linnet_affinity;

typedef struct linnet_worker_options {
    size_t size;
    /* How long a worker spins between the steps of a run. Default 0.0005; negative for not at all.
     */
    double spin_seconds;
    /* For the first so many workers. One that the system refuses leaves its worker unpinned. */
    const linnet_affinity *affinities;
    size_t affinity_count;
    /* Both or neither. `start` calls `work` on a new thread and gives its handle, or null if it
     * cannot. They are called until the last session that has these workers is released. */
    void *(*start)(void *context, void (*work)(void *), void *argument);
    void (*join)(void *context, void *thread);
    void *context;
} linnet_worker_options;

#define LINNET_WORKER_OPTIONS_INIT                                                                 \
    { sizeof(linnet_worker_options), 0, NULL, 0, NULL, NULL, NULL }

/* Threads start with the first session that needs them, and end with the last. */
LINNET_API linnet_status *linnet_workers_create(const linnet_worker_options *options,
                                                linnet_workers **workers);
LINNET_API void linnet_workers_release(linnet_workers *workers);

/* ---- Providers and their devices ---- */

typedef struct linnet_provider_handle linnet_provider_handle;

/* Loads a provider's library, ahead of those on LINNET_PROVIDER_PATH and in `providers` beside
 * Linnet's own. `handle` may be null. The library is unloaded when nothing needs it any more. It
 * may also be a plugin for ONNX Runtime: see docs/plugins.md. */
LINNET_API linnet_status *linnet_env_register_provider(linnet_env *env, const char *path,
                                                       linnet_provider_handle **handle);
/* Hides the provider from later sessions. What already uses it keeps working. */
LINNET_API void linnet_env_unregister_provider(linnet_env *env, linnet_provider_handle *handle);
LINNET_API void linnet_provider_handle_release(linnet_provider_handle *handle);

typedef enum linnet_device_kind {
    LINNET_CPU = 1,
    LINNET_GPU = 2,
    LINNET_NPU = 4
} linnet_device_kind;

typedef struct linnet_device {
    size_t size;
    const char *name; /* "cpu", or the provider and a number, such as "cuda:0" */
    const char *provider;
    linnet_device_kind kind;
    const char *vendor, *model;
    uint64_t memory_bytes; /* 0 if not known */
    int is_discrete;
    int is_virtual;        /* policies pass it over; it can still be asked for by name */
    int has_device_memory; /* otherwise it works on host memory */
    int has_pinned_memory;
    size_t property_count;
    const linnet_property *properties;
} linnet_device;

typedef struct linnet_device_list {
    size_t count; /* the CPU is first */
    const linnet_device *const *devices;
    size_t absent_count;
    const linnet_property *absent; /* each provider that has no device to offer, and why */
} linnet_device_list;

/* Asks every provider for its devices. One that fails is listed as absent. */
LINNET_API linnet_status *linnet_env_list_devices(linnet_env *env, linnet_device_list **list);
/* The same, but it asks only the providers that may have one of these linnet_device_kind bits, so
 * no other driver is opened. */
LINNET_API linnet_status *linnet_env_list_devices_of(linnet_env *env, unsigned kinds,
                                                     linnet_device_list **list);
LINNET_API void linnet_device_list_release(linnet_device_list *list);
/* Null if there is a device of this name, and else why not. It asks only that device's provider. */
LINNET_API linnet_status *linnet_env_check_device(linnet_env *env, const char *name);

/* ---- Allocators ---- */

typedef struct linnet_allocator linnet_allocator;

typedef enum linnet_memory_kind {
    LINNET_HOST_MEMORY = 0,
    LINNET_PINNED_MEMORY = 1, /* host memory that a device copies from and to without staging */
    LINNET_DEVICE_MEMORY = 2  /* the host must not touch it */
} linnet_memory_kind;

typedef enum linnet_strategy {
    LINNET_ARENA = 0, /* keeps chunks from the source, and splits and joins blocks within them */
    LINNET_DIRECT = 1 /* goes to the source for every block */
} linnet_strategy;

typedef enum linnet_growth { LINNET_GROW_DOUBLING = 0, LINNET_GROW_EXACTLY = 1 } linnet_growth;

/* A caller's own memory. The functions run on any thread, one at a time, and must not call Linnet.
 */
typedef struct linnet_memory_source {
    void *context;
    void *(*allocate)(void *context, size_t size); /* aligned to 64 bytes, or null */
    void (*free)(void *context, void *data, size_t size);
    void (*destroy)(void *context); /* may be null; called once a made allocator is gone */
} linnet_memory_source;

typedef struct linnet_allocator_options {
    size_t size;
    linnet_memory_kind kind;
    const char *device; /* needed for pinned and device memory */
    linnet_strategy strategy;
    size_t limit; /* of the bytes taken from the source; default none */
    linnet_growth growth;
    size_t first_chunk;                 /* where doubling starts; default 1 MiB */
    const linnet_memory_source *source; /* default: the system, or the device's provider */
} linnet_allocator_options;

#define LINNET_ALLOCATOR_OPTIONS_INIT                                                              \
    {                                                                                              \
        sizeof(linnet_allocator_options), LINNET_HOST_MEMORY, NULL, LINNET_ARENA, 0,               \
            LINNET_GROW_DOUBLING, 0, NULL                                                          \
    }

typedef struct linnet_allocator_stats {
    size_t size;                    /* set by the caller */
    size_t in_use, peak_in_use;     /* bytes in live blocks */
    size_t reserved, peak_reserved; /* bytes held from the source */
    size_t limit;
    size_t allocations;
    size_t source_allocations, source_frees;
} linnet_allocator_stats;

#define LINNET_ALLOCATOR_STATS_INIT                                                                \
    { sizeof(linnet_allocator_stats), 0, 0, 0, 0, 0, 0, 0, 0 }

/* `options` may be null, for a host arena. */
LINNET_API linnet_status *linnet_allocator_create(linnet_env *env,
                                                  const linnet_allocator_options *options,
                                                  linnet_allocator **allocator);
/* Makes it the one, for its device and kind, of later sessions that do not bring their own. */
LINNET_API linnet_status *linnet_env_share_allocator(linnet_env *env, linnet_allocator *allocator);
LINNET_API void linnet_allocator_get_stats(linnet_allocator *allocator,
                                           linnet_allocator_stats *stats);
/* Gives back every chunk that holds no live block. */
LINNET_API void linnet_allocator_trim(linnet_allocator *allocator);
/* As linnet_session_synchronize, for the device whose memory this is. */
LINNET_API linnet_status *linnet_allocator_synchronize(linnet_allocator *allocator);
LINNET_API void linnet_allocator_release(linnet_allocator *allocator);

/* A tensor in the allocator's memory, with elements that are not initialised. */
LINNET_API linnet_status *linnet_tensor_allocate(linnet_allocator *allocator, linnet_type type,
                                                 const int64_t *dims, size_t rank,
                                                 linnet_tensor **tensor);
/* As linnet_tensor_wrap, for the caller's memory of the allocator's kind and device. */
LINNET_API linnet_status *linnet_tensor_wrap_in(linnet_allocator *allocator, linnet_type type,
                                                const int64_t *dims, size_t rank, void *data,
                                                linnet_tensor **tensor);
LINNET_API linnet_memory_kind linnet_tensor_memory_kind(const linnet_tensor *tensor);
/* Copies between tensors of one type and shape, in any memories, and waits until that is done. */
LINNET_API linnet_status *linnet_tensor_copy(linnet_tensor *to, const linnet_tensor *from);

/* ---- Sessions: a model made ready to run ---- */

typedef struct linnet_session linnet_session;

/* Which devices are preferred. Whatever they decline falls back to the CPU. */
typedef enum linnet_policy {
    LINNET_POLICY_DEFAULT = 0, /* the CPU, with no provider loaded */
    LINNET_POLICY_PREFER_CPU = 1,
    LINNET_POLICY_PREFER_NPU = 2,
    LINNET_POLICY_PREFER_GPU = 3,      /* discrete ones first */
    LINNET_POLICY_MAX_PERFORMANCE = 4, /* GPUs, then NPUs */
    LINNET_POLICY_MAX_EFFICIENCY = 5,  /* NPUs, then integrated GPUs */
    LINNET_POLICY_MIN_POWER = 6,       /* NPUs only */
    LINNET_POLICY_FASTEST = 7 /* times each device on the model, and remembers the winner */
} linnet_policy;

/* A policy of the caller's. It writes up to `list->count` positions in the list to `order`, best
 * first, and returns how many. Choosing none is an error. */
typedef size_t linnet_device_chooser(void *context, const linnet_device_list *list,
                                     const linnet_info *model, size_t *order);

typedef struct linnet_options {
    size_t size;
    linnet_env *env; /* default: one that all such sessions share */
    int threads;     /* default: the cores that the affinity mask and cgroup quota allow */
    int plain;       /* not 0: no fusion and no tuned kernel; slow, for checking results */
    const linnet_fixed_dim *fixed_dims; /* named input axes that will always have one size */
    size_t fixed_dim_count;

    /* At most one of `policy`, `devices` and `chooser` may be set. */
    linnet_policy policy;
    /* Such as "cuda:0,cpu". Each must exist and work, and the CPU is used only if it is listed. */
    const char *devices;
    linnet_device_chooser *chooser;
    void *chooser_context;
    int no_cpu_fallback; /* not 0: a node that falls back to the CPU is an error */
    /* One for each input, for LINNET_POLICY_FASTEST to time. Default: made up, with free axes 1.
     * A device that needs fixed shapes is compiled for theirs at once. */
    linnet_tensor *const *sample_inputs;

    /* Allocators of `env`, each for its device and kind. Default: those that `env` shares, and else
     * arenas of the session's own, except that a session on the CPU alone uses the system's. */
    linnet_allocator *const *allocators;
    size_t allocator_count;

    /* Keys are a provider's name, a dot and the option, such as "cuda.tf32". */
    const linnet_property *provider_options;
    size_t provider_option_count;

    /* The caller's own operators: see linnet/operator.h. */
    const struct linnet_operator *const *operators;
    size_t operator_count;

    /* Saves the model as it was compiled: see linnet/save.h. */
    const struct linnet_save_options *save;
    /* Passed to providers that the caller added itself. It must outlive the session. */
    void *provider_context;

    int outline; /* not 0: keep one; see linnet/outline.h */
    /* Bytes of host memory that one call may take: making the session, or a run. Default: any. */
    size_t memory_limit;
    /* These end the making of the session, and have no say in its runs. */
    const linnet_stop *stop;
    double time_limit; /* in seconds; default none */
    /* Not 0: the model gives up its weights, so that each is freed once it is packed. This halves
     * the peak of memory. The model may be in no other call, and can make no other session. */
    int take_weights;
    /* Not 0: the CPU's weights, packed or not, are held once for all such sessions of `env` that
     * have the same numbers, whatever their models. Making the session takes longer, to hash them.
     * It is not an int, which would lie in the padding of older programs' structs. */
    size_t share_weights;
    linnet_workers *workers; /* default: those of `env` */
    int flush_denormals;     /* not 0: in runs on the CPU, subnormal floats count as zero */
    /* Not 0: `threads` is a limit, and runs at one time divide the cores as they do by default.
     * Otherwise a session that names a number has that many, whatever else is running. */
    int shares_threads;
} linnet_options;

#define LINNET_OPTIONS_INIT                                                                        \
    {                                                                                              \
        sizeof(linnet_options), NULL, 0, 0, NULL, 0, LINNET_POLICY_DEFAULT, NULL, NULL, NULL, 0,   \
            NULL, NULL, 0, NULL, 0, NULL, 0, NULL, NULL, 0, 0, NULL, 0, 0, 0, NULL, 0, 0           \
    }

/* `options` may be null. */
LINNET_API linnet_status *linnet_session_create(const linnet_model *model,
                                                const linnet_options *options,
                                                linnet_session **session);
/* linnet_model_load and linnet_session_create in one. */
LINNET_API linnet_status *linnet_session_open(const char *path, const linnet_options *options,
                                              linnet_session **session);
/* No run of the session may be in progress. */
LINNET_API void linnet_session_release(linnet_session *session);

LINNET_API const linnet_info *linnet_session_info(const linnet_session *session);

typedef struct linnet_node_placement {
    const char *name, *op_type;
    const char *device;
    size_t part; /* nodes of one part are compiled together, and parts run in order */
    size_t declined_count;
    const linnet_property *declined; /* each device preferred to that one, and its reason */
    const char *domain;
} linnet_node_placement;

/* An input or an output, as the session compiled it. */
typedef struct linnet_port_placement {
    const linnet_device *device; /* of the first part that reads or writes it, or else the CPU */
    linnet_type type;
    int rank;            /* as inferred; -1 if only a run will tell */
    const int64_t *dims; /* negative for a free size */
    /* For an output, the input that it may update in place: see linnet_session_run. Otherwise
     * LINNET_NONE. */
    size_t updated_input;
} linnet_port_placement;

typedef struct linnet_placement {
    size_t node_count; /* after constants were folded and unread nodes dropped */
    const linnet_node_placement *const *nodes;
    size_t part_count;
    size_t fallback_count; /* nodes on the CPU although another device was preferred */
    size_t note_count;
    const char *const *notes; /* on the choice of devices: what was absent, and what was measured */
    size_t device_count;      /* the CPU, and then the others that run a part */
    const linnet_device *const *devices;
    const linnet_port_placement *const *inputs, *const *outputs; /* in the order of linnet_info */
    /* Whether the padding of texts is skipped, and if not, why. Null without attention on the CPU.
     */
    const char *padding;
} linnet_placement;

/* It lasts as long as the session. Runs that compile for new shapes, or overflow a device's
 * float16, make later calls give a new one. */
LINNET_API const linnet_placement *linnet_session_placement(const linnet_session *session);

/* In bytes, for all sessions that share weights with one. Without `share_weights`, those are its
 * own further compilations: see linnet_session_run. */
typedef struct linnet_sharing_stats {
    size_t size;   /* set by the caller */
    size_t held;   /* now, with each weight counted once */
    size_t reused; /* so far: what was needed, and found to be held already */
} linnet_sharing_stats;

#define LINNET_SHARING_STATS_INIT                                                                  \
    { sizeof(linnet_sharing_stats), 0, 0 }

LINNET_API void linnet_session_get_sharing_stats(const linnet_session *session,
                                                 linnet_sharing_stats *stats);
/* Gives back scratch memory, plans and spare chunks now, as being idle would. */
LINNET_API void linnet_session_trim(linnet_session *session);
/* Waits for all work on the session's devices, such as another library's writes to an input. */
LINNET_API linnet_status *linnet_session_synchronize(linnet_session *session);
/* What computes the results, such as "cpu (avx2)" or "cuda:0 + cpu (avx2)". */
LINNET_API const char *linnet_session_device(const linnet_session *session);
LINNET_API int linnet_session_threads(const linnet_session *session);
/* The position of a port by its name, with overridables after the inputs. The error lists the names
 * that exist. */
LINNET_API linnet_status *linnet_info_find_input(const linnet_info *info, const char *name,
                                                 size_t *index);
LINNET_API linnet_status *linnet_info_find_output(const linnet_info *info, const char *name,
                                                  size_t *index);

/* Runs the model. Both arrays have one entry for each port, in the order of linnet_info.
 *
 * `inputs` may go on with an entry for each of the overridables, null for its default. Defaults are
 * compiled in as constants, so the first run that overrides one compiles the model again.
 *
 * A null entry of `outputs` is replaced with a new tensor, which the caller releases. Any other
 * entry is written in place: it must have the result's type and shape, and overlap no other
 * argument. One exception: the present key or value of a GroupQueryAttention or SparseAttention, or
 * the result of a TensorScatter, may be the very tensor of its past, which is then updated in
 * place. With every output supplied and shapes that have been seen, a run allocates only for
 * strings and containers. On failure the null entries stay null, and the session stays usable.
 *
 * Tensors may be in any memory. One in the memory of the device that reads or writes it is used
 * with no copy. When the call returns, every device has finished with them. */
LINNET_API linnet_status *linnet_session_run(linnet_session *session, linnet_tensor *const *inputs,
                                             size_t input_count, linnet_tensor **outputs,
                                             size_t output_count);

/* One step of a run. It is valid during the callback. A part whose provider tells of no steps is
 * reported as one. */
typedef struct linnet_step {
    const char *name;   /* the node, or its first output */
    const char *kernel; /* what ran, such as "Conv+Add+Clip" */
    size_t rank;        /* the shape of the first output */
    const int64_t *dims;
    double seconds;
    double flops; /* of the direct method, with a multiply-add as two; 0 if not counted */
    /* Linnet fills in the rest, whatever a provider gives. */
    const char *device;
    size_t part;
    size_t node; /* in linnet_session_outline; LINNET_NONE without one, and off the CPU */
    /* On the CPU, of intermediate tensors and scratch. Elsewhere, all that the device's allocator
     * has handed out. */
    size_t bytes_in_use;
    /* On the CPU, how many pieces its work was cut into, and so the most threads that it can use.
     */
    size_t tasks;
} linnet_step;

typedef struct linnet_run_options {
    size_t size;
    void (*on_step)(void *context, const linnet_step *step); /* called on the caller's thread */
    void *context;
    /* Null, or for each output the allocator of a new tensor; null there means host memory. */
    linnet_allocator *const *output_allocators;
    const linnet_stop *stop;
    double time_limit; /* in seconds, after which the run is stopped in the same way; 0 for none */
} linnet_run_options;

#define LINNET_RUN_OPTIONS_INIT                                                                    \
    { sizeof(linnet_run_options), NULL, NULL, NULL, NULL, 0 }

/* linnet_session_run with options, which may be null. */
LINNET_API linnet_status *linnet_session_run_with(linnet_session *session,
                                                  const linnet_run_options *options,
                                                  linnet_tensor *const *inputs, size_t input_count,
                                                  linnet_tensor **outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
