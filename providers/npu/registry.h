/* Which rule translates each operator. The rules are in rules/, one file for each subject. */
#ifndef LINNET_NPU_REGISTRY_H
#define LINNET_NPU_REGISTRY_H

#include <linnet/provider.h>

/* Null if the NPU lacks the operator. */
const struct rule *rule_for(const linnet_node *n);
void list_rules(linnet_kernel_sink *add, void *context);

#endif
