/* Devices, memory and the queue. */
#include "example.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

example_counters example_counts;

/* The provider's own struct is the one block that outlives its heap. */
static heap instances;

bool has_fault(const example *e, const char *name) {
    return strcmp(e->fault, name) == 0;
}

static linnet_status *add_device(example *e, size_t index, const char *word,
                                 linnet_device_sink *add, void *context) {
    bool integrated = strncmp(word, "igpu", 4) == 0, discrete = strncmp(word, "gpu", 3) == 0;
    /* On the heap and freed at once, as a driver's strings would be: Linnet keeps a copy. */
    char *serial = heap_allocate(&e->heap, 32);
    if (!serial)
        return e->host->fail(LINNET_OUT_OF_MEMORY, "out of memory");
    snprintf(serial, 32, "EX-%zu", index);
    const linnet_property properties[] = {{"serial", serial}, {"motto", "\"pretend\"\tonly"}};
    e->devices[index].has_memory = !integrated;
    linnet_status *status =
        add(context, &(linnet_device){.size = sizeof(linnet_device),
                                      .kind = integrated || discrete ? LINNET_GPU : LINNET_NPU,
                                      .vendor = "Linnet",
                                      .model = "Example accelerator",
                                      .memory_bytes = integrated ? 0 : 1000000000,
                                      .is_discrete = discrete,
                                      .is_virtual = strncmp(word, "virtual", 7) == 0,
                                      .has_device_memory = !integrated,
                                      .has_pinned_memory = !integrated,
                                      .property_count = 2,
                                      .properties = properties});
    heap_free(&e->heap, serial);
    return status;
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    example *e = (example *)self;
    const char *words = getenv("LINNET_EXAMPLE");
    linnet_status *status = NULL;
    example_counts.discoveries++;
    words = words ? words : "npu";
    for (size_t index = 0; !status && *words && index < MAX_DEVICES; index++) {
        status = add_device(e, index, words, add, context);
        if (!status && has_fault(e, "discovery"))
            status =
                e->host->fail(LINNET_DEVICE_ERROR, "the driver failed after %zu device", index + 1);
        words += strcspn(words, ",");
        words += *words == ',';
    }
    return status;
}

static linnet_status *allocate(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data) {
    example *e = (example *)self;
    void *block = heap_allocate(&e->heap, size);
    example_counts.allocations[kind]++;
    *data = block && kind == LINNET_DEVICE_MEMORY ? flip_address(block) : block;
    return block ? NULL
                 : e->host->fail(LINNET_OUT_OF_MEMORY, "device %zu is out of memory", device);
}

static void release(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                    size_t size) {
    heap_free(&((example *)self)->heap, kind == LINNET_DEVICE_MEMORY ? flip_address(data) : data);
    (void)device;
    (void)size;
}

static void finish_locked(example_device *d, uint64_t mark) {
    for (; d->finished < mark && d->finished < d->queued; d->finished++) {
        const pending_copy *c = &d->copies[d->finished % QUEUE_LENGTH];
        memmove(c->to, c->from, c->size);
    }
}

void finish_copies(example_device *d, uint64_t mark) {
    mutex_lock(&d->lock);
    finish_locked(d, mark);
    mutex_unlock(&d->lock);
}

static linnet_status *copy(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size) {
    example_device *d = &((example *)self)->devices[device];
    example_counts.copies++;
    mutex_lock(&d->lock);
    if (d->queued - d->finished == QUEUE_LENGTH)
        finish_locked(d, d->finished + 1);
    d->copies[d->queued++ % QUEUE_LENGTH] =
        (pending_copy){direction == LINNET_TO_HOST ? to : flip_address(to),
                       direction == LINNET_TO_DEVICE ? from : flip_address(from), size};
    mutex_unlock(&d->lock);
    return NULL;
}

static uint64_t read_mark(example_device *d, const uint64_t *mark) {
    mutex_lock(&d->lock);
    uint64_t value = *mark;
    mutex_unlock(&d->lock);
    return value;
}

static uint64_t queued(linnet_provider *self, size_t device) {
    example_device *d = &((example *)self)->devices[device];
    return read_mark(d, &d->queued);
}

static uint64_t finished(linnet_provider *self, size_t device) {
    example_device *d = &((example *)self)->devices[device];
    return read_mark(d, &d->finished);
}

static linnet_status *wait_for(linnet_provider *self, size_t device, uint64_t mark) {
    finish_copies(&((example *)self)->devices[device], mark);
    return NULL;
}

static void trim(linnet_provider *self, size_t device) {
    example_counts.trims++;
    (void)self;
    (void)device;
}

static void destroy(linnet_provider *self) {
    example *e = (example *)self;
    if (e->heap.live_blocks) {
        fputs("example provider: destroyed while some of its blocks had not come back\n", stderr);
        abort();
    }
    for (size_t i = 0; i < MAX_DEVICES; i++)
        mutex_destroy(&e->devices[i].lock);
    heap_free(&instances, e);
}

linnet_status *linnet_provider_create(const linnet_host *host, linnet_provider **out) {
    example *e = heap_allocate(&instances, sizeof *e);
    if (!e)
        return host->fail(LINNET_OUT_OF_MEMORY, "out of memory");
    const char *fault = getenv("LINNET_EXAMPLE_FAULT");
    snprintf(e->fault, sizeof e->fault, "%s", fault ? fault : "");
    e->host = host;
    e->base = (linnet_provider){
        .size = sizeof e->base,
        .version = has_fault(e, "version") ? 0 : LINNET_PROVIDER_VERSION,
        .destroy = destroy,
        .name = "example",
        .kinds = LINNET_NPU | LINNET_GPU,
        .list_devices = list_devices,
        .claim = example_claim,
        .compile = example_compile,
        .allocate = allocate,
        .free = release,
        .copy = copy,
        .queued = queued,
        .finished = finished,
        .wait = wait_for,
        .trim = trim,
    };
    for (size_t i = 0; i < MAX_DEVICES; i++)
        mutex_init(&e->devices[i].lock);
    *out = &e->base;
    return NULL;
}
