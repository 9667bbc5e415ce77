/* As much of Level Zero's ABI, and of its NPU extensions, as the provider uses. Distributions ship
 * no header for the extensions, and an old one for the rest. The test driver uses the real one. */
#ifndef LINNET_NPU_LEVEL_ZERO_H
#define LINNET_NPU_LEVEL_ZERO_H

#include <stddef.h>
#include <stdint.h>

#define ZE_VERSION(major, minor) ((uint32_t)(major) << 16 | (minor))

typedef uint32_t ze_result;
typedef struct ze_driver ze_driver;
typedef struct ze_device ze_device;
typedef struct ze_context ze_context;
typedef struct ze_queue ze_queue;
typedef struct ze_list ze_list;
typedef struct ze_fence ze_fence;
typedef struct ze_graph ze_graph;
typedef struct ze_query ze_query;

enum {
    ZE_OK = 0,
    ZE_DEVICE_LOST = 0x70000001,
    ZE_NO_HOST_MEMORY = 0x70000002,
    ZE_NO_DEVICE_MEMORY = 0x70000003,
    ZE_NO_PERMISSION = 0x70010000,
    ZE_UNINITIALIZED = 0x78000001,
    ZE_UNSUPPORTED_VERSION = 0x78000002,
    ZE_UNSUPPORTED_FEATURE = 0x78000003,
    ZE_INVALID_ARGUMENT = 0x78000004,
    ZE_UNKNOWN = 0x7ffffffe
};

/* What a struct's `tag` must be. Each extension numbers its own. */
enum {
    ZE_TAG_DRIVER = 1,
    ZE_TAG_DEVICE = 3,
    ZE_TAG_QUEUE_GROUP = 6,
    ZE_TAG_CONTEXT = 0xd,
    ZE_TAG_QUEUE = 0xe,
    ZE_TAG_LIST = 0xf,
    ZE_TAG_FENCE = 0x12,
    ZE_TAG_HOST_MEMORY = 0x16,
    ZE_TAG_DRIVER_KINDS = 0x20021,
    ZE_TAG_EXTENSION = 1,
    ZE_TAG_CONTEXT_OPTIONS = 1,
    ZE_TAG_COMPILER = 1,
    ZE_TAG_ARGUMENT = 0xd,
    ZE_TAG_GRAPH_SOURCE = 0xe,
    ZE_TAG_GRAPH = 0x10
};

enum { ZE_ONLY_NPUS = 2, ZE_GROUP_COMPUTES = 1, ZE_WRITE_COMBINED = 4, ZE_IDLE_OPTIMIZATIONS = 1 };
enum { ZE_FORMAT_BLOB = 1, ZE_FORMAT_IR = 2, ZE_SKIP_DRIVER_CACHE = 1, ZE_PERSISTENT_BLOB = 4 };
enum { ZE_INITIALIZE_IN_LIST = 1, ZE_INITIALIZE_BY_CALL = 2, ZE_ARGUMENT_RANK = 5 };

#define ZE_TAGGED                                                                                  \
    uint32_t tag;                                                                                  \
    void *next

/* Describes a context, a fence, host memory, the drivers that are wanted, or a context's options.
 */
typedef struct {
    ZE_TAGGED;
    uint32_t flags;
} ze_flags;

typedef struct {
    char name[64];
    uint32_t api;
    int major, minor, patch;
} ze_loader_facts;

typedef struct {
    ZE_TAGGED;
    uint8_t uuid[16];
    uint32_t version;
} ze_driver_facts;

typedef struct {
    char name[256];
    uint32_t version;
} ze_extension;

typedef struct {
    ZE_TAGGED;
    uint32_t type, vendor, id, flags, stepping, clock_rate;
    uint64_t largest_allocation;
    uint32_t unread_counts[6], tiles;
    uint64_t timer_resolution;
    uint32_t timestamp_bits[2];
    uint8_t uuid[16];
    char name[256];
} ze_device_facts;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the layout is Level Zero's */
typedef struct {
    ZE_TAGGED;
    uint32_t flags;
    size_t largest_fill;
    uint32_t queues;
} ze_queue_group;

typedef struct {
    ZE_TAGGED;
    uint32_t group, index, flags, mode, priority;
} ze_queue_request;

typedef struct {
    ZE_TAGGED;
    uint32_t group, flags;
} ze_list_request;

