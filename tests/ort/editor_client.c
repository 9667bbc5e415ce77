/* Builds and edits models with OrtModelEditorApi. */
#include "client.h"

#include <string.h>

#define EDIT(call) must(editor->call, #call)
#define EDIT_CODE(call) show_code(editor->call, #call)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const OrtModelEditorApi *editor;
static const ONNXTensorElementDataType FLOAT = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                       INT64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;

static size_t count_names(const char *const *names) {
    size_t count = 0;
    while (names[count])
        count++;
    return count;
}

/* Of the shape [batch, width], or of none if the width is 0. */
static OrtTypeInfo *new_type(ONNXTensorElementDataType element, int64_t width) {
    OrtTensorTypeAndShapeInfo *shape;
    OrtTypeInfo *type;
    MUST(CreateTensorTypeAndShapeInfo(&shape));
    MUST(SetTensorElementType(shape, element));
    if (width) {
        MUST(SetDimensions(shape, (int64_t[]){-1, width}, 2));
        MUST(SetSymbolicDimensions(shape, (const char *[]){"batch"}, 1));
    }
    EDIT(CreateTensorTypeInfo(shape, &type));
    api->ReleaseTensorTypeAndShapeInfo(shape);
    return type;
}

static OrtValueInfo *new_value(const char *name, ONNXTensorElementDataType element, int64_t width) {
    OrtTypeInfo *type = new_type(element, width);
    OrtValueInfo *value;
    EDIT(CreateValueInfo(name, type, &value));
    api->ReleaseTypeInfo(type);
    return value;
}

static OrtOpAttr *new_attribute(const char *name, const void *data, int count, OrtOpAttrType type) {
    OrtOpAttr *attribute;
    MUST(CreateOpAttr(name, data, count, type, &attribute));
    return attribute;
}

static OrtNode *new_node(const char *domain, const char *op_type, const char *const *inputs,
                         const char *output, OrtOpAttr *attribute) {
    OrtNode *node;
    EDIT(CreateNode(op_type, domain, output, inputs, count_names(inputs), &output, 1, &attribute,
                    attribute != NULL, &node));
    if (attribute)
        printf("the attribute was left with the caller\n");
    return node;
}

static void add(OrtGraph *graph, const char *op_type, const char *const *inputs, const char *output,
                OrtOpAttr *attribute) {
    EDIT(AddNodeToGraph(graph, new_node("", op_type, inputs, output, attribute)));
}

/* Either may be null. */
static OrtGraph *new_graph(OrtValueInfo *input, OrtValueInfo *output) {
    OrtGraph *graph;
    EDIT(CreateGraph(&graph));
    EDIT(SetGraphInputs(graph, &input, input != NULL));
    EDIT(SetGraphOutputs(graph, &output, output != NULL));
    if (input || output)
        printf("a value was left with the caller\n");
    return graph;
}

static OrtGraph *new_x_to_y(void) {
    return new_graph(new_value("x", FLOAT, 3), new_value("y", FLOAT, 3));
}

/* An opset of 0 means none. */
static OrtModel *new_model(OrtGraph *graph, const char *domain, int opset) {
    OrtModel *model;
    EDIT(CreateModel(&domain, &opset, opset != 0, &model));
    EDIT(AddGraphToModel(model, graph));
    return model;
}

/* It holds 1, 2, 3 and so on. */
static OrtValue *new_ramp(int64_t rows, int64_t columns) {
    OrtValue *value;
    float *data;
    MUST(CreateTensorAsOrtValue(heap, (int64_t[]){rows, columns}, 2, FLOAT, &value));
    MUST(GetTensorMutableData(value, (void **)&data));
    for (int64_t i = 0; i < rows * columns; i++)
        data[i] = (float)(i + 1);
    return value;
}

static void show_type(const OrtTypeInfo *type) {
    ONNXType kind;
    ONNXTensorElementDataType keys;
    OrtTypeInfo *item = NULL;
    const OrtTensorTypeAndShapeInfo *shape;
    const OrtMapTypeInfo *map;
    const OrtSequenceTypeInfo *sequence;
    const OrtOptionalTypeInfo *optional;
    MUST(GetOnnxTypeFromTypeInfo(type, &kind));
    MUST(CastTypeInfoToTensorInfo(type, &shape));
    MUST(CastTypeInfoToMapTypeInfo(type, &map));
    MUST(CastTypeInfoToSequenceTypeInfo(type, &sequence));
    MUST(CastTypeInfoToOptionalTypeInfo(type, &optional));
    printf(" kind %d", (int)kind);
    if (shape)
        show_shape(shape);
    if (map) {
        MUST(GetMapKeyType(map, &keys));
        MUST(GetMapValueType(map, &item));
        printf(" keys %d", (int)keys);
    }
    if (sequence)
        MUST(GetSequenceElementType(sequence, &item));
    if (optional)
        MUST(GetOptionalContainedTypeInfo(optional, &item));
    if (item)
        show_type(item);
    api->ReleaseTypeInfo(item);
}

