#include "plugin/kernels/registry.h"

#include "plugin/schemas.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *parameter;
    uint64_t types; /* a bit for each ONNXTensorElementDataType */
} type_constraint;

typedef struct {
    size_t slot;
    OrtMemType use;
    bool is_output;
} slot_memory;

struct OrtKernelDef {
    ref_count references;
    region memory;
    const char *op_type, *domain, *provider;
    int first_version, last_version;
    type_constraint *constraints;
    slot_memory *memories;
    kernel_alias *aliases;
    size_t constraint_count, memory_count, alias_count;
};

struct OrtKernelDefBuilder {
    OrtKernelDef def;
};

struct OrtKernelRegistry {
    region memory;
    registered_kernel *kernels;
    size_t count;
};

/* ---- Types. An OrtDataType is the address of its element type in this list. ---- */

static const unsigned char ELEMENT_TYPES[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                              11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                              22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

OrtStatus *ort_GetTensorDataType(ONNXTensorElementDataType type, const OrtDataType **out) {
    GIVEN(out);
    if (!type || (size_t)type >= COUNT_OF(ELEMENT_TYPES))
        return BAD_ARGUMENT("there is no element type %d", (int)type);
    *out = (const OrtDataType *)&ELEMENT_TYPES[type];
    return NULL;
}

/* ---- Building a definition ---- */

static void reset(OrtKernelDefBuilder *b) {
    b->def = (OrtKernelDef){1, {0}, "", "", "", 1, INT_MAX};
}

OrtStatus *ort_CreateKernelDefBuilder(OrtKernelDefBuilder **out) {
    GIVEN(out);
    ORT_NEED(*out = malloc(sizeof **out));
    reset(*out);
    return NULL;
}

void ort_ReleaseKernelDefBuilder(OrtKernelDefBuilder *b) {
    if (b)
        region_free(&b->def.memory);
    free(b);
}

#define TEXT_FIELD(Name, field)                                                                    \
    OrtStatus *ort_KernelDefBuilder_Set##Name(OrtKernelDefBuilder *b, const char *text) {          \
        GIVEN(b != NULL && text != NULL);                                                          \
        const char *kept = region_text(&b->def.memory, text);                                      \
        ORT_NEED(kept);                                                                            \
        b->def.field = kept;                                                                       \
        return NULL;                                                                               \
    }                                                                                              \
    const char *ort_KernelDef_Get##Name(const OrtKernelDef *def) {                                 \
        return def->field;                                                                         \
    }

TEXT_FIELD(OperatorType, op_type)
TEXT_FIELD(Domain, domain)
TEXT_FIELD(ExecutionProvider, provider)

OrtStatus *ort_KernelDefBuilder_SetSinceVersion(OrtKernelDefBuilder *b, int first, int last) {
    GIVEN(b);
    b->def.first_version = first;
    b->def.last_version = last;
    return NULL;
}

static OrtStatus *add_memory(OrtKernelDef *def, slot_memory m) {
    ORT_NEED(region_grow(&def->memory, &def->memories, def->memory_count, sizeof m));
    def->memories[def->memory_count++] = m;
    return NULL;
}

OrtStatus *ort_KernelDefBuilder_SetInputMemType(OrtKernelDefBuilder *b, size_t slot,
                                                OrtMemType use) {
    GIVEN(b);
    return add_memory(&b->def, (slot_memory){slot, use, false});
}

OrtStatus *ort_KernelDefBuilder_SetOutputMemType(OrtKernelDefBuilder *b, size_t slot,
                                                 OrtMemType use) {
    GIVEN(b);
    return add_memory(&b->def, (slot_memory){slot, use, true});
}

OrtStatus *ort_KernelDefBuilder_AddTypeConstraint(OrtKernelDefBuilder *b, const char *parameter,
                                                  const OrtDataType *const *types, size_t count) {
    GIVEN(b && parameter && types);
    OrtKernelDef *def = &b->def;
    type_constraint c = {region_text(&def->memory, parameter)};
    for (size_t i = 0; i < count; i++)
        c.types |= types[i] ? (uint64_t)1 << *(const unsigned char *)types[i] : 0;
    ORT_NEED(c.parameter &&
             region_grow(&def->memory, &def->constraints, def->constraint_count, sizeof c));
    def->constraints[def->constraint_count++] = c;
    return NULL;
}

static OrtStatus *add_aliases(OrtKernelDef *def, const int *inputs, const int *outputs,
                              size_t count, bool is_mutable) {
    for (size_t i = 0; i < count; i++) {
        ORT_NEED(region_grow(&def->memory, &def->aliases, def->alias_count, sizeof *def->aliases));
        def->aliases[def->alias_count++] = (kernel_alias){inputs[i], outputs[i], is_mutable};
    }
    return NULL;
}

