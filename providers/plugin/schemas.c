#include "plugin/schemas.h"

#include "platform/libc.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    unsigned char opsets[12];
    const char *types, *attributes;
} SCHEMAS[] = {
#include "plugin/schemas.def"
};

op_schema schema_find(const char *domain, const char *op_type, int opset) {
    op_schema found = {opset};
    bool dotted = strcmp(domain, CONTRIB_DOMAIN) == 0;
    if (*domain && !dotted && strcmp(domain, NHWC_DOMAIN) != 0)
        return found;
    for (size_t i = 0; i < COUNT_OF(SCHEMAS); i++) {
        if ((*SCHEMAS[i].name == '.') != dotted || strcmp(SCHEMAS[i].name + dotted, op_type) != 0)
            continue;
        for (const unsigned char *since = SCHEMAS[i].opsets; *since && *since <= opset; since++)
            found = (op_schema){*since, SCHEMAS[i].types, SCHEMAS[i].attributes};
    }
    return found;
}

static const char *next_word(const char *at) {
    at += strcspn(at, " ");
    return at + (*at == ' ');
}

static bool is_word(const char *at, const char *word) {
    size_t length = strlen(word);
    return strcspn(at, " =") == length && strncmp(at, word, length) == 0;
}

bool schema_has(const char *attributes, const char *name) {
    for (const char *at = attributes; *at; at = next_word(at))
        if (is_word(at, name))
            return true;
    return false;
}

bool schema_bound_type(op_schema schema, const linnet_node *n, const char *parameter,
                       linnet_type *type) {
    const linnet_value *const *values = n->inputs;
    size_t slot = 0, count = n->input_count;
    *type = LINNET_UNDEFINED;
    for (const char *at = schema.types; *at && !*type; at = next_word(at), slot++) {
        if (*at == '>') {
            values = n->outputs, count = n->output_count, slot = 0;
            at = next_word(at);
        }
        if (slot < count && values[slot] && is_word(at, parameter))
            *type = values[slot]->type;
    }
    return schema_has(schema.types, parameter);
}

static OrtStatus *read_default(region *memory, const char *text, OrtOpAttr *a) {
    a->count = 1;
    if (*text == 's') {
        a->type = ORT_OP_ATTR_STRING;
        a->size = strcspn(text + 1, " ");
        ORT_NEED(a->data = region_string(memory, text + 1, a->size));
        return NULL;
    }
    os_locale locale;
    ORT_NEED(os_begin_c_locale(&locale));
    float real = strtof(text + 1, NULL);
    os_end_c_locale(&locale);
    int64_t whole = strtoll(text + 1, NULL, 10);
    a->type = *text == 'i' ? ORT_OP_ATTR_INT : ORT_OP_ATTR_FLOAT;
    a->size = *text == 'i' ? sizeof whole : sizeof real;
    ORT_NEED(a->data = region_copy(memory, *text == 'i' ? (void *)&whole : &real, 1, a->size));
    return NULL;
}

static bool gives(const OrtOpAttr *list, size_t count, const char *word) {
    for (size_t i = 0; i < count; i++)
        if (is_word(word, list[i].name))
            return true;
    return false;
}

OrtStatus *schema_add_defaults(region *memory, op_schema schema, OrtOpAttr **list, size_t *count) {
    for (const char *at = schema.attributes; at && *at; at = next_word(at)) {
        size_t length = strcspn(at, " =");
        if (at[length] != '=' || gives(*list, *count, at))
            continue;
        ORT_NEED(region_grow(memory, list, *count, sizeof **list));
        OrtOpAttr *a = &(*list)[(*count)++];
        ORT_NEED(a->name = region_string(memory, at, length));
        ORT_TRY(read_default(memory, at + length + 1, a));
    }
    return NULL;
}
