/* Registering custom operators, and the libraries that hold them. */
#include "base/libraries.h"
#include "ort/custom.h"
#include "ort/guard.h"

#include <dlfcn.h>
#include <stdlib.h>

OrtCustomOpDomain *domain_retain(OrtCustomOpDomain *domain) {
    if (domain)
        ref_retain(&domain->references);
    return domain;
}

void ort_ReleaseCustomOpDomain(OrtCustomOpDomain *domain) {
    if (!domain || !ref_release(&domain->references))
        return;
    region_free(&domain->memory);
    free(domain);
}

OrtStatus *ort_CreateCustomOpDomain(const char *name, OrtCustomOpDomain **out) {
    GIVEN(name && out);
    OrtCustomOpDomain *domain = calloc(1, sizeof *domain);
    ORT_NEED(domain);
    atomic_init(&domain->references, 1);
    domain->name = region_text(&domain->memory, name);
    if (!domain->name) {
        ort_ReleaseCustomOpDomain(domain);
        return no_memory();
    }
    *out = domain;
    return NULL;
}

OrtStatus *ort_CustomOpDomain_Add(OrtCustomOpDomain *domain, const OrtCustomOp *op) {
    GIVEN(domain && op);
    ORT_NEED(region_grow(&domain->memory, &domain->ops, domain->count, sizeof(OrtCustomOp *)));
    domain->ops[domain->count++] = op;
    return NULL;
}

OrtStatus *ort_AddCustomOpDomain(OrtSessionOptions *options, OrtCustomOpDomain *domain) {
    GIVEN(options && domain);
    return options_add(options, &(addition){.kind = ADDED_DOMAIN, .domain = domain_retain(domain)},
                       domain->name);
}

typedef struct {
    OrtStatus *(*function)(OrtSessionOptions *options, const OrtApiBase *base);
    OrtSessionOptions *options;
} registration;

static OrtStatus *call_registration(void *context) {
    const registration *r = context;
    return r->function(r->options, OrtGetApiBase());
}

static OrtStatus *register_from(OrtSessionOptions *options, void *library, const char *where,
                                const char *name) {
    library_function *found = os_library_find(library, name);
    if (!found)
        return fail(ORT_FAIL, "%s has no function %s", where, name);
    return call_guarded(
        call_registration,
        &(registration){(OrtStatus * (*)(OrtSessionOptions *, const OrtApiBase *)) found, options});
}

/* A bare name is looked for in the system's folders, as ONNX Runtime does. */
static OrtStatus *open_library(const char *path, void **library) {
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? NULL : fail(ORT_FAIL, "cannot load the library: %s", dlerror());
}

OrtStatus *ort_RegisterCustomOpsLibrary(OrtSessionOptions *options, const char *path,
                                        void **library) {
    GIVEN(options && path && library);
    ORT_TRY(open_library(path, library));
    return register_from(options, *library, path, "RegisterCustomOps");
}

OrtStatus *ort_RegisterCustomOpsLibrary_V2(OrtSessionOptions *options, const char *path) {
    GIVEN(options && path);
    void *library;
    ORT_TRY(open_library(path, &library));
    /* Kept even after a failure, which may leave some of its operators registered. */
    ORT_TRY(options_add(options, &(addition){.kind = ADDED_LIBRARY, .library = library}, path));
    return register_from(options, library, path, "RegisterCustomOps");
}

OrtStatus *ort_RegisterCustomOpsUsingFunction(OrtSessionOptions *options, const char *name) {
    GIVEN(options && name);
    return register_from(options, RTLD_DEFAULT, "the process", name);
}