OrtStatus *ort_KernelDefBuilder_AddInputOutputAliases(OrtKernelDefBuilder *b, int const *inputs,
                                                      int const *outputs, size_t count) {
    GIVEN(b && inputs && outputs);
    return add_aliases(&b->def, inputs, outputs, count, false);
}

OrtStatus *ort_KernelDefBuilder_AddInputOutputMutableAliases(OrtKernelDefBuilder *b,
                                                             int const *inputs, int const *outputs,
                                                             size_t count) {
    GIVEN(b && inputs && outputs);
    return add_aliases(&b->def, inputs, outputs, count, true);
}

OrtStatus *ort_KernelDefBuilder_Build(OrtKernelDefBuilder *b, OrtKernelDef **out) {
    GIVEN(b && out);
    ORT_NEED(*out = malloc(sizeof **out));
    memcpy(*out, &b->def, sizeof **out);
    reset(b);
    return NULL;
}

/* ---- Reading one ---- */

void ort_ReleaseKernelDef(OrtKernelDef *def) {
    if (!def || !ref_release(&def->references))
        return;
    region_free(&def->memory);
    free(def);
}

OrtStatus *ort_KernelDef_GetSinceVersion(const OrtKernelDef *def, int *first, int *last) {
    GIVEN(def && first && last);
    *first = def->first_version;
    *last = def->last_version;
    return NULL;
}

static OrtMemType memory_of(const OrtKernelDef *def, bool is_output, size_t slot) {
    for (size_t i = 0; i < def->memory_count; i++)
        if (def->memories[i].slot == slot && def->memories[i].is_output == is_output)
            return def->memories[i].use;
    return OrtMemTypeDefault;
}

OrtStatus *ort_KernelDef_GetInputMemType(const OrtKernelDef *def, size_t slot, OrtMemType *out) {
    GIVEN(def && out);
    *out = memory_of(def, false, slot);
    return NULL;
}

OrtStatus *ort_KernelDef_GetOutputMemType(const OrtKernelDef *def, size_t slot, OrtMemType *out) {
    GIVEN(def && out);
    *out = memory_of(def, true, slot);
    return NULL;
}

bool kernel_wants_host(const OrtKernelDef *def, bool is_output, size_t slot) {
    return memory_of(def, is_output, slot) != OrtMemTypeDefault;
}

const kernel_alias *kernel_alias_of(const OrtKernelDef *def, size_t output) {
    for (size_t i = 0; i < def->alias_count; i++)
        if ((size_t)def->aliases[i].output == output)
            return &def->aliases[i];
    return NULL;
}

/* ---- The registry ---- */

OrtStatus *ort_CreateKernelRegistry(OrtKernelRegistry **out) {
    GIVEN(out);
    ORT_NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

void ort_ReleaseKernelRegistry(OrtKernelRegistry *r) {
    if (!r)
        return;
    for (size_t i = 0; i < r->count; i++)
        ort_ReleaseKernelDef(r->kernels[i].def);
    region_free(&r->memory);
    free(r);
}

OrtStatus *ort_KernelRegistry_AddKernel(OrtKernelRegistry *r, const OrtKernelDef *def,
                                        OrtKernelCreateFunc create, void *context) {
    GIVEN(r && def && create);
    ORT_NEED(region_grow(&r->memory, &r->kernels, r->count, sizeof *r->kernels));
    r->kernels[r->count] = (registered_kernel){(OrtKernelDef *)def, create, context};
    ref_retain(&r->kernels[r->count++].def->references);
    return NULL;
}

void ort_ReleaseKernelImpl(OrtKernelImpl *kernel) {
    if (kernel)
        kernel->Release(kernel);
}

/* A kernel with no last version was written for its first, and knows nothing of later ones. */
static bool covers_version(const OrtKernelDef *def, int since) {
    return def->first_version == since ||
           (def->first_version < since && def->last_version >= since &&
            def->last_version < INT_MAX);
}

static bool takes_types(const OrtKernelDef *def, op_schema schema, const linnet_node *n) {
    for (size_t i = 0; schema.types && i < def->constraint_count; i++) {
        linnet_type type;
        if (!schema_bound_type(schema, n, def->constraints[i].parameter, &type) ||
            (size_t)ort_type(type) >= COUNT_OF(ELEMENT_TYPES) ||
            (type && !(def->constraints[i].types >> ort_type(type) & 1)))
            return false;
    }
    return true;
}

const registered_kernel *registry_find(const OrtKernelRegistry *r, const linnet_node *n) {
    if (!r)
        return NULL;
    op_schema schema = schema_find(n->domain, n->op_type, n->opset);
    for (size_t i = 0; i < r->count; i++) {
        const OrtKernelDef *def = r->kernels[i].def;
        if (strcmp(def->op_type, n->op_type) == 0 && strcmp(def->domain, n->domain) == 0 &&
            covers_version(def, schema.since) && takes_types(def, schema, n))
            return &r->kernels[i];
    }
    return NULL;
}