static void show_ports(const OrtSession *session) {
    size_t inputs, outputs, overridables;
    MUST(SessionGetInputCount(session, &inputs));
    MUST(SessionGetOutputCount(session, &outputs));
    MUST(SessionGetOverridableInitializerCount(session, &overridables));
    for (size_t i = 0; i < inputs + outputs; i++) {
        char *name;
        OrtTypeInfo *type;
        must(i < inputs ? api->SessionGetInputName(session, i, heap, &name)
                        : api->SessionGetOutputName(session, i - inputs, heap, &name),
             "name");
        must(i < inputs ? api->SessionGetInputTypeInfo(session, i, &type)
                        : api->SessionGetOutputTypeInfo(session, i - inputs, &type),
             "type");
        printf("%s %s", i < inputs ? "input" : "output", name);
        show_type(type);
        printf("; ");
        heap->Free(heap, name);
        api->ReleaseTypeInfo(type);
    }
    printf("%zu overridable\n", overridables);
}

static void show_opsets(const OrtSession *session) {
    for (const char *const *d = NAMES("", "ai.onnx.ml", "com.microsoft", "nonsense"); *d; d++) {
        int opset = 0;
        EDIT_CODE(SessionGetOpsetForDomain(session, *d, &opset));
        printf("opset of '%s': %d\n", *d, opset);
    }
}

/* It releases the input and the session. */
static void show_run(OrtSession *session, const char *input, OrtValue *x, const char *output) {
    OrtValue *y = NULL;
    MUST(Run(session, NULL, &input, (const OrtValue *[]){x}, 1, &output, 1, &y));
    show_value(y);
    api->ReleaseValue(x);
    api->ReleaseSession(session);
}

/* It releases the model. */
static OrtSession *open_built(OrtModel *model) {
    OrtSessionOptions *options = new_options();
    OrtSession *session;
    EDIT(CreateSessionFromModel(env, model, options, &session));
    api->ReleaseSessionOptions(options);
    api->ReleaseModel(model);
    return session;
}

static void types(void) {
    OrtTypeInfo *made[5] = {new_type(FLOAT, 3)};
    const OrtTensorTypeAndShapeInfo *shape;
    MUST(CastTypeInfoToTensorInfo(made[0], &shape));
    EDIT(CreateMapTypeInfo(INT64, made[0], &made[1]));
    EDIT(CreateSequenceTypeInfo(made[1], &made[2]));
    EDIT(CreateOptionalTypeInfo(made[2], &made[3]));
    EDIT(CreateSparseTensorTypeInfo(shape, &made[4]));
    for (int i = 0; i < 5; i++) {
        OrtValueInfo *value = NULL;
        show_type(made[i]);
        EDIT_CODE(CreateValueInfo("", made[i], &value));
        EDIT_CODE(CreateValueInfo("v", made[i], &value));
        api->ReleaseValueInfo(value);
        api->ReleaseTypeInfo(made[i]);
    }
    OrtTensorTypeAndShapeInfo *own;
    MUST(CreateTensorTypeAndShapeInfo(&own));
    CODE(SetDimensions(own, (int64_t[]){-2, 2}, 2));
    MUST(SetSymbolicDimensions(own, (const char *[]){"n", NULL, "m"}, 3));
    MUST(SetDimensions(own, (int64_t[]){-1, 2}, 2));
    show_shape(own);
    printf("\n");
    api->ReleaseTensorTypeAndShapeInfo(own);
}

static int frees;

static void count_free(OrtAllocator *self, void *data) {
    (void)self;
    frees++;
    free(data);
}

static const OrtMemoryInfo *in_cpu(const OrtAllocator *self) {
    (void)self;
    return cpu;
}

