/* CreateOp and InvokeOp, with which a custom operator calls a built-in one. The operator runs as a
 * model of one node. Only a call tells the types and ranks of its inputs, so there is a session for
 * each set of those. */
#include "base/lock.h"
#include "ort/custom.h"
#include "ort/editing.h"

#include <stdlib.h>
#include <string.h>

/* For the lowerings of another domain's operator. */
enum { USUAL_OPSET = 21 };

typedef struct variant {
    struct variant *next;
    OrtSession *session;
    linnet_port inputs[]; /* one that is omitted has no type */
} variant;

struct OrtOp {
    const OrtEnv *env;
    OrtSessionOptions *options;
    node_request node; /* with a name for every input and output */
    int opset;
    os_mutex lock; /* guards the rest */
    region memory;
    variant *variants;
};

void ort_ReleaseOp(OrtOp *op) {
    if (!op)
        return;
    for (const variant *v = op->variants; v; v = v->next)
        ort_ReleaseSession(v->session);
    ort_ReleaseSessionOptions(op->options);
    os_mutex_destroy(&op->lock);
    region_free(&op->memory);
    free(op);
}

static OrtStatus *number_names(region *memory, const char *kind, size_t count,
                               const char *const **out) {
    const char **names = REGION_NEW(memory, const char *, count);
    ORT_NEED(*out = names);
    for (size_t i = 0; i < count; i++)
        ORT_NEED(names[i] = region_format(memory, "%s %zu", kind, i));
    return NULL;
}

static OrtStatus *keep_attributes(region *memory, node_request *node) {
    const OrtOpAttr **list = REGION_NEW(memory, const OrtOpAttr *, node->attribute_count);
    OrtOpAttr *copies = REGION_NEW(memory, OrtOpAttr, node->attribute_count);
    ORT_NEED(list && copies);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const OrtOpAttr *a = node->attributes[i];
        if (!a || a->type < ORT_OP_ATTR_INT || a->type > ORT_OP_ATTR_STRINGS)
            return BAD_ARGUMENT("attribute %zu holds neither numbers nor strings", i);
        list[i] = &copies[i];
        copies[i] = *a;
        ORT_NEED((copies[i].name = region_text(memory, a->name)) &&
                 (copies[i].data = region_copy(memory, a->data, a->size, 1)));
    }
    node->attributes = list;
    return NULL;
}

static OrtStatus *fill(OrtOp *op, const OrtSession *session) {
    node_request *node = &op->node;
    ORT_NEED((node->op_type = region_text(&op->memory, node->op_type)) &&
             (node->domain = region_text(&op->memory, node->domain)));
    ORT_TRY(number_names(&op->memory, "input", node->input_count, &node->inputs));
    ORT_TRY(number_names(&op->memory, "output", node->output_count, &node->outputs));
    ORT_TRY(keep_attributes(&op->memory, node));
    ORT_TRY(ort_CreateSessionOptions(&op->options));
    op->options->threads = session->options->threads;
    op->options->uses_global_threads = session->options->uses_global_threads;
    op->options->logger = session->logger;
    op->options->has_log_level = true;
    op->env = session->env;
    return NULL;
}

/* The type constraints only pick a kernel, which here the inputs do. */
OrtStatus *ort_CreateOp(const OrtKernelInfo *info, const char *op_type, const char *domain,
                        int version, const char **constraints,
                        const ONNXTensorElementDataType *types, int constraint_count,
                        const OrtOpAttr *const *attributes, int attribute_count, int input_count,
                        int output_count, OrtOp **out) {
    GIVEN(info && op_type && domain && out && (attributes || attribute_count <= 0) &&
          ((constraints && types) || constraint_count <= 0));
    *out = NULL;
    if (attribute_count < 0 || input_count < 0 || output_count < 1)
        return BAD_ARGUMENT("%s cannot have %d attributes, %d inputs and %d outputs", op_type,
                            attribute_count, input_count, output_count);
    if (!editor_has_operator(domain, op_type, version))
        return fail(ORT_FAIL, "opset %d of domain '%s' has no operator %s", version, domain,
                    op_type);
    OrtOp *op = calloc(1, sizeof *op);
    ORT_NEED(op);
    os_mutex_init(&op->lock);
    op->node = (node_request){op_type,
                              domain,
                              "",
                              NULL,
                              (size_t)input_count,
                              NULL,
                              (size_t)output_count,
                              attributes,
                              (size_t)attribute_count};
    op->opset = version;
    OrtStatus *status = info->owner.session
                            ? fill(op, info->owner.session)
                            : fail(ORT_NOT_IMPLEMENTED, "a plugin's kernel cannot use CreateOp");
    if (status)
        ort_ReleaseOp(op);
    else
        *out = op;
    return status;
}

/* ---- Sessions ---- */

