/* Calls a custom operator's own shape rule. */
#include "ort/custom.h"
#include "ort/guard.h"
#include "ort_abi/types.h"

#include <inttypes.h>
#include <linnet/operator.h>
#include <stdlib.h>
#include <string.h>

/* A free size is shown as a symbolic name, this and the engine's number for it. An output axis
 * with such a name is then known to have that size. */
static const char NAME_PREFIX[] = "size";

struct OrtShapeInferContext {
    const OrtCustomOp *op;
    const linnet_node *node;
    linnet_output_shape *outputs;
    OrtKernelInfo *info;
    OrtTensorTypeAndShapeInfo **inputs;
    region memory;
};

static OrtStatus *describe_input(OrtShapeInferContext *c, size_t index) {
    const linnet_value *v = c->node->inputs[index];
    if (!v)
        return ort_CreateTensorTypeAndShapeInfo(&c->inputs[index]);
    const char *names[LINNET_MAX_RANK];
    for (int axis = 0; axis < v->rank; axis++)
        ORT_NEED(names[axis] = v->dims[axis] >= 0 ? ""
                                                  : region_format(&c->memory, "%s%" PRId64,
                                                                  NAME_PREFIX, v->dims[axis]));
    return shape_info_create(&(linnet_port){"", v->type, v->rank, v->dims, names},
                             &c->inputs[index]);
}

static OrtStatus *call_rule(void *context) {
    OrtShapeInferContext *c = context;
    ORT_NEED(c->inputs = REGION_NEW(&c->memory, OrtTensorTypeAndShapeInfo *, c->node->input_count));
    for (size_t i = 0; i < c->node->input_count; i++)
        ORT_TRY(describe_input(c, i));
    return c->op->InferOutputShapeFn(c->op, c);
}

OrtStatus *infer_custom_shapes(OrtSession *session, const OrtCustomOp *op, const linnet_node *node,
                               linnet_output_shape *outputs) {
    /* To the rule, an unknown rank would look like a scalar. */
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->rank == NO_RANK)
            return NULL;
    OrtShapeInferContext c = {op, node, outputs};
    kernel_owner owner = custom_kernel_owner(session);
    ORT_TRY(kernel_info_create(&owner, node, &c.info));
    OrtStatus *status = call_guarded(call_rule, &c);
    for (size_t i = 0; c.inputs && i < node->input_count; i++)
        ort_ReleaseTensorTypeAndShapeInfo(c.inputs[i]);
    ort_ReleaseKernelInfo(c.info);
    region_free(&c.memory);
    return status;
}

OrtStatus *ort_ShapeInferContext_GetInputCount(const OrtShapeInferContext *c, size_t *out) {
    GIVEN(c && out);
    *out = c->node->input_count;
    return NULL;
}

OrtStatus *ort_ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext *c, size_t index,
                                                   OrtTensorTypeAndShapeInfo **out) {
    GIVEN(c && out);
    if (index >= c->node->input_count)
        return BAD_ARGUMENT("there is no input %zu among %zu", index, c->node->input_count);
    *out = c->inputs[index];
    return NULL;
}

OrtStatus *ort_ShapeInferContext_GetAttribute(const OrtShapeInferContext *c, const char *name,
                                              const OrtOpAttr **out) {
    GIVEN(c && name && out);
    *out = kernel_info_attribute(c->info, name);
    return *out ? NULL : BAD_ARGUMENT("the node has no attribute '%s'", name);
}

OrtStatus *ort_ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext *c, size_t index,
                                                    const OrtTensorTypeAndShapeInfo *info) {
    GIVEN(c && info);
    if (index >= c->node->output_count || info->rank > LINNET_MAX_RANK)
        return BAD_ARGUMENT("there is no output %zu, or its rank is above %d", index,
                            LINNET_MAX_RANK);
    linnet_output_shape *y = &c->outputs[index];
    size_t last = c->op->GetOutputTypeCount(c->op) - 1;
    if (c->op->GetOutputType(c->op, min_size(index, last)) ==
        ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED)
        y->type = info->type;
    y->rank = info->has_shape ? (int)info->rank : NO_RANK;
    for (size_t axis = 0; axis < info->rank; axis++) {
        const char *name = axis < info->name_count ? info->names[axis] : "";
        y->dims[axis] = *name ? -1 : info->dims[axis];
        if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0)
            y->dims[axis] = min_int(strtoll(name + strlen(NAME_PREFIX), NULL, 10), -1);
    }
    return NULL;
}
