#include "cpu/cpu.h"

typedef struct {
    const op_call *call;
    size_t items, tasks;
    range_function *function;
} parts_job;

static void run_part(void *context, size_t task, size_t thread) {
    const parts_job *job = context;
    job->function(job->call, share_of(job->items, job->tasks, task), thread);
}

void run_in_parts(const op_call *c, size_t items, size_t tasks, range_function *function) {
    if (tasks == 1)
        function(c, (range){0, items}, 0);
    else
        team_run(c->team, tasks, run_part, &(parts_job){c, items, tasks, function});
}
