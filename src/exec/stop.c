#include "exec/stop.h"

#include "base/os.h"

#include <stdlib.h>

struct linnet_stop {
    atomic_bool requested;
};

linnet_status *linnet_stop_create(linnet_stop **out) {
    if (!out)
        return INVALID("the place for the flag is null");
    NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

void linnet_stop_request(linnet_stop *stop) {
    atomic_store(&stop->requested, true);
}
void linnet_stop_clear(linnet_stop *stop) {
    atomic_store(&stop->requested, false);
}
void linnet_stop_release(linnet_stop *stop) {
    free(stop);
}

linnet_status *check_stop_and_deadline(const whole_run *run) {
    if (run->stop && atomic_load_explicit(&run->stop->requested, memory_order_relaxed))
        return status_new(LINNET_STOPPED, "the run was stopped on request");
    if (run->deadline > 0 && os_seconds() > run->deadline)
        return status_new(LINNET_STOPPED, "the run passed its time limit");
    return NULL;
}
