/* Waiting for work that other libraries have queued on a device. */
#include "session/session.h"

static linnet_status *synchronize(device *d) {
    if (!d || !d->provider->api.synchronize)
        return NULL;
    idle_touch(&d->idle);
    return device_failure(d, d->provider->api.synchronize(d->provider->self, d->index));
}

linnet_status *linnet_allocator_synchronize(linnet_allocator *allocator) {
    return allocator ? synchronize(allocator->device) : INVALID("the allocator is null");
}

linnet_status *linnet_session_synchronize(linnet_session *session) {
    if (!session)
        return INVALID("the session is null");
    const schedule *s = session->schedule;
    for (const session_device *at = s->devices; at < s->devices + s->device_count; at++)
        TRY(synchronize(at->device));
    return NULL;
}
