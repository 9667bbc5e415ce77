/* Runs an OrtCustomOp as one of the engine's operators. */
#include "ort/custom.h"
#include "ort/guard.h"
#include "ort_abi/types.h"

#include <linnet/operator.h>
#include <stdlib.h>
#include <string.h>

/* The operators of one name, which differ in their types or versions. */
typedef struct {
    linnet_operator definition;
    OrtSession *session;
    const OrtCustomOp **ops;
    size_t count;
} overload_set;

typedef struct {
    const OrtCustomOp *op;
    OrtSession *session;
    OrtKernelInfo *info;
    void *instance;
    size_t input_count, output_count;
    bool is_omitted[]; /* for each output */
} kernel;

OrtStatus *exception_status(const char *message) {
    return fail(ORT_RUNTIME_EXCEPTION, "%s", message);
}

/* ---- Which operator a node means ---- */

static OrtCustomOpInputOutputCharacteristic characteristic(const OrtCustomOp *op, bool output,
                                                           size_t index) {
    if (op->version < 8 || !(output ? op->GetOutputCharacteristic : op->GetInputCharacteristic))
        return INPUT_OUTPUT_REQUIRED;
    return (output ? op->GetOutputCharacteristic : op->GetInputCharacteristic)(op, index);
}

static bool fits_count(const OrtCustomOp *op, bool output, const linnet_value *const *values,
                       size_t count) {
    size_t declared = (output ? op->GetOutputTypeCount : op->GetInputTypeCount)(op);
    for (size_t i = 0; i < declared; i++) {
        OrtCustomOpInputOutputCharacteristic c = characteristic(op, output, i);
        if (c == INPUT_OUTPUT_VARIADIC && op->version >= 14)
            return (int64_t)count - (int64_t)i >=
                   (output ? op->GetVariadicOutputMinArity : op->GetVariadicInputMinArity)(op);
        if (c == INPUT_OUTPUT_REQUIRED && (i >= count || !values[i]))
            return false;
    }
    return count <= declared;
}

/* For an index that fits_count allows. Undefined means any. */
static linnet_type declared_type(const OrtCustomOp *op, bool output, size_t index) {
    size_t last = (output ? op->GetOutputTypeCount : op->GetInputTypeCount)(op)-1;
    return engine_type((output ? op->GetOutputType : op->GetInputType)(op, min_size(index, last)));
}

static int start_version(const OrtCustomOp *op) {
    return op->version >= 17 && op->GetStartVersion ? op->GetStartVersion(op) : 0;
}

static bool fits(const OrtCustomOp *op, const linnet_node *node) {
    /* A model need not import a custom domain, which then has its latest version. */
    if (node->opset && node->opset < start_version(op))
        return false;
    if (!fits_count(op, false, node->inputs, node->input_count) ||
        !fits_count(op, true, node->outputs, node->output_count))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && declared_type(op, false, i) &&
            declared_type(op, false, i) != node->inputs[i]->type)
            return false;
    return true;
}

/* As in ONNX Runtime, an operator lasts until a later one starts, whatever end it declares. */
static linnet_status *choose(const overload_set *f, const linnet_node *node,
                             const OrtCustomOp **out) {
    *out = NULL;
    for (size_t i = 0; i < f->count; i++)
        if (fits(f->ops[i], node) && (!*out || start_version(f->ops[i]) > start_version(*out)))
            *out = f->ops[i];
    if (*out)
        return NULL;
    strbuf types = {0};
    for (size_t i = 0; i < node->input_count; i++)
        strbuf_printf(&types, "%s%s", i ? ", " : "",
                      node->inputs[i] ? linnet_type_name(node->inputs[i]->type) : "omitted");
    return BAD_MODEL(
        "no custom operator of that name takes (%s) and gives %zu outputs at version %d",
        types.text, node->output_count, node->opset);
}

