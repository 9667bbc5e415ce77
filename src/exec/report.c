#include "exec/report.h"

#include "exec/whole_run.h"
#include "platform/clock.h"

/* The steps of subgraphs report themselves, as work of the outermost node. */
static linnet_status *run_bodies(whole_run *whole, const planned_step *ps) {
    whole->depth++;
    whole->outer_bytes += ps->bytes_in_use;
    linnet_status *status = ps->run(&ps->call);
    whole->outer_bytes -= ps->bytes_in_use;
    whole->depth--;
    return status;
}

linnet_status *step_run_reported(const step *s, const planned_step *ps) {
    const linnet_execution *execution = ps->call.run->execution;
    whole_run *whole = whole_run_of(ps->call.run);
    if (!whole->depth)
        whole->outer_step = s->number;
    if (s->node->op->flags & OP_BODIES)
        return run_bodies(whole, ps);
    ps->call.team->most_tasks = 1;
    double start = os_seconds();
    TRY(ps->run(&ps->call));
    TRY(check_running(whole));
    const tensor *y = ps->call.out[0];
    linnet_step report = {node_label(s->node),
                          ps->needs.declined ? s->node->op_type : s->summary,
                          (size_t)y->rank,
                          y->dims,
                          os_seconds() - start,
                          ps->needs.flops,
                          .node = whole->outer_step,
                          .bytes_in_use = whole->outer_bytes + ps->bytes_in_use,
                          .tasks = ps->call.team->most_tasks};
    execution->on_step(execution->step_context, &report);
    return NULL;
}
