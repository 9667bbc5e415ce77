/* Compiles a model, and prints each operator that a rewrite or a plain kernel looked up, and each
 * tuned kernel's operator and method. The tests of small builds hold their rules to this. */
#include "cpu/registry.h"

#include <stdio.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for --wrap */
const op *__real_linnet__op_find(const char *domain, const char *name, int opset);
const op *__wrap_linnet__op_find(const char *domain, const char *name, int opset);
linnet_status *__real_linnet__registry_prepare(compiler *cc, node *n, const kernel **chosen,
                                               const void **state);
linnet_status *__wrap_linnet__registry_prepare(compiler *cc, node *n, const kernel **chosen,
                                               const void **state);

const op *__wrap_linnet__op_find(const char *domain, const char *name, int opset) {
    const op *found = __real_linnet__op_find(domain, name, opset);
    if (found)
        printf("%s\t\n", name);
    return found;
}

linnet_status *__wrap_linnet__registry_prepare(compiler *cc, node *n, const kernel **chosen,
                                               const void **state) {
    TRY(__real_linnet__registry_prepare(cc, n, chosen, state));
    bool is_fused = __real_linnet__op_find(op_domain(n->op), n->op->name, n->op->since) != n->op;
    if (*chosen)
        printf("%s%s\t%s\n", is_fused ? "fused_" : "", n->op->name,
               (*chosen)->method ? (*chosen)->method : "tuned");
    return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(int count, char **words) {
    linnet_model *model = NULL;
    linnet_session *session = NULL;
    linnet_options options = LINNET_OPTIONS_INIT;
    options.devices = "cpu";
    options.threads = 1;
    linnet_status *status = linnet_model_load(count > 1 ? words[1] : "", &model);
    if (!status)
        status = linnet_session_create(model, &options, &session);
    linnet_session_release(session);
    linnet_model_release(model);
    bool failed = status != NULL;
    linnet_status_free(status);
    return failed;
}
