/* All that follows the `internal` pointers of graphs and executables. */
#include "kit/kit.h"

#include "base/build_id.h"
#include "exec/whole_run.h"
#include "kit/import.h"

linnet_status *kit_check_host(const linnet_host *host) {
    return host->size >= offsetof(linnet_host, kit_build) + sizeof host->kit_build
               ? NULL
               : host->fail(LINNET_UNSUPPORTED, "it was built with the kit of a newer Linnet");
}

static const kit_source *shared_source(const linnet_graph *source) {
    return INTERNAL_OF(linnet_graph, source);
}

linnet_status *kit_copy_graph(const linnet_graph *source, graph **out) {
    const kit_source *shared = shared_source(source);
    return shared ? graph_clone_part(&shared->part, out) : import_graph(source, out);
}

bool kit_owns_weights(const linnet_graph *source) {
    const kit_source *shared = shared_source(source);
    return shared && shared->part.is_last;
}

linnet_status *kit_open_graph(const linnet_graph *source, graph **out) {
    TRY(kit_copy_graph(source, out));
    /* Inference copies the subgraphs, so it must come before their weights are released. */
    linnet_status *status = infer_graph(*out);
    if (status) {
        graph_destroy(*out);
        *out = NULL;
    } else if (kit_owns_weights(source)) {
        graph_release_weights((graph *)shared_source(source)->part.whole);
    }
    return status;
}

void kit_evict_files(const linnet_graph *source) {
    const kit_source *shared = shared_source(source);
    if (shared)
        graph_evict_files(shared->part.whole);
}

kit_scope kit_enter(const linnet_graph *source) {
    const kit_source *shared = shared_source(source);
    if (!shared)
        return (kit_scope){stop_current(), call_scope_current()};
    return (kit_scope){stop_adopt(shared->scope.stop), call_scope_adopt(shared->scope.call)};
}

kit_scope kit_enter_run(const linnet_execution *execution) {
    const whole_run *whole = INTERNAL_OF(linnet_execution, execution);
    if (!whole)
        return (kit_scope){stop_current(), call_scope_current()};
    return (kit_scope){stop_adopt(whole->stop), call_scope_adopt(whole->call)};
}

void kit_leave(kit_scope outer) {
    stop_adopt(outer.stop);
    call_scope_adopt(outer.call);
}

void kit_show_program(linnet_executable *executable, const program *p) {
    executable->internal = p;
    executable->kit_build = SOURCE_DIGEST;
}

const program *kit_shown_program(const linnet_executable *executable) {
    return INTERNAL_OF(linnet_executable, executable);
}
