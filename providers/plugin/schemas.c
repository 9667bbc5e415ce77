/* Plugins expect a node to have its operator's defaults, and the opset in which that last changed.
 */
#include "platform/libc.h"
#include "plugin/graph.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    unsigned char opsets[12];
    const char *attributes;
} SCHEMAS[] = {
#include "plugin/schemas.def"
};

static void find_schema(OrtNode *n, int opset) {
    bool dotted = strcmp(n->domain, "com.microsoft") == 0;
    if (*n->domain && !dotted && strcmp(n->domain, NHWC_DOMAIN) != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(SCHEMAS); i++) {
        if ((*SCHEMAS[i].name == '.') != dotted ||
            strcmp(SCHEMAS[i].name + dotted, n->op_type) != 0)
            continue;
        for (const unsigned char *since = SCHEMAS[i].opsets; *since && *since <= opset; since++) {
            n->since = *since;
            n->schema = SCHEMAS[i].attributes;
        }
    }
}

static const char *next_word(const char *at) {
    at += strcspn(at, " ");
    return at + (*at == ' ');
}

bool schema_has(const char *schema, const char *attribute) {
    size_t length = strlen(attribute);
    for (const char *at = schema; *at; at = next_word(at))
        if (strcspn(at, " =") == length && strncmp(at, attribute, length) == 0)
            return true;
    return false;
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

static bool gives(const OrtNode *n, const char *name, size_t length) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strncmp(n->attributes[i].name, name, length) == 0 && !n->attributes[i].name[length])
            return true;
    return false;
}

OrtStatus *apply_schema(region *memory, OrtNode *n) {
    find_schema(n, n->since);
    for (const char *at = n->schema; at && *at; at = next_word(at)) {
        size_t length = strcspn(at, " =");
        if (at[length] != '=' || gives(n, at, length))
            continue;
        ORT_NEED(region_grow(memory, &n->attributes, n->attribute_count, sizeof *n->attributes));
        OrtOpAttr *a = &n->attributes[n->attribute_count++];
        ORT_NEED(a->name = region_string(memory, at, length));
        ORT_TRY(read_default(memory, at + length + 1, a));
    }
    return NULL;
}