static linnet_port port_of_input(const char *name, const OrtValue *value) {
    static const int64_t FREE[] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    _Static_assert(COUNT_OF(FREE) == LINNET_MAX_RANK, "one for each axis");
    if (!value)
        return (linnet_port){""};
    return (linnet_port){name, value->type,
                         is_container_type(value->type) ? NO_RANK : (int)value->rank, FREE};
}

static bool suits(const variant *v, const OrtValue *const *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        linnet_port port = port_of_input("", inputs[i]);
        if (port.type != v->inputs[i].type || port.rank != v->inputs[i].rank)
            return false;
    }
    return true;
}

/* `names` has room for one for each input. */
static OrtStatus *build_graph(const OrtOp *op, const variant *v, const char **names, OrtGraph *g) {
    node_request request = op->node;
    request.inputs = names;
    for (size_t i = 0; i < request.input_count; i++) {
        names[i] = v->inputs[i].name;
        ORT_TRY(v->inputs[i].type ? editor_add_port(g, false, &v->inputs[i]) : NULL);
    }
    for (size_t i = 0; i < request.output_count; i++)
        ORT_TRY(editor_add_port(g, true, &(linnet_port){request.outputs[i], .rank = NO_RANK}));
    OrtNode *n;
    ORT_TRY(editor_create_node(&request, &n));
    OrtStatus *status = ort_AddNodeToGraph(g, n);
    if (status)
        ort_ReleaseNode(n);
    return status;
}

static OrtStatus *open_variant(const OrtOp *op, variant *v) {
    OrtModel *model;
    ORT_TRY(ort_CreateModel((const char *[]){"", op->node.domain}, (int[]){USUAL_OPSET, op->opset},
                            2, &model));
    const char **names = REGION_NEW(&model->opsets.memory, const char *, op->node.input_count);
    OrtStatus *status = names ? ort_CreateGraph(&model->graph) : no_memory();
    if (!status && !(status = build_graph(op, v, names, model->graph)))
        status = ort_CreateSessionFromModel(op->env, model, op->options, &v->session);
    ort_ReleaseModel(model);
    return status;
}

static OrtStatus *find_session(OrtOp *op, const OrtValue *const *inputs, OrtSession **out) {
    size_t count = op->node.input_count;
    variant *v = op->variants;
    while (v && !suits(v, inputs, count))
        v = v->next;
    if (!v) {
        ORT_NEED(v = region_alloc(&op->memory, 1, sizeof *v + count * sizeof *v->inputs));
        for (size_t i = 0; i < count; i++)
            v->inputs[i] = port_of_input(op->node.inputs[i], inputs[i]);
        v->next = op->variants;
        op->variants = v;
    }
    ORT_TRY(v->session ? NULL : open_variant(op, v));
    *out = v->session;
    return NULL;
}

/* ---- Calls ---- */

/* Lists the values that are not omitted, with their names, and gives their count. */
static size_t list_given(const char *const *all_names, const OrtValue *const *all_values,
                         size_t count, const char **names, OrtValue **values) {
    size_t given = 0;
    for (size_t i = 0; i < count; i++) {
        names[given] = all_names[i];
        values[given] = (OrtValue *)all_values[i];
        given += all_values[i] != NULL;
    }
    return given;
}

static OrtStatus *run_node(OrtSession *session, const node_request *node,
                           const OrtValue *const *inputs, const OrtValue *const *outputs) {
    enum { USUAL_VALUES = 16 };
    size_t count = node->input_count + node->output_count;
    const char *few_names[USUAL_VALUES], **names = few_names;
    OrtValue *few_values[USUAL_VALUES], **values = few_values;
    if (count > USUAL_VALUES) {
        ORT_NEED(names = malloc(count * (sizeof(char *) + sizeof(OrtValue *))));
        values = (OrtValue **)(names + count);
    }
    size_t fed = list_given(node->inputs, inputs, node->input_count, names, values),
           wanted =
               list_given(node->outputs, outputs, node->output_count, names + fed, values + fed);
    OrtStatus *status =
        run_by_name(session, &(run_arguments){NULL, names, (const OrtValue *const *)values, fed,
                                              names + fed, wanted, values + fed});
    if (names != few_names)
        free(names);
    return status;
}

OrtStatus *ort_InvokeOp(const OrtKernelContext *context, const OrtOp *given,
                        const OrtValue *const *inputs, int input_count, OrtValue *const *outputs,
                        int output_count) {
    GIVEN(context && given && (inputs || !input_count) && outputs);
    OrtOp *op = (OrtOp *)given;
    const node_request *node = &op->node;
    if ((size_t)input_count != node->input_count || (size_t)output_count != node->output_count)
        return BAD_ARGUMENT("%s was made for %zu inputs and %zu outputs, and given %d and %d",
                            node->op_type, node->input_count, node->output_count, input_count,
                            output_count);
    OrtSession *session = NULL;
    lock_take(&op->lock);
    OrtStatus *status = find_session(op, inputs, &session);
    lock_drop(&op->lock);
    return status ? status : run_node(session, node, inputs, (const OrtValue *const *)outputs);
}
