/* What a custom operator or a plugin's kernel learns of its node. */
#include "ort_abi/ep_api.h"
#include "ort_abi/kernel.h"
#include "ort_abi/types.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *copy_port(region *memory, const linnet_value *v, linnet_port *port) {
    *port = (linnet_port){"", LINNET_UNDEFINED, NO_RANK};
    if (!v)
        return NULL;
    *port =
        (linnet_port){region_text(memory, v->name), v->type, v->rank,
                      region_copy(memory, v->dims, (size_t)max_int(v->rank, 0), sizeof *v->dims)};
    ORT_NEED(port->name && port->dims);
    return NULL;
}

static OrtStatus *fill(OrtKernelInfo *info, const linnet_node *node) {
    region *memory = &info->memory;
    info->name = region_text(memory, node->name);
    info->op_type = region_text(memory, node->op_type);
    info->domain = region_text(memory, node->domain);
    info->ports = REGION_NEW(memory, linnet_port, node->input_count + node->output_count);
    info->constants = REGION_NEW(memory, OrtValue *, node->input_count);
    ORT_NEED(info->name && info->op_type && info->domain && info->ports && info->constants);
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        ORT_TRY(copy_port(
            memory, i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count],
            &info->ports[i]));
    for (size_t i = 0; i < node->attribute_count; i++) {
        ORT_NEED(region_grow(memory, &info->attributes, i, sizeof *info->attributes));
        ORT_TRY(attribute_read(memory, node->attributes[i], &info->attributes[i]));
    }
    return NULL;
}

OrtStatus *kernel_info_create(const kernel_owner *owner, const linnet_node *node,
                              OrtKernelInfo **out) {
    OrtKernelInfo *info = malloc(sizeof *info);
    ORT_NEED(info);
    *info = (OrtKernelInfo){1,
                            {0},
                            *owner,
                            node,
                            .opset = node->opset,
                            node->input_count,
                            node->output_count,
                            node->attribute_count};
    OrtStatus *status = fill(info, node);
    if (status)
        ort_ReleaseKernelInfo(info);
    else
        *out = info;
    return status;
}

OrtStatus *ort_CopyKernelInfo(const OrtKernelInfo *info, OrtKernelInfo **out) {
    GIVEN(info && out);
    *out = (OrtKernelInfo *)info;
    ref_retain(&(*out)->references);
    return NULL;
}

void ort_ReleaseKernelInfo(OrtKernelInfo *info) {
    if (!info || !ref_release(&info->references))
        return;
    for (size_t i = 0; info->constants && i < info->input_count; i++)
        ort_ReleaseValue(info->constants[i]);
    region_free(&info->memory);
    free(info);
}

/* ---- Attributes ---- */

const OrtOpAttr *kernel_info_attribute(const OrtKernelInfo *info, const char *name) {
    for (size_t i = 0; i < info->attribute_count; i++)
        if (strcmp(info->attributes[i].name, name) == 0)
            return &info->attributes[i];
    return NULL;
}

static OrtStatus *find(const OrtKernelInfo *info, const char *name, OrtOpAttrType type,
                       const void *place, const OrtOpAttr **out) {
    if (!info || !name || !place)
        return BAD_ARGUMENT("the kernel's info, the attribute's name or the place for it is null");
    *out = kernel_info_attribute(info, name);
    if (*out && (*out)->type == type)
        return NULL;
    return fail(ORT_FAIL, *out ? "attribute '%s' has another type" : "there is no attribute '%s'",
                name);
}

static OrtStatus *get_number(const OrtKernelInfo *info, const char *name, OrtOpAttrType type,
                             void *out) {
    const OrtOpAttr *a;
    ORT_TRY(find(info, name, type, out, &a));
    memcpy(out, a->data, a->size);
    return NULL;
}

OrtStatus *ort_KernelInfoGetAttribute_float(const OrtKernelInfo *info, const char *name,
                                            float *out) {
    return get_number(info, name, ORT_OP_ATTR_FLOAT, out);
}

OrtStatus *ort_KernelInfoGetAttribute_int64(const OrtKernelInfo *info, const char *name,
                                            int64_t *out) {
    return get_number(info, name, ORT_OP_ATTR_INT, out);
}

/* `extra` items of zero follow the attribute's. */
static OrtStatus *fill_items(const OrtOpAttr *a, size_t item_size, size_t extra, void *out,
                             size_t *count) {
    size_t room = *count;
    *count = a->size / item_size + extra;
    if (out && room < *count)
        return BAD_ARGUMENT("attribute '%s' needs room for %zu, and there is %zu", a->name, *count,
                            room);
    if (out)
        memset(out, 0, *count * item_size);
    if (out && a->size)
        memcpy(out, a->data, a->size);
    return NULL;
}

OrtStatus *ort_KernelInfoGetAttribute_string(const OrtKernelInfo *info, const char *name, char *out,
                                             size_t *size) {
    const OrtOpAttr *a;
    ORT_TRY(find(info, name, ORT_OP_ATTR_STRING, size, &a));
    return fill_items(a, 1, 1, out, size);
}

OrtStatus *ort_KernelInfoGetAttributeArray_float(const OrtKernelInfo *info, const char *name,
                                                 float *out, size_t *count) {
    const OrtOpAttr *a;
    ORT_TRY(find(info, name, ORT_OP_ATTR_FLOATS, count, &a));
    return fill_items(a, sizeof *out, 0, out, count);
}

