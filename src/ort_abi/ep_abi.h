/* The part of ONNX Runtime's ABI that plugins and compilers of models use. */
#ifndef LINNET_ORT_ABI_EP_ABI_H
#define LINNET_ORT_ABI_EP_ABI_H

#include "ort_abi/abi.h"

typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtDataType OrtDataType;
typedef struct OrtEp OrtEp;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtExternalMemoryDescriptor OrtExternalMemoryDescriptor;
typedef struct OrtExternalMemoryHandle OrtExternalMemoryHandle;
typedef struct OrtExternalResourceImporter OrtExternalResourceImporter;
typedef struct OrtExternalResourceImporterImpl OrtExternalResourceImporterImpl;
typedef struct OrtExternalSemaphoreDescriptor OrtExternalSemaphoreDescriptor;
typedef struct OrtExternalSemaphoreHandle OrtExternalSemaphoreHandle;
typedef struct OrtExternalTensorDescriptor OrtExternalTensorDescriptor;
typedef struct OrtGraphicsInteropConfig OrtGraphicsInteropConfig;
typedef struct OrtKernelDef OrtKernelDef;
typedef struct OrtKernelDefBuilder OrtKernelDefBuilder;
typedef struct OrtKernelImpl OrtKernelImpl;
typedef struct OrtKernelRegistry OrtKernelRegistry;
typedef struct OrtLoopKernelHelper OrtLoopKernelHelper;
typedef struct OrtMemoryDevice OrtMemoryDevice;
typedef struct OrtModelCompilationOptions OrtModelCompilationOptions;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtOpSchema OrtOpSchema;
typedef struct OrtOpSchemaTypeConstraint OrtOpSchemaTypeConstraint;
typedef struct OrtProfilingEvent OrtProfilingEvent;
typedef struct OrtProfilingEventsContainer OrtProfilingEventsContainer;
typedef struct OrtScanKernelHelper OrtScanKernelHelper;
typedef struct OrtSharedPrePackedWeightCache OrtSharedPrePackedWeightCache;
typedef struct OrtSyncNotificationImpl OrtSyncNotificationImpl;
typedef struct OrtSyncStreamImpl OrtSyncStreamImpl;

typedef enum OrtEpDataLayout { OrtEpDataLayout_NCHW, OrtEpDataLayout_NHWC } OrtEpDataLayout;

typedef enum OrtCompileApiFlags {
    OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED = 1,
    OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS = 2
} OrtCompileApiFlags;

/* Only functions that are not offered take these. */
typedef unsigned OrtExternalMemoryHandleType, OrtExternalSemaphoreType, OrtProfilingEventCategory;

typedef OrtStatus *(*OrtKernelCreateFunc)(void *, const OrtKernelInfo *, OrtKernelImpl **);
typedef OrtStatus *(*OrtWriteBufferFunc)(void *context, const void *bytes, size_t size);
typedef OrtStatus *(*OrtGetInitializerLocationFunc)(void *context, const char *name,
                                                    const OrtValue *value,
                                                    const OrtExternalInitializerInfo *old,
                                                    OrtExternalInitializerInfo **place);
typedef OrtStatus *(*CreateEpApiFactoriesFn)(const char *name, const OrtApiBase *base,
                                             const OrtLogger *logger, OrtEpFactory **factories,
                                             size_t room, size_t *count);
typedef OrtStatus *(*ReleaseEpApiFactoryFn)(OrtEpFactory *factory);

typedef struct OrtNodeFusionOptions {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
} OrtNodeFusionOptions;

struct OrtDataTransferImpl {
    uint32_t ort_version_supported;
    void (*Release)(OrtDataTransferImpl *self);
    bool (*CanCopy)(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                    const OrtMemoryDevice *to);
    OrtStatus *(*CopyTensors)(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                              OrtSyncStream **streams, size_t count);
};

struct OrtNodeComputeInfo {
    uint32_t ort_version_supported;
    OrtStatus *(*CreateState)(OrtNodeComputeInfo *self, OrtNodeComputeContext *context,
                              void **state);
    OrtStatus *(*Compute)(OrtNodeComputeInfo *self, void *state, OrtKernelContext *context);
    void (*ReleaseState)(OrtNodeComputeInfo *self, void *state);
};

struct OrtSyncStreamImpl {
    uint32_t ort_version_supported;
    void (*Release)(OrtSyncStreamImpl *self);
    void *(*GetHandle)(OrtSyncStreamImpl *self);
    OrtStatus *(*CreateNotification)(OrtSyncStreamImpl *self, OrtSyncNotificationImpl **out);
    OrtStatus *(*Flush)(OrtSyncStreamImpl *self);
    OrtStatus *(*OnSessionRunEnd)(OrtSyncStreamImpl *self);
};

/* A plugin's may be shorter or longer than these three. */

