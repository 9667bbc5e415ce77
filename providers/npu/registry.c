#include "registry.h"

#include "ir/rule.h"

/* Each list ends with {0}. */
extern const rule attention_rules[], conv_rules[], elementwise_rules[], matmul_rules[],
    movement_rules[], index_rules[], norm_rules[], pool_rules[], quantize_rules[],
    quantized_operator_rules[], reduce_rules[], resample_rules[];

static const rule *const SUBJECTS[] = {
    attention_rules, conv_rules,    elementwise_rules, matmul_rules,   movement_rules,
    index_rules,     norm_rules,    pool_rules,        quantize_rules, quantized_operator_rules,
    reduce_rules,    resample_rules};

static bool is_named(const rule *r, const linnet_node *n) {
    size_t length = strlen(n->domain);
    if (!length)
        return same_text(r->op_type, n->op_type);
    return strncmp(r->op_type, n->domain, length) == 0 && r->op_type[length] == '.' &&
           same_text(r->op_type + length + 1, n->op_type);
}

const rule *rule_for(const linnet_node *n) {
    for (size_t i = 0; i < COUNT_OF(SUBJECTS); i++)
        for (const rule *r = SUBJECTS[i]; r->op_type; r++)
            if (is_named(r, n))
                return r;
    return NULL;
}

static strbuf describe_types(type_set types) {
    strbuf text = {0};
    strbuf_printf(&text, "fixed shapes, and a first input of");
    for (int type = 1, count = 0; type <= LINNET_INT4; type++)
        if (type_in((linnet_type)type, types))
            strbuf_printf(&text, "%s %s", count++ ? "," : "", linnet_type_name((linnet_type)type));
    return text;
}

void list_rules(linnet_kernel_sink *add, void *context) {
    for (size_t i = 0; i < COUNT_OF(SUBJECTS); i++)
        for (const rule *r = SUBJECTS[i]; r->op_type; r++)
            add(context, r->op_type, "OpenVINO IR", describe_types(r->types).text);
}