/* The loader's exports. Each is named for its symbol. */
typedef struct {
    ze_result (*zeInit)(uint32_t kinds);
    ze_result (*zeDriverGet)(uint32_t *count, ze_driver **);
    ze_result (*zeDriverGetApiVersion)(ze_driver *, uint32_t *);
    ze_result (*zeDriverGetProperties)(ze_driver *, ze_driver_facts *);
    ze_result (*zeDriverGetExtensionProperties)(ze_driver *, uint32_t *count, ze_extension *);
    ze_result (*zeDriverGetExtensionFunctionAddress)(ze_driver *, const char *name, void **);
    ze_result (*zeDeviceGet)(ze_driver *, uint32_t *count, ze_device **);
    ze_result (*zeDeviceGetProperties)(ze_device *, ze_device_facts *);
    ze_result (*zeDeviceGetCommandQueueGroupProperties)(ze_device *, uint32_t *count,
                                                        ze_queue_group *);
    ze_result (*zeDeviceGetStatus)(ze_device *);
    ze_result (*zeContextCreate)(ze_driver *, const ze_flags *, ze_context **);
    ze_result (*zeContextDestroy)(ze_context *);
    ze_result (*zeMemAllocHost)(ze_context *, const ze_flags *, size_t size, size_t alignment,
                                void **);
    ze_result (*zeMemFree)(ze_context *, void *);
    ze_result (*zeCommandQueueCreate)(ze_context *, ze_device *, const ze_queue_request *,
                                      ze_queue **);
    ze_result (*zeCommandQueueDestroy)(ze_queue *);
    ze_result (*zeCommandQueueExecuteCommandLists)(ze_queue *, uint32_t count, ze_list **,
                                                   ze_fence *);
    ze_result (*zeCommandListCreate)(ze_context *, ze_device *, const ze_list_request *,
                                     ze_list **);
    ze_result (*zeCommandListDestroy)(ze_list *);
    ze_result (*zeCommandListClose)(ze_list *);
    ze_result (*zeCommandListReset)(ze_list *);
    ze_result (*zeFenceCreate)(ze_queue *, const ze_flags *, ze_fence **);
    ze_result (*zeFenceDestroy)(ze_fence *);
    ze_result (*zeFenceHostSynchronize)(ze_fence *, uint64_t nanoseconds);
    ze_result (*zeFenceReset)(ze_fence *);
} ze_calls;

/* ---- ZE_extension_driver_npu, which hands out the other extensions by version ---- */

typedef struct {
    ZE_TAGGED;
    const char *name;
    uint32_t version;
    void **table;
} ze_extension_request;

typedef struct {
    ze_result (*GetExtension)(ze_driver *, ze_extension_request *);
} ze_driver_calls;

/* ---- ZE_extension_context_npu ---- */

typedef struct {
    ze_result (*ContextSetProperties)(ze_context *, ze_flags *);
    ze_result (*ContextReleaseMemory)(ze_context *);
} ze_context_calls;

/* ---- ZE_extension_graph ---- */

typedef struct {
    ZE_TAGGED;
    uint32_t extension_version;
    uint16_t major, minor;
    uint32_t formats, newest_opset;
} ze_compiler_facts;

typedef struct {
    ZE_TAGGED;
    uint32_t format;
    size_t size;
    const void *bytes;
    const char *build_flags;
    uint32_t flags;
} ze_graph_source;

typedef struct {
    ZE_TAGGED;
    uint32_t argument_count, initialization;
} ze_graph_facts;

typedef struct {
    ZE_TAGGED;
    char name[256];
    uint32_t is_output, dims[ZE_ARGUMENT_RANK];
    uint32_t network_precision, network_layout, precision, layout;
    float scale;
    uint8_t zero_point;
    uint32_t rank;
    char layer_name[256], tensor_names[32][256];
    uint32_t tensor_name_count;
} ze_argument;

/* The 23 slots of version 1.8. Later versions only append. */
typedef struct {
    void *slot_0;
    ze_result (*GraphDestroy)(ze_graph *);
    void *slots_2_3[2];
    ze_result (*GraphSetArgumentValue)(ze_graph *, uint32_t index, const void *);
    ze_result (*AppendGraphInitialize)(ze_list *, ze_graph *, void *event, uint32_t wait_count,
                                       void *waits);
    ze_result (*AppendGraphExecute)(ze_list *, ze_graph *, void *profile, void *event,
                                    uint32_t wait_count, void *waits);
    void *slot_7;
    ze_result (*DeviceGetGraphProperties)(ze_device *, ze_compiler_facts *);
    void *slots_9_10[2];
    ze_result (*GraphGetArgumentProperties3)(ze_graph *, uint32_t index, ze_argument *);
    void *slot_12;
    ze_result (*QueryNetworkDestroy)(ze_query *);
    ze_result (*QueryNetworkGetSupportedLayers)(ze_query *, size_t *size, char *);
    ze_result (*GraphBuildLogGetString)(ze_graph *, uint32_t *size, char *);
    ze_result (*GraphCreate2)(ze_context *, ze_device *, const ze_graph_source *, ze_graph **);
    ze_result (*QueryNetworkCreate2)(ze_context *, ze_device *, const ze_graph_source *,
                                     ze_query **);
    void *slots_18_19[2];
    ze_result (*GraphGetNativeBinary2)(ze_graph *, size_t *size, const uint8_t **);
    ze_result (*GraphGetProperties2)(ze_graph *, ze_graph_facts *);
    ze_result (*GraphInitialize)(ze_graph *);
} ze_graph_calls;

_Static_assert(sizeof(ze_graph_calls) == 23 * sizeof(void *), "the graph table of version 1.8");
_Static_assert(sizeof(ze_argument) == 8776 && sizeof(ze_graph_source) == 56, "the graph structs");

#endif