struct OrtKernelImpl {
    uint32_t ort_version_supported;
    uint32_t flags;
    OrtStatus *(*Compute)(OrtKernelImpl *self, OrtKernelContext *context);
    void (*Release)(OrtKernelImpl *self);
    OrtStatus *(*PrePackWeight)(OrtKernelImpl *self, const OrtValue *weight, int input,
                                OrtAllocator *allocator, OrtSharedPrePackedWeightCache *cache,
                                bool *is_packed);
};

struct OrtEp {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEp *self);
    /* From version 23 */
    OrtStatus *(*GetCapability)(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *support);
    OrtStatus *(*Compile)(OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **context_nodes);
    void (*ReleaseNodeComputeInfos)(OrtEp *self, OrtNodeComputeInfo **infos, size_t count);
    OrtStatus *(*GetPreferredDataLayout)(OrtEp *self, OrtEpDataLayout *layout);
    OrtStatus *(*ShouldConvertDataLayoutForOp)(OrtEp *self, const char *domain, const char *op_type,
                                               OrtEpDataLayout layout, int *answer);
    OrtStatus *(*SetDynamicOptions)(OrtEp *self, const char *const *keys, const char *const *values,
                                    size_t count);
    OrtStatus *(*OnRunStart)(OrtEp *self, const OrtRunOptions *options);
    OrtStatus *(*OnRunEnd)(OrtEp *self, const OrtRunOptions *options, bool wait);
    OrtStatus *(*CreateAllocator)(OrtEp *self, const OrtMemoryInfo *info, OrtAllocator **out);
    OrtStatus *(*CreateSyncStreamForDevice)(OrtEp *self, const OrtMemoryDevice *device,
                                            OrtSyncStreamImpl **out);
    const char *(*GetCompiledModelCompatibilityInfo)(OrtEp *self, const OrtGraph *graph);
    /* From version 24 */
    OrtStatus *(*GetKernelRegistry)(OrtEp *self, const OrtKernelRegistry **out);
    OrtStatus *(*IsConcurrentRunSupported)(OrtEp *self, bool *out);
};

struct OrtEpFactory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEpFactory *self);
    const char *(*GetVendor)(const OrtEpFactory *self);
    OrtStatus *(*GetSupportedDevices)(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                                      size_t hardware_count, OrtEpDevice **devices, size_t room,
                                      size_t *count);
    OrtStatus *(*CreateEp)(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                           const OrtKeyValuePairs *const *metadata, size_t count,
                           const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **out);
    void (*ReleaseEp)(OrtEpFactory *self, OrtEp *ep);
    /* From version 23 */
    uint32_t (*GetVendorId)(const OrtEpFactory *self);
    const char *(*GetVersion)(const OrtEpFactory *self);
    OrtStatus *(*ValidateCompiledModelCompatibilityInfo)(OrtEpFactory *self,
                                                         const OrtHardwareDevice *const *hardware,
                                                         size_t count, const char *info,
                                                         OrtCompiledModelCompatibility *out);
    OrtStatus *(*CreateAllocator)(OrtEpFactory *self, const OrtMemoryInfo *info,
                                  const OrtKeyValuePairs *options, OrtAllocator **out);
    void (*ReleaseAllocator)(OrtEpFactory *self, OrtAllocator *allocator);
    OrtStatus *(*CreateDataTransfer)(OrtEpFactory *self, OrtDataTransferImpl **out);
    bool (*IsStreamAware)(const OrtEpFactory *self);
    OrtStatus *(*CreateSyncStreamForDevice)(OrtEpFactory *self, const OrtMemoryDevice *device,
                                            const OrtKeyValuePairs *options,
                                            OrtSyncStreamImpl **out);
    /* From version 24 */
    OrtStatus *(*GetHardwareDeviceIncompatibilityDetails)(OrtEpFactory *self,
                                                          const OrtHardwareDevice *hardware,
                                                          OrtDeviceEpIncompatibilityDetails *out);
    OrtStatus *(*CreateExternalResourceImporterForDevice)(OrtEpFactory *self,
                                                          const OrtEpDevice *device,
                                                          OrtExternalResourceImporterImpl **out);
    OrtStatus *(*GetNumCustomOpDomains)(OrtEpFactory *self, size_t *count);
    OrtStatus *(*GetCustomOpDomains)(OrtEpFactory *self, OrtCustomOpDomain **domains, size_t count);
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarations
#define SLOT(name, type, parameters) type(*name) parameters;
struct OrtEpApi {
#include "ort_abi/ep_slots.def"
};
struct OrtModelEditorApi {
#include "ort_abi/editor_slots.def"
};
struct OrtCompileApi {
#include "ort_abi/compile_slots.def"
};
struct OrtInteropApi {
#include "ort_abi/interop_slots.def"
};
#undef SLOT

#endif
