/* Lists of custom operators, by domain. */
#include "ort_abi/options.h"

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
