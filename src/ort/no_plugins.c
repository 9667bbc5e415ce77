/* The hooks of a library that hosts no plugins. Any real definition replaces these. */
#include "ort/hooks.h"
#include "ort/kernel.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
#define WEAK __attribute__((weak))

WEAK OrtStatus *plugins_start(OrtEnv *env) {
    return NULL;
}
WEAK void plugins_stop(OrtEnv *env) {
}
WEAK bool plugins_find_memory(OrtEnv *env, const OrtMemoryInfo *info, char *device_name,
                              size_t room) {
    return false;
}
WEAK OrtStatus *plugins_copy_options(OrtSessionOptions *to, const OrtSessionOptions *from) {
    return NULL;
}
WEAK void plugins_release_options(OrtSessionOptions *options) {
}
WEAK OrtStatus *plugins_append(OrtSessionOptions *options, const char *name,
                               const OrtKeyValuePairs *settings) {
    return BAD_ARGUMENT("there is no execution provider '%s'", name);
}
WEAK OrtStatus *plugins_before_load(OrtSession *session, linnet_load_options *load) {
    return NULL;
}
WEAK OrtStatus *plugins_create_session(OrtSession *session, const linnet_model *model,
                                       linnet_options *options) {
    return from_engine(linnet_session_create(model, options, &session->engine));
}
WEAK void plugins_release_session(OrtSession *session) {
}
WEAK OrtStatus *plugins_run(OrtSession *session, const OrtRunOptions *given,
                            const linnet_run_options *options, linnet_tensor *const *inputs,
                            size_t input_count, linnet_tensor **outputs, size_t output_count) {
    return from_engine(linnet_session_run_with(session->engine, options, inputs, input_count,
                                               outputs, output_count));
}
WEAK OrtStatus *attribute_read(region *memory, const linnet_attribute *from, OrtOpAttr *to) {
    static const OrtOpAttrType types[] = {[1] = ORT_OP_ATTR_FLOAT,
                                          ORT_OP_ATTR_INT,
                                          ORT_OP_ATTR_STRING,
                                          [6] = ORT_OP_ATTR_FLOATS,
                                          ORT_OP_ATTR_INTS};
    OrtOpAttrType type = (size_t)from->kind < COUNT_OF(types) ? types[from->kind] : 0;
    size_t size = type_bytes(from->type, from->count) - (type == ORT_OP_ATTR_STRING);
    *to = (OrtOpAttr){region_text(memory, from->name), type, from->count,
                      region_copy(memory, from->items, size, 1), size};
    ORT_NEED(to->name && to->data);
    return NULL;
}
// NOLINTEND(misc-unused-parameters)
