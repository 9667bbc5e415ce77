#include "libraries.h"

#include "base/libraries.h"
#include "platform/process.h"

#include <string.h>

#ifdef _WIN32
#define DRIVER_FILE "nvcuda.dll"
#define BLAS_FILE(major) "cublasLt64_" #major ".dll"
#define DNN_FILE "cudnn64_9.dll"
#else
#define DRIVER_FILE "libcuda.so.1"
#define BLAS_FILE(major) "libcublasLt.so." #major
#define DNN_FILE "libcudnn.so.9"
#endif

#define TEXT_OF(name) #name
#define CALL_NAME(name) TEXT_OF(name),

/* A driver runs the code of any toolkit of its own major version, or of an earlier one. */
enum { OLDEST_DRIVER = CUDA_VERSION / 1000 * 1000 };

static linnet_status *find_calls(void *library, const char *title, const char *const *names,
                                 size_t count, void *table) {
    for (size_t i = 0; i < count; i++) {
        library_function *call = os_library_find(library, names[i]);
        if (!call)
            return status_new(LINNET_NOT_FOUND, "%s is too old: it lacks %s", title, names[i]);
        memcpy((char *)table + i * sizeof call, &call, sizeof call);
    }
    return NULL;
}

static linnet_status *not_found(const char *what, const char *package, const libraries *l) {
    if (os_variable("LINNET_CUDA_PATH"))
        return status_new(LINNET_NOT_FOUND, "%s was not found on LINNET_CUDA_PATH", what);
    return status_new(LINNET_NOT_FOUND,
                      "%s was not found: install it, as with 'pip install %s%s', or name its "
                      "folder in LINNET_CUDA_PATH",
                      what, package, l->driver_version < 13000 ? "-cu12" : "");
}

linnet_status *driver_status(const driver_calls *cu, CUresult result, const char *call) {
    const char *text = NULL;
    if (result == CUDA_SUCCESS)
        return NULL;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return status_new(LINNET_OUT_OF_MEMORY, "out of memory in %s", call);
    if (cu->cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
        text = "unknown error";
    return status_new(LINNET_DEVICE_ERROR, "%s failed: %s (%d)", call, text, (int)result);
}

linnet_status *open_driver(libraries *l) {
    static const char *const names[] = {FOR_EACH_DRIVER_CALL(CALL_NAME)};
    static const char *const version_name = "cuDriverGetVersion";
    void *library = os_library_open(DRIVER_FILE, OS_LIBRARY_KEEP);
    if (!library)
        return status_new(LINNET_NOT_FOUND, "NVIDIA's driver is not installed: %s",
                          os_library_error());
    __typeof__(cuDriverGetVersion) *get_version = NULL;
    int version = 0;
    TRY(find_calls(library, DRIVER_FILE, &version_name, 1, &get_version));
    if (get_version(&version) != CUDA_SUCCESS)
        return status_new(LINNET_NOT_FOUND, DRIVER_FILE " is a stub, and not NVIDIA's driver");
    if (version < OLDEST_DRIVER)
        return UNSUPPORTED("NVIDIA's driver is too old: it supports CUDA %d.%d, and this build "
                           "needs CUDA %d.0",
                           version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000);
    TRY(find_calls(library, DRIVER_FILE, names, COUNT_OF(names), &l->driver));
#if HAS_PROGRAMMATIC_EDGES
    l->driver.has_programmatic_edges =
        status_ignore(find_calls(library, DRIVER_FILE, &(const char *){"cuGraphAddDependencies_v2"},
                                 1, &l->driver.cuGraphAddDependencies_v2));
#endif
    TRY(DRIVER(&l->driver, cuInit, 0));
    l->driver_version = version;
    return NULL;
}

static const char *const BLAS_FILES[] = {BLAS_FILE(13), BLAS_FILE(12)};

static linnet_status *load_blas(libraries *l) {
    static const char *const names[] = {FOR_EACH_BLAS_CALL(CALL_NAME)};
    bool only_12 = l->driver_version < 13000;
    void *library = find_library(BLAS_FILES + only_12, COUNT_OF(BLAS_FILES) - only_12, "cublas");
    if (!library)
        return not_found(only_12 ? "cuBLASLt (" BLAS_FILE(12) ")"
                                 : "cuBLASLt (" BLAS_FILE(13) " or " BLAS_FILE(12) ")",
                         "nvidia-cublas", l);
    return find_calls(library, "cuBLASLt", names, COUNT_OF(names), &l->blas);
}

static linnet_status *load_dnn(libraries *l) {
    static const char *const names[] = {FOR_EACH_DNN_CALL(CALL_NAME)};
    void *library = find_library(&(const char *){DNN_FILE}, 1, "cudnn");
    if (!library)
        return not_found("cuDNN 9 (" DNN_FILE ")",
                         l->driver_version < 13000 ? "nvidia-cudnn" : "nvidia-cudnn-cu13", l);
    TRY(find_calls(library, "cuDNN", names, COUNT_OF(names), &l->dnn));
    int major = (int)(l->dnn.cudnnGetCudartVersion() / 1000);
    if (major > l->driver_version / 1000)
        return UNSUPPORTED(DNN_FILE " is for CUDA %d, but the driver supports only CUDA %d", major,
                           l->driver_version / 1000);
    /* cuDNN opens the cuBLASLt of its own CUDA version by name, and aborts if that fails. */
    if (major != 12 && major != 13)
        return NULL;
    const char *const *blas = &BLAS_FILES[major == 12];
    return find_library(blas, 1, "cublas")
               ? NULL
               : status_new(LINNET_NOT_FOUND, "cuDNN needs %s, which was not found", *blas);
}

static linnet_status *open_once(libraries *l, bool *is_open, linnet_status *(*load)(libraries *)) {
    os_mutex_lock(&l->lock);
    linnet_status *status = *is_open ? NULL : load(l);
    *is_open = !status;
    os_mutex_unlock(&l->lock);
    return status;
}

linnet_status *open_blas(libraries *l) {
    return open_once(l, &l->has_blas, load_blas);
}

linnet_status *open_dnn(libraries *l) {
    return open_once(l, &l->has_dnn, load_dnn);
}