OrtStatus *ort_KernelInfoGetAttributeArray_int64(const OrtKernelInfo *info, const char *name,
                                                 int64_t *out, size_t *count) {
    const OrtOpAttr *a;
    ORT_TRY(find(info, name, ORT_OP_ATTR_INTS, count, &a));
    return fill_items(a, sizeof *out, 0, out, count);
}

OrtStatus *ort_KernelInfoGetAttributeArray_string(const OrtKernelInfo *info, const char *name,
                                                  OrtAllocator *allocator, char ***out,
                                                  size_t *count) {
    const OrtOpAttr *a;
    ORT_TRY(find(info, name, ORT_OP_ATTR_STRINGS, count, &a));
    *count = a->count;
    if (!out)
        return NULL;
    const char **texts = calloc(a->count + 1, sizeof *texts), *at = a->data;
    ORT_NEED(texts);
    for (size_t i = 0; i < a->count; i++, at += strlen(at) + 1)
        texts[i] = at;
    OrtStatus *status = give_texts(allocator, texts, a->count, out);
    free(texts);
    return status;
}

OrtStatus *ort_KernelInfoGetAttribute_tensor(const OrtKernelInfo *info, const char *name,
                                             OrtAllocator *allocator, OrtValue **out) {
    const OrtOpAttr *a;
    (void)allocator;
    ORT_TRY(find(info, name, ORT_OP_ATTR_TENSOR, out, &a));
    return a->tensor
               ? value_share(a->tensor, out)
               : fail(ORT_NOT_IMPLEMENTED, "the tensor of attribute '%s' cannot be read", name);
}

/* ---- Inputs and outputs ---- */

static OrtStatus *find_port(const OrtKernelInfo *info, bool output, size_t index, const void *place,
                            const linnet_port **out) {
    if (!info || !place)
        return BAD_ARGUMENT("the kernel's info or the place for the result is null");
    size_t count = output ? info->output_count : info->input_count;
    if (index >= count)
        return BAD_ARGUMENT("there is no %s %zu among %zu", output ? "output" : "input", index,
                            count);
    *out = &info->ports[index + (output ? info->input_count : 0)];
    return NULL;
}

#define PORT_FUNCTIONS(Kind, is_output, count)                                                     \
    OrtStatus *ort_KernelInfo_Get##Kind##Count(const OrtKernelInfo *info, size_t *out) {           \
        GIVEN(info &&out);                                                                         \
        *out = info->count;                                                                        \
        return NULL;                                                                               \
    }                                                                                              \
    OrtStatus *ort_KernelInfo_Get##Kind##Name(const OrtKernelInfo *info, size_t index, char *out,  \
                                              size_t *size) {                                      \
        const linnet_port *port;                                                                   \
        ORT_TRY(find_port(info, is_output, index, size, &port));                                   \
        return fill_text(port->name, out, size);                                                   \
    }                                                                                              \
    OrtStatus *ort_KernelInfo_Get##Kind##TypeInfo(const OrtKernelInfo *info, size_t index,         \
                                                  OrtTypeInfo **out) {                             \
        const linnet_port *port;                                                                   \
        ORT_TRY(find_port(info, is_output, index, out, &port));                                    \
        return port->type ? type_info_create(port, out)                                            \
                          : fail(ORT_INVALID_GRAPH, "%zu is omitted, and has no type", index);     \
    }

PORT_FUNCTIONS(Input, false, input_count)
PORT_FUNCTIONS(Output, true, output_count)

OrtStatus *ort_KernelInfoGetConstantInput_tensor(const OrtKernelInfo *info, size_t index,
                                                 int *is_constant, const OrtValue **out) {
    GIVEN(info && is_constant && out);
    bool exists = index < info->input_count;
    const linnet_value *v = exists && info->node ? info->node->inputs[index] : NULL;
    if (v && v->data && !info->constants[index])
        ORT_TRY(value_copy(v->type, v->dims, (size_t)v->rank, v->data, &info->constants[index]));
    *out = exists ? info->constants[index] : NULL;
    *is_constant = *out != NULL;
    return NULL;
}

/* ---- The rest ---- */

#define TEXT_GETTER(Name, field)                                                                   \
    OrtStatus *ort_KernelInfo_Get##Name(const OrtKernelInfo *info, char *out, size_t *size) {      \
        GIVEN(info &&size);                                                                        \
        return fill_text(info->field, out, size);                                                  \
    }

TEXT_GETTER(NodeName, name)
TEXT_GETTER(OperatorType, op_type)
TEXT_GETTER(OperatorDomain, domain)

OrtStatus *ort_KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo *info, int *out) {
    GIVEN(info && out);
    *out = info->opset;
    return NULL;
}

OrtStatus *ort_KernelInfo_GetLogger(const OrtKernelInfo *info, const OrtLogger **out) {
    GIVEN(info && out);
    *out = info->owner.logger;
    return NULL;
}

OrtStatus *ort_KernelInfo_GetConfigEntries(const OrtKernelInfo *info, OrtKeyValuePairs **out) {
    GIVEN(info);
    return ort_GetSessionOptionsConfigEntries(info->owner.options, out);
}

OrtStatus *ort_KernelInfoGetAllocator(const OrtKernelInfo *info, OrtMemType use,
                                      OrtAllocator **out) {
    GIVEN(info && out);
    kernel_services *services = info->owner.services;
    return services->allocator(services,
                               use == OrtMemTypeDefault ? info->owner.memory : &CPU_MEMORY, out);
}

OrtStatus *ort_KernelInfo_GetEp(const OrtKernelInfo *info, const OrtEp **out) {
    GIVEN(info && out);
    *out = info->owner.ep;
    return *out ? NULL : fail(ORT_FAIL, "the kernel is not a plugin's");
}