/* Initializers of each kind: small, large and owned, and the caller's. */
static void from_nothing(void) {
    static OrtAllocator deleter = {ORT_API_VERSION, NULL, count_free, in_cpu};
    float *ones = malloc(400 * 3 * sizeof *ones);
    for (int i = 0; i < 400 * 3; i++)
        ones[i] = (float)(i % 3 == i / 3 % 4);
    OrtValue *external;
    MUST(CreateTensorWithDataAndDeleterAsOrtValue(&deleter, ones, 400 * 3 * sizeof *ones,
                                                  (int64_t[]){400, 3}, 2, FLOAT, &external));
    OrtGraph *graph = new_x_to_y();
    EDIT(AddInitializerToGraph(graph, "wide", new_ramp(3, 400), false));
    EDIT(AddInitializerToGraph(graph, "narrow", external, true));
    EDIT(AddInitializerToGraph(graph, "bias", new_ramp(1, 3), false));
    add(graph, "Clip", NAMES("g", "", "most"), "y", NULL);
    add(graph, "MatMul", NAMES("x", "wide"), "m", NULL);
    add(graph, "Gemm", NAMES("m", "narrow", "bias"), "g",
        new_attribute("alpha", &(float){0.5f}, 1, ORT_OP_ATTR_FLOAT));
    add(graph, "Constant", NAMES(NULL), "most",
        new_attribute("value", &(float){490000}, 1, ORT_OP_ATTR_FLOAT));
    size_t counts[4];
    MUST(Graph_GetNumInputs(graph, &counts[0]));
    MUST(Graph_GetNumOutputs(graph, &counts[1]));
    MUST(Graph_GetNumInitializers(graph, &counts[2]));
    MUST(Graph_GetNumNodes(graph, &counts[3]));
    printf("counts %zu %zu %zu %zu\n", counts[0], counts[1], counts[2], counts[3]);
    OrtSession *session = open_built(new_model(graph, "ai.onnx", 18));
    show_ports(session);
    show_opsets(session);
    show_run(session, "x", new_ramp(2, 3), "y");
    printf("freed %d\n", frees);
}

static void attributes_and_domains(void) {
    OrtGraph *graph = new_graph(new_value("x", FLOAT, 3), new_value("y", FLOAT, 0));
    add(graph, "Constant", NAMES(NULL), "pads",
        new_attribute("value_ints", (int64_t[]){0, 1, 0, 0}, 4, ORT_OP_ATTR_INTS));
    add(graph, "Pad", NAMES("x", "pads"), "p",
        new_attribute("mode", "edge", 4, ORT_OP_ATTR_STRING));
    EDIT(AddNodeToGraph(graph, new_node("com.microsoft", "Gelu", NAMES("p"), "g", NULL)));
    EDIT(AddNodeToGraph(
        graph, new_node("ai.onnx.ml", "Binarizer", NAMES("g"), "y",
                        new_attribute("threshold", &(float){1.97f}, 1, ORT_OP_ATTR_FLOAT))));
    show_run(open_built(new_model(graph, "", 18)), "x", new_ramp(1, 3), "y");
}

static void bad_graph_calls(void) {
    OrtGraph *graph = new_graph(NULL, NULL);
    OrtValueInfo *x = new_value("x", FLOAT, 3);
    OrtValue *small = new_ramp(1, 3), *other = new_ramp(1, 3), *sequence;
    MUST(CreateValue((const OrtValue *[]){small}, 1, ONNX_TYPE_SEQUENCE, &sequence));
    EDIT_CODE(SetGraphInputs(graph, (OrtValueInfo *[]){NULL}, 1));
    EDIT_CODE(SetGraphInputs(graph, (OrtValueInfo *[]){x}, 1));
    EDIT_CODE(SetGraphInputs(graph, (OrtValueInfo *[]){x}, 1));
    EDIT_CODE(AddInitializerToGraph(graph, "s", sequence, false));
    EDIT_CODE(AddInitializerToGraph(graph, "w", small, true));
    EDIT_CODE(AddInitializerToGraph(graph, "w", small, false));
    EDIT_CODE(AddInitializerToGraph(graph, "w", other, false));
    EDIT_CODE(AddInitializerToGraph(graph, "v", small, false));
    OrtNode *node = new_node("", "Relu", NAMES("x"), "y", NULL);
    EDIT_CODE(AddNodeToGraph(graph, node));
    EDIT_CODE(AddNodeToGraph(graph, node));
    OrtModel *model = new_model(graph, "", 18);
    OrtGraph *second = new_x_to_y();
    EDIT_CODE(AddGraphToModel(model, second));
    EDIT_CODE(AddGraphToModel(model, NULL));
    api->ReleaseGraph(second);
    api->ReleaseModel(model);
    api->ReleaseNode(new_node("", "Relu", NAMES("x"), "y", NULL));
    api->ReleaseValue(other);
    api->ReleaseValue(sequence);
}

