/* The CUDA provider's entry point, and its functions of provider.h. */
#include "claim.h"
#include "executable.h"
#include "kit/kit.h"
#include "platform/process.h"

#include <stdlib.h>

typedef struct {
    linnet_provider interface; /* first, so that the two convert */
    const linnet_host *host;
    libraries libraries;
    gpu *gpus;
    size_t gpu_count;
} cuda_provider;

static gpu *gpu_of(const linnet_provider *self, size_t device) {
    return &((const cuda_provider *)self)->gpus[device];
}

typedef struct {
    char model[256], bus[32];
    size_t memory;
    int major, minor, multiprocessors, is_integrated;
} gpu_facts;

static linnet_status *read_facts(const gpu *g, gpu_facts *f) {
    const struct {
        int *place;
        CUdevice_attribute name;
    } numbers[] = {{&f->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                   {&f->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
                   {&f->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
                   {&f->is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each GPU has the driver
        TRY(DRIVER(g->cu, cuDeviceGetAttribute, numbers[i].place, numbers[i].name, g->device));
    TRY(DRIVER(g->cu, cuDeviceGetName, f->model, sizeof f->model - 1, g->device));
    TRY(DRIVER(g->cu, cuDeviceGetPCIBusId, f->bus, sizeof f->bus - 1, g->device));
    return DRIVER(g->cu, cuDeviceTotalMem, &f->memory, g->device);
}

static linnet_status *describe(const cuda_provider *p, const gpu *g, linnet_device_sink *add,
                               void *context) {
    gpu_facts f = {0};
    TRY(read_facts(g, &f));
    strbuf capability = {0}, multiprocessors = {0}, driver = {0};
    int version = p->libraries.driver_version;
    strbuf_printf(&capability, "%d.%d", f.major, f.minor);
    strbuf_printf(&multiprocessors, "%d", f.multiprocessors);
    strbuf_printf(&driver, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    const linnet_property properties[] = {{"compute_capability", capability.text},
                                          {"multiprocessors", multiprocessors.text},
                                          {"driver", driver.text},
                                          {"pci_bus", f.bus}};
    return add(context,
               &(linnet_device){sizeof(linnet_device), .kind = LINNET_GPU, .vendor = "NVIDIA",
                                .model = f.model, .memory_bytes = f.memory,
                                .is_discrete = !f.is_integrated, .has_device_memory = 1,
                                .has_pinned_memory = 1, .property_count = COUNT_OF(properties),
                                .properties = properties});
}

static linnet_status *find_gpus(cuda_provider *p) {
    const driver_calls *cu = &p->libraries.driver;
    int count = 0;
    TRY(open_driver(&p->libraries));
    TRY(guard_against_exit());
    TRY(DRIVER(cu, cuDeviceGetCount, &count));
    NEED(p->gpus = calloc((size_t)count + 1, sizeof *p->gpus));
    for (int i = 0; i < count; i++) {
        gpu *g = &p->gpus[p->gpu_count++];
        g->cu = cu;
        g->opener = os_process_id();
        os_mutex_init(&g->lock);
        TRY(DRIVER(cu, cuDeviceGet, &g->device, i));
    }
    return NULL;
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    cuda_provider *p = (cuda_provider *)self;
    if (!p->gpus)
        TRY(find_gpus(p));
    for (size_t i = 0; i < p->gpu_count; i++)
        TRY(describe(p, &p->gpus[i], add, context));
    return NULL;
}

static linnet_status *claim(linnet_provider *self, size_t device, const linnet_graph *g,
                            linnet_claim_sink *answer, void *context) {
    (void)self, (void)device;
    return claim_nodes(g, answer, context);
}

static linnet_status *compile(linnet_provider *self, size_t device, const linnet_graph *g,
                              const linnet_compile_options *options, linnet_executable **out) {
    cuda_provider *p = (cuda_provider *)self;
    return executable_create(p->host, &p->libraries, &p->gpus[device], g, options, out);
}

static linnet_status *allocate(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data) {
    return gpu_allocate(gpu_of(self, device), kind, size, data);
}

static void free_memory(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                        size_t size) {
    (void)size;
    gpu_free(gpu_of(self, device), kind, data);
}

static linnet_status *copy(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size) {
    return gpu_copy(gpu_of(self, device), direction, to, from, size);
}

static uint64_t queued(linnet_provider *self, size_t device) {
    return gpu_of(self, device)->queued;
}

static uint64_t finished(linnet_provider *self, size_t device) {
    return gpu_finished(gpu_of(self, device));
}

static linnet_status *wait_for(linnet_provider *self, size_t device, uint64_t number) {
    return gpu_wait(gpu_of(self, device), number);
}

static linnet_status *synchronize(linnet_provider *self, size_t device) {
    return gpu_synchronize(gpu_of(self, device));
}

static void trim(linnet_provider *self, size_t device) {
    gpu_close_if_unused(gpu_of(self, device));
}

static void list_kernels(linnet_provider *self, linnet_kernel_sink *add, void *context) {
    (void)self;
    list_gpu_kernels(add, context);
}

static void destroy(linnet_provider *self) {
    cuda_provider *p = (cuda_provider *)self;
    for (size_t i = 0; i < p->gpu_count; i++) {
        gpu_close_if_unused(&p->gpus[i]);
        os_mutex_destroy(&p->gpus[i].lock);
    }
    os_mutex_destroy(&p->libraries.lock);
    free(p->gpus);
    free(p);
}

linnet_status *linnet_provider_create(const linnet_host *host, linnet_provider **provider) {
    TRY(kit_check_host(host));
    cuda_provider *p = calloc(1, sizeof *p);
    NEED(p);
    p->interface = (linnet_provider){.size = sizeof p->interface,
                                     .version = LINNET_PROVIDER_VERSION,
                                     .destroy = destroy,
                                     .name = "cuda",
                                     .kinds = LINNET_GPU,
                                     .list_devices = list_devices,
                                     .claim = claim,
                                     .compile = compile,
                                     .allocate = allocate,
                                     .free = free_memory,
                                     .copy = copy,
                                     .queued = queued,
                                     .finished = finished,
                                     .wait = wait_for,
                                     .trim = trim,
                                     .synchronize = synchronize,
                                     .list_kernels = list_kernels,
                                     .updates_caches = 1};
    p->host = host;
    os_mutex_init(&p->libraries.lock);
    *provider = &p->interface;
    return NULL;
}