static linnet_status *infer(void *context, const linnet_node *node, linnet_output_shape *outputs) {
    const overload_set *f = context;
    const OrtCustomOp *op;
    TRY(choose(f, node, &op));
    /* An output with no declared type gets that of the last input that has none declared. */
    linnet_type free_type = node->output_count ? outputs->type : LINNET_UNDEFINED;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !declared_type(op, false, i))
            free_type = node->inputs[i]->type;
    bool is_varied =
        op->version >= 14 && node->output_count &&
        characteristic(op, true, op->GetOutputTypeCount(op) - 1) == INPUT_OUTPUT_VARIADIC;
    bool has_rule = op->version >= 17 && op->InferOutputShapeFn;
    for (size_t i = 0; i < node->output_count; i++)
        if (declared_type(op, true, i) || !is_varied)
            outputs[i].type = declared_type(op, true, i) ? declared_type(op, true, i) : free_type;
    return has_rule ? to_engine(infer_custom_shapes(f->session, op, node, outputs)) : NULL;
}

/* ---- Kernels ---- */

static OrtStatus *create_kernel(void *context) {
    kernel *k = context;
    if (k->op->version >= 16 && k->op->CreateKernelV2 && !k->op->KernelCompute)
        return k->op->CreateKernelV2(k->op, api_table(), k->info, &k->instance);
    k->instance = k->op->CreateKernel(k->op, api_table(), k->info);
    return NULL;
}

/* One for another provider would expect its tensors in that provider's memory. */
static bool runs_on_cpu(const OrtCustomOp *op) {
    const char *provider = op->GetExecutionProviderType ? op->GetExecutionProviderType(op) : NULL;
    return !provider || strcmp(provider, "CPUExecutionProvider") == 0;
}

static linnet_status *create(void *context, const linnet_node *node, void **state) {
    const overload_set *f = context;
    const OrtCustomOp *op;
    TRY(choose(f, node, &op));
    if (!runs_on_cpu(op))
        return UNSUPPORTED("only %s has this operator, and it declined the node",
                           op->GetExecutionProviderType(op));
    kernel *k = malloc(sizeof *k + node->output_count * sizeof(bool));
    NEED(k);
    *k = (kernel){op, f->session, NULL, NULL, node->input_count, node->output_count};
    for (size_t i = 0; i < node->output_count; i++)
        k->is_omitted[i] = !node->outputs[i];
    kernel_owner owner = custom_kernel_owner(f->session);
    OrtStatus *status = kernel_info_create(&owner, node, &k->info);
    if (!status) {
        status = call_guarded(create_kernel, k);
        k->info->node = NULL;
    }
    if (!status) {
        *state = k;
        return NULL;
    }
    ort_ReleaseKernelInfo(k->info);
    free(k);
    return to_engine(with_code(ORT_RUNTIME_EXCEPTION, status));
}

static void destroy(void *state) {
    kernel *k = state;
    if (k->op->KernelDestroy)
        k->op->KernelDestroy(k->instance);
    ort_ReleaseKernelInfo(k->info);
    free(k);
}

typedef struct {
    OrtKernelContext context; /* first, so that the two convert */
    const kernel *k;
    linnet_call *call;
    OrtValue *outputs; /* the tensor is null until it is made */
} kernel_call;

static OrtStatus *make_output(OrtKernelContext *context, size_t index, const int64_t *dims,
                              size_t rank, OrtValue **out) {
    kernel_call *c = (kernel_call *)context;
    *out = NULL;
    if (c->k->is_omitted[index])
        return NULL;
    if (!c->outputs[index].tensor) {
        linnet_tensor *made;
        ORT_TRY(from_engine(linnet_call_output(c->call, index, dims, rank, &made)));
        value_lend(&c->outputs[index], made, &CPU_MEMORY);
    }
    OrtValue *value = &c->outputs[index];
    if (!value_has_shape(value, dims, rank))
        return fail(ORT_FAIL, "output %zu was made already, with the shape %s", index,
                    dims_text(value->dims, value->rank).text);
    *out = value;
    return NULL;
}

static OrtStatus *compute(void *context) {
    kernel_call *c = context;
    if (!c->k->op->KernelCompute)
        return c->k->op->KernelComputeV2(c->k->instance, &c->context);
    c->k->op->KernelCompute(c->k->instance, &c->context);
    return NULL;
}