/* ONNX Runtime has three codes for a broken graph, by which of its checks finds the fault. */
static void show_refusal(OrtStatus *status) {
    OrtErrorCode code = status ? api->GetErrorCode(status) : ORT_OK;
    if (code == ORT_FAIL || code == ORT_INVALID_ARGUMENT || code == ORT_INVALID_GRAPH)
        printf("refused\n");
    else
        printf("code %d\n", (int)code);
    api->ReleaseStatus(status);
}

static void bad_model(const char *domain, const char *op_type, const char *input, int opset) {
    OrtGraph *graph = new_x_to_y();
    EDIT(AddNodeToGraph(graph, new_node(domain, op_type, NAMES(input), "y", NULL)));
    OrtModel *model = new_model(graph, "", opset);
    OrtSession *session;
    printf("%s %s(%s) at %d: ", domain, op_type, input, opset);
    show_refusal(editor->CreateSessionFromModel(env, model, NULL, &session));
    api->ReleaseModel(model);
}

static OrtSession *open_for_editing(const char *path) {
    OrtSessionOptions *options = new_options();
    OrtSession *session;
    EDIT(CreateModelEditorSession(env, path, options, &session));
    api->ReleaseSessionOptions(options);
    return session;
}

static void apply(OrtSession *session, OrtModel *model) {
    EDIT_CODE(ApplyModelToModelEditorSession(session, model));
    api->ReleaseModel(model);
}

static void finalize(OrtSession *session) {
    OrtSessionOptions *options = new_options();
    EDIT_CODE(FinalizeModelEditorSession(session, options, NULL));
    api->ReleaseSessionOptions(options);
}

static OrtModel *cast_before(void) {
    OrtGraph *graph = new_graph(new_value("whole", INT64, 3), NULL);
    add(graph, "Cast", NAMES("whole"), "x", new_attribute("to", &(int64_t){1}, 1, ORT_OP_ATTR_INT));
    return new_model(graph, "", 0);
}

static OrtModel *add_after(float *bias) {
    OrtGraph *graph = new_graph(NULL, new_value("z", FLOAT, 3));
    EDIT(AddInitializerToGraph(graph, "last", floats(bias, (int64_t[]){3}, 1), false));
    add(graph, "Add", NAMES("y", "last"), "z", NULL);
    return new_model(graph, "", 18);
}

/* Nodes go before and after those of a model that has external data in another folder. */
static void edit_a_file(void) {
    OrtSession *session = open_for_editing("folder/external.onnx");
    show_ports(session);
    show_opsets(session);
    OrtValue *x = new_ramp(1, 3), *y = NULL;
    OrtIoBinding *binding;
    CODE(Run(session, NULL, X, (const OrtValue *[]){x}, 1, Y, 1, &y));
    CODE(CreateIoBinding(session, &binding));
    api->ReleaseValue(x);
    apply(session, cast_before());
    show_ports(session);
    float bias[] = {0.5f, 0.25f, 0.125f};
    apply(session, add_after(bias));
    memset(bias, 0, sizeof bias);
    finalize(session);
    show_ports(session);
    finalize(session);
    apply(session, cast_before());
    MUST(CreateTensorWithDataAsOrtValue(cpu, (int64_t[]){1, 2, 3}, 24, (int64_t[]){1, 3}, 2, INT64,
                                        &x));
    show_run(session, "whole", x, "z");
}

