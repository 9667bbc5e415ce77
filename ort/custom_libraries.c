/* Libraries that register custom operators. */
#include "ort/guard.h"
#include "ort_abi/options.h"
#include "ort_abi/paths.h"
#include "platform/libraries.h"

static const char ENTRY_POINT[] = "RegisterCustomOps";

typedef struct {
    OrtStatus *(*function)(OrtSessionOptions *options, const OrtApiBase *base);
    OrtSessionOptions *options;
} registration;

static OrtStatus *call_registration(void *context) {
    const registration *r = context;
    return r->function(r->options, api_base());
}

static OrtStatus *register_from(OrtSessionOptions *options, library_function *found,
                                const char *where, const char *name) {
    if (!found)
        return fail(ORT_FAIL, "%s has no function %s", where, name);
    return call_guarded(
        call_registration,
        &(registration){(OrtStatus * (*)(OrtSessionOptions *, const OrtApiBase *)) found, options});
}

/* A bare name is looked for in the system's folders, as ONNX Runtime does. */
static OrtStatus *open_library(const char *path, void **library) {
    *library = os_library_open(path, 0);
    return *library ? NULL : fail(ORT_FAIL, "cannot load the library: %s", os_library_error());
}

OrtStatus *ort_RegisterCustomOpsLibrary(OrtSessionOptions *options, const char *path,
                                        void **library) {
    GIVEN(options && path && library);
    ORT_TRY(open_library(path, library));
    return register_from(options, os_library_find(*library, ENTRY_POINT), path, ENTRY_POINT);
}

OrtStatus *ort_RegisterCustomOpsLibrary_V2(OrtSessionOptions *options,
                                           const ORTCHAR_T *native_path) {
    GIVEN(options && native_path);
    UTF8_PATH(path, native_path);
    void *library;
    ORT_TRY(open_library(path, &library));
    /* Kept even after a failure, which may leave some of its operators registered. */
    ORT_TRY(options_add(options, &(addition){.kind = ADDED_LIBRARY, .library = library}, path));
    return register_from(options, os_library_find(library, ENTRY_POINT), path, ENTRY_POINT);
}

OrtStatus *ort_RegisterCustomOpsUsingFunction(OrtSessionOptions *options, const char *name) {
    GIVEN(options && name);
    return register_from(options, os_find_in_process(name), "the process", name);
}
