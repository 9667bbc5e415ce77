/* Linnet: run ONNX models.
 *
 * Errors     A fallible function returns a status: null on success. The caller frees any other
 *            status. On failure, out-parameters are null and nothing else needs releasing.
 * Ownership  What a function hands out through an out-parameter, the caller releases. What it
 *            returns directly is borrowed from its argument. Objects keep alive what they need, so
 *            they may be released in any order. Release functions accept null.
 * Threads    Environments, models and sessions never change once made: any number of threads may
 *            use one at the same time, and any thread may release it. The caller orders writes to a
 *            tensor's elements against other uses of that tensor.
 * Growth     Later versions only append fields to the structs below. Those that the caller fills
 *            start with their size; begin them from their _INIT macro.
 */
#ifndef LINNET_LINNET_H
#define LINNET_LINNET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define LINNET_API __attribute__((visibility("default")))
#else
#define LINNET_API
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
    LINNET_OUT_OF_MEMORY = 7
} linnet_code;

LINNET_API linnet_code linnet_status_code(const linnet_status *status);
/* One line of UTF-8 without control characters, whatever names the model holds. */
LINNET_API const char *linnet_status_message(const linnet_status *status);
LINNET_API void linnet_status_free(linnet_status *status);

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
    LINNET_BOOL = 9,
    LINNET_FLOAT16 = 10,
    LINNET_FLOAT64 = 11,
    LINNET_UINT32 = 12,
    LINNET_UINT64 = 13,
    LINNET_BFLOAT16 = 16,
    LINNET_TYPE_LIMIT = 0x7fffffff /* lets the enum hold ONNX's other types */
} linnet_type;

#define LINNET_MAX_RANK 12

LINNET_API const char *linnet_type_name(linnet_type type);
/* Bytes in one element, or 0 for a type that Linnet cannot hold. */
LINNET_API size_t linnet_type_size(linnet_type type);

/* A tensor of zeros that owns its memory. */
LINNET_API linnet_status *linnet_tensor_create(linnet_type type, const int64_t *dims, size_t rank,
                                               linnet_tensor **tensor);
/* A tensor over the caller's memory, which must be aligned to one element and outlive it. */
LINNET_API linnet_status *linnet_tensor_wrap(linnet_type type, const int64_t *dims, size_t rank,
                                             void *data, linnet_tensor **tensor);
/* A copy of a serialised ONNX TensorProto, as `.pb` test files hold. */
LINNET_API linnet_status *linnet_tensor_parse(const void *bytes, size_t size,
                                              linnet_tensor **tensor);
/* A copy in another element type, by the rules of ONNX's Cast. */
LINNET_API linnet_status *linnet_tensor_convert(const linnet_tensor *source, linnet_type type,
                                                linnet_tensor **tensor);
LINNET_API void linnet_tensor_release(linnet_tensor *tensor);

LINNET_API linnet_type linnet_tensor_type(const linnet_tensor *tensor);
LINNET_API size_t linnet_tensor_rank(const linnet_tensor *tensor);
LINNET_API const int64_t *linnet_tensor_dims(const linnet_tensor *tensor);
/* The number of elements. */
LINNET_API size_t linnet_tensor_count(const linnet_tensor *tensor);
LINNET_API void *linnet_tensor_data(const linnet_tensor *tensor);
/* The name that a parsed tensor was saved with, or "". */
LINNET_API const char *linnet_tensor_name(const linnet_tensor *tensor);

/* ---- Models: a file that has been read and checked ---- */

typedef struct linnet_model linnet_model;

/* An input or an output, as the file declares it. */
typedef struct linnet_port {
    const char *name;
    linnet_type type;
    int rank;                     /* -1 if not declared */
    const int64_t *dims;          /* -1 for an axis whose size is free */
    const char *const *dim_names; /* "" for an axis without a name */
} linnet_port;

typedef struct linnet_property {
    const char *key;
    const char *value;
} linnet_property;

typedef struct linnet_operator_use {
    const char *name; /* with its domain in front, unless that is ONNX's own */
    size_t count;
} linnet_operator_use;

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
    size_t unsupported_count;          /* a session can be made only if this is 0 */
    const char *const *unsupported;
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
LINNET_API const linnet_info *linnet_model_info(const linnet_model *model);
LINNET_API void linnet_model_release(linnet_model *model);

/* ---- Environments: the threads that sessions share ---- */

typedef struct linnet_env linnet_env;

LINNET_API linnet_status *linnet_env_create(linnet_env **env);
LINNET_API void linnet_env_release(linnet_env *env);

/* ---- Sessions: a model made ready to run ---- */

typedef struct linnet_session linnet_session;

typedef struct linnet_fixed_dim {
    const char *name;
    int64_t size;
} linnet_fixed_dim;

/* Zero means the default in every field. The struct is read during the call and not kept. */
typedef struct linnet_options {
    size_t size;
    linnet_env *env; /* default: one that all such sessions share */
    int threads;     /* default: the cores that the affinity mask and cgroup quota allow */
    int plain;       /* not 0: no fusion and no tuned kernel; slow, for checking results */
    const linnet_fixed_dim *fixed_dims; /* named input axes that will always have one size */
    size_t fixed_dim_count;
} linnet_options;

#define LINNET_OPTIONS_INIT                                                                        \
    { sizeof(linnet_options), NULL, 0, 0, NULL, 0 }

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
/* What computes the results, such as "cpu (avx2)". */
LINNET_API const char *linnet_session_device(const linnet_session *session);
LINNET_API int linnet_session_threads(const linnet_session *session);
/* The position of a port by its name. The error lists the names that exist. */
LINNET_API linnet_status *linnet_info_find_input(const linnet_info *info, const char *name,
                                                 size_t *index);
LINNET_API linnet_status *linnet_info_find_output(const linnet_info *info, const char *name,
                                                  size_t *index);

/* Runs the model. Both arrays have one entry for each port, in the order of linnet_info.
 *
 * A null entry of `outputs` is replaced with a new tensor, which the caller releases. Any other
 * entry is written in place: it must have the result's type and shape, and overlap no other
 * argument. With every output supplied and shapes that have been seen, a run allocates nothing.
 * On failure the null entries stay null, and the session stays usable. */
LINNET_API linnet_status *linnet_session_run(linnet_session *session, linnet_tensor *const *inputs,
                                             size_t input_count, linnet_tensor **outputs,
                                             size_t output_count);

/* One step of a run. It is valid during the callback. */
typedef struct linnet_step {
    const char *name;   /* the node, or its first output */
    const char *kernel; /* what ran, such as "Conv+Add+Clip" */
    size_t rank;        /* the shape of the first output */
    const int64_t *dims;
    double seconds;
    double flops; /* of the direct method, with a multiply-add as two; 0 if not counted */
} linnet_step;

typedef struct linnet_run_options {
    size_t size;
    void (*on_step)(void *context, const linnet_step *step); /* called on the caller's thread */
    void *context;
} linnet_run_options;

#define LINNET_RUN_OPTIONS_INIT                                                                    \
    { sizeof(linnet_run_options), NULL, NULL }

/* linnet_session_run with options, which may be null. */
LINNET_API linnet_status *linnet_session_run_with(linnet_session *session,
                                                  const linnet_run_options *options,
                                                  linnet_tensor *const *inputs, size_t input_count,
                                                  linnet_tensor **outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