static void edit_bytes(void) {
    char bytes[1024];
    FILE *file = fopen("affine.onnx", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    OrtSession *session;
    EDIT(CreateModelEditorSessionFromArray(env, bytes, size, NULL, &session));
    memset(bytes, 0xff, sizeof bytes);
    apply(session, new_model(new_graph(NULL, NULL), "", 17));
    apply(session, add_after((float[]){10, 20, 30}));
    finalize(session);
    show_ports(session);
    show_run(session, "x", new_ramp(1, 3), "z");
    EDIT_CODE(CreateModelEditorSessionFromArray(env, bytes, size, NULL, &session));
    EDIT_CODE(CreateModelEditorSession(env, "absent.onnx", NULL, &session));
    EDIT_CODE(CreateModelEditorSession(env, "unknown.onnx", NULL, &session));
    session = open_for_editing("affine.onnx");
    finalize(session);
    show_run(session, "x", new_ramp(1, 3), "y");
}

static void bad_edit(const char *op_type, const char *input, const char *output) {
    OrtSession *session = open_for_editing("affine.onnx");
    OrtGraph *graph = new_graph(NULL, NULL);
    add(graph, op_type, NAMES(input), output, NULL);
    printf("%s = %s(%s): ", output, op_type, input);
    OrtModel *model = new_model(graph, "", 0);
    show_refusal(editor->ApplyModelToModelEditorSession(session, model));
    api->ReleaseModel(model);
    api->ReleaseSession(session);
}

/* The headers are older than this function, which follows the last that they have. */
static OrtStatus *set_input_model(OrtModelCompilationOptions *options, const OrtModel *model) {
    typedef OrtStatus *function(OrtModelCompilationOptions *, const OrtModel *);
    return ((function *const *)api->GetCompileApi())[14](options, model);
}

static void compile(void) {
    const OrtCompileApi *compiler = api->GetCompileApi();
    OrtSessionOptions *options = new_options();
    OrtModelCompilationOptions *how;
    OrtGraph *graph = new_x_to_y();
    EDIT(AddInitializerToGraph(graph, "w", new_ramp(3, 3), false));
    add(graph, "MatMul", NAMES("x", "w"), "y", NULL);
    OrtModel *model = new_model(graph, "", 18), *empty;
    EDIT(CreateModel(NAMES(""), &(int){18}, 1, &empty));
    must(compiler->CreateModelCompilationOptionsFromSessionOptions(env, options, &how), "options");
    must(compiler->ModelCompilationOptions_SetOutputModelPath(how, "compiled.onnx"), "path");
    remove("compiled.onnx");
    show_code(set_input_model(how, NULL), "no model");
    show_code(set_input_model(how, empty), "no graph");
    show_code(compiler->CompileModel(env, how), "compiling that");
    show_code(set_input_model(how, model), "a model");
    show_code(compiler->CompileModel(env, how), "compiling that");
    compiler->ReleaseModelCompilationOptions(how);
    api->ReleaseModel(empty);
    show_run(open_built(model), "x", new_ramp(1, 3), "y");
    show_run(open_model("compiled.onnx", options), "x", new_ramp(1, 3), "y");
}

/* ONNX Runtime crashes on these, or is left with a broken session. */
static void only_linnet(void) {
    OrtSession *session = open_for_editing("affine.onnx");
    OrtGraph *graph = new_graph(NULL, new_value("z", FLOAT, 3));
    EDIT(AddInitializerToGraph(graph, "last", new_ramp(400, 3), false));
    add(graph, "Add", NAMES("y", "absent"), "z", NULL);
    OrtModel *model = new_model(graph, "", 0), *empty;
    api->ReleaseGraph(graph);
    apply(session, model);
    EDIT(CreateModel(NULL, NULL, 0, &empty));
    EDIT_CODE(CreateSessionFromModel(env, empty, NULL, &(OrtSession *){NULL}));
    apply(session, empty);
    CODE(SessionGetMemoryInfoForOutputs(session, &(const OrtMemoryInfo *){NULL}, 1));
    apply(session, add_after((float[]){10, 20, 30}));
    finalize(session);
    show_run(session, "x", new_ramp(1, 3), "z");
}

int main(int count, char **words) {
    (void)words;
    begin();
    editor = api->GetModelEditorApi();
    if (count > 1) {
        only_linnet();
        end();
        return 0;
    }
    types();
    from_nothing();
    attributes_and_domains();
    bad_graph_calls();
    bad_model("", "Relu", "x", 0);
    bad_model("", "Relu", "absent", 18);
    bad_model("", "Nonsense", "x", 18);
    bad_model("", "Add", "x", 18);
    bad_model("", "Shape", "x", 18);
    bad_model("", "Relu", "y", 18);
    edit_a_file();
    edit_bytes();
    bad_edit("Relu", "absent", "z");
    bad_edit("Nonsense", "y", "z");
    bad_edit("Relu", "x", "y");
    compile();
    end();
    return 0;
}