static linnet_status *run(void *state, linnet_call *call) {
    enum { USUAL_VALUES = 8 };
    const kernel *k = state;
    size_t count = k->input_count + k->output_count;
    OrtValue few[USUAL_VALUES], *values = few;
    const OrtValue *few_inputs[USUAL_VALUES], **inputs = few_inputs;
    if (count > USUAL_VALUES) {
        NEED(values = malloc(count * (sizeof *values + sizeof(OrtValue *))));
        inputs = (const OrtValue **)(values + count);
    }
    for (size_t i = 0; i < count; i++) {
        const linnet_tensor *input = i < k->input_count ? linnet_call_input(call, i) : NULL;
        values[i].tensor = NULL;
        if (input)
            value_lend(&values[i], input, &CPU_MEMORY);
        inputs[i] = input ? &values[i] : NULL;
    }
    kernel_call c = {{k->input_count, k->output_count, inputs, make_output, &k->session->logger,
                      &k->session->services},
                     k,
                     call,
                     values + k->input_count};
    OrtStatus *status = call_guarded(compute, &c);
    if (values != few)
        free(values);
    return to_engine(status);
}

/* ---- The list ---- */

static OrtStatus *check_op(const OrtCustomOp *op) {
    if (op->version > ORT_API_VERSION)
        return fail(ORT_FAIL, "a custom operator has version %u, and the latest is %d", op->version,
                    ORT_API_VERSION);
    bool computes = op->KernelCompute ? op->CreateKernel != NULL
                                      : op->version >= 16 && op->KernelComputeV2 &&
                                            (op->CreateKernelV2 || op->CreateKernel);
    if (computes && op->GetName && op->GetInputType && op->GetInputTypeCount && op->GetOutputType &&
        op->GetOutputTypeCount)
        return NULL;
    return BAD_ARGUMENT("a custom operator lacks one of the functions that it must have");
}

static OrtStatus *add_op(OrtSession *session, const char *domain, const OrtCustomOp *op,
                         const linnet_operator ***list, size_t *count) {
    const char *name = op->GetName(op);
    overload_set *f = NULL;
    for (size_t i = 0; !f && *list && i < *count; i++)
        if (strcmp((*list)[i]->name, name) == 0 && strcmp((*list)[i]->domain, domain) == 0)
            f = (*list)[i]->context;
    if (!f) {
        ORT_NEED((f = REGION_NEW(&session->memory, overload_set, 1)) &&
                 region_grow(&session->memory, list, *count, sizeof(linnet_operator *)));
        *f = (overload_set){{sizeof f->definition, domain, name, 0, f, infer, create, run, destroy},
                            session};
        (*list)[(*count)++] = &f->definition;
    }
    ORT_NEED(region_grow(&session->memory, &f->ops, f->count, sizeof(OrtCustomOp *)));
    f->ops[f->count++] = op;
    return NULL;
}

/* A plugin's own operators are listed for their types and shapes, so that it can claim them. */
static OrtStatus *add_domain(OrtSession *session, const OrtCustomOpDomain *domain, bool is_plugins,
                             const linnet_operator ***list, size_t *count) {
    for (size_t i = 0; domain && i < domain->count; i++) {
        ORT_TRY(check_op(domain->ops[i]));
        if (is_plugins || runs_on_cpu(domain->ops[i]))
            ORT_TRY(add_op(session, domain->name, domain->ops[i], list, count));
    }
    return NULL;
}

OrtStatus *custom_operators(OrtSession *session, linnet_options *options) {
    const linnet_operator **list = NULL;
    for (const addition *a = session->options->additions; a; a = a->next)
        ORT_TRY(add_domain(session, a->domain, false, &list, &options->operator_count));
    const ep_device_list *devices = &session->options->plugin_devices;
    for (size_t i = 0; i < devices->count; i++) {
        OrtCustomOpDomain **domains;
        size_t count;
        ORT_TRY(device_domains(devices->at[i], &session->memory, &domains, &count));
        for (size_t k = 0; k < count; k++)
            ORT_TRY(add_domain(session, domains[k], true, &list, &options->operator_count));
    }
    options->operators = list;
    return NULL;
}
