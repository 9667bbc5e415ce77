#include "steps.h"

#include <stdlib.h>
#include <string.h>

static void free_plan(const executable *e, library_plan *p) {
    if (p->destroy && !e->is_abandoned)
        p->destroy(e, p);
    free(p);
}

/* Each kind's problem struct has another size, so keys of different kinds never collide. */
linnet_status *find_library_plan(executable *e, const library_plan_kind *kind, const void *problem,
                                 const library_plan **out) {
    *out = map_get(&e->library_plans, problem, kind->problem_size);
    if (*out)
        return NULL;
    library_plan *p = calloc(1, kind->plan_size + kind->problem_size);
    NEED(p);
    const void *key = memcpy((char *)p + kind->plan_size, problem, kind->problem_size);
    linnet_status *status = kind->build(e, problem, p);
    if (!status && !map_put(&e->library_plans, key, kind->problem_size, p))
        status = status_no_memory();
    if (status) {
        free_plan(e, p);
        return status;
    }
    p->earlier = e->latest_library_plan;
    *out = e->latest_library_plan = p;
    return NULL;
}

void drop_library_plans(executable *e) {
    /* A plan may own the code of a kernel that is still queued. */
    if (e->latest_library_plan)
        linnet_status_free(gpu_wait(e->gpu, e->gpu->queued));
    for (library_plan *p; (p = e->latest_library_plan);) {
        e->latest_library_plan = p->earlier;
        free_plan(e, p);
    }
    map_free(&e->library_plans);
    e->library_plans = (map){0};
}
