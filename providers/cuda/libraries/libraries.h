/* NVIDIA's libraries, each opened when it is first needed. */
#ifndef LINNET_CUDA_LIBRARIES_H
#define LINNET_CUDA_LIBRARIES_H

#include "base/status.h"
#include "platform/locks.h"

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#define HAS_PROGRAMMATIC_EDGES (CUDA_VERSION >= 12030)

/* cuda.h turns many of these names into those of their current versions. */
#define FOR_EACH_DRIVER_CALL(X)                                                                    \
    X(cuInit)                                                                                      \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetPCIBusId)                                                                         \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemFreeHost)                                                                               \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventSynchronize)                                                                          \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuLaunchKernelEx)                                                                            \
    X(cuGraphCreate)                                                                               \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphExecKernelNodeSetParams)                                                              \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)

#define FOR_EACH_BLAS_CALL(X)                                                                      \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)                                                            \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulAlgoCapGetAttribute)                                                           \
    X(cublasLtMatmul)

#define FOR_EACH_DNN_CALL(X)                                                                       \
    X(cudnnGetVersion)                                                                             \
    X(cudnnGetCudartVersion)                                                                       \
    X(cudnnGetErrorString)                                                                         \
    X(cudnnCreate)                                                                                 \
    X(cudnnDestroy)                                                                                \
    X(cudnnSetStream)                                                                              \
    X(cudnnBackendCreateDescriptor)                                                                \
    X(cudnnBackendDestroyDescriptor)                                                               \
    X(cudnnBackendSetAttribute)                                                                    \
    X(cudnnBackendGetAttribute)                                                                    \
    X(cudnnBackendFinalize)                                                                        \
    X(cudnnBackendExecute)

#define CALL_FIELD(name) __typeof__(name) *(name);

typedef struct {
    FOR_EACH_DRIVER_CALL(CALL_FIELD)
#if HAS_PROGRAMMATIC_EDGES
    CALL_FIELD(cuGraphAddDependencies_v2)
#endif
    bool has_programmatic_edges;
} driver_calls;

typedef struct {
    FOR_EACH_BLAS_CALL(CALL_FIELD)
} blas_calls;

typedef struct {
    FOR_EACH_DNN_CALL(CALL_FIELD)
} dnn_calls;

typedef struct {
    os_mutex lock;
    int driver_version; /* such as 13000; 0 until the driver is open */
    bool has_blas, has_dnn;
    driver_calls driver;
    blas_calls blas;
    dnn_calls dnn;
} libraries;

/* The driver comes first. A library stays loaded, since none of them is safe to unload. */
linnet_status *open_driver(libraries *l);
linnet_status *open_blas(libraries *l);
linnet_status *open_dnn(libraries *l);

/* Null for CUDA_SUCCESS. */
linnet_status *driver_status(const driver_calls *cu, CUresult result, const char *call);
#define DRIVER(cu, name, ...) driver_status(cu, (cu)->name(__VA_ARGS__), #name)

/* ---- search.c ---- */

/* Tries each file name, best first, everywhere that it may be. `wheel` is the library's folder in
 * NVIDIA's Python packages for CUDA 12. Null if there is none. */
void *find_library(const char *const *files, size_t count, const char *wheel);

#endif
