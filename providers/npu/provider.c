/* The NPU provider's entry point, and its functions of provider.h. */
#include "claim.h"
#include "executable.h"
#include "kit/kit.h"
#include "offline.h"
#include "registry.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    linnet_provider interface; /* first, so that the two convert */
    uint32_t newest_opset;
    /* Claiming needs the context. It is kept for the compile that follows, and not made twice. */
    npu_context *_Atomic kept;
    refusal_list refusals;
    atomic_size_t saved_parts;
} npu_provider;

static void keep(npu_provider *p, npu_context *c) {
    context_release(atomic_exchange(&p->kept, c));
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    npu_provider *p = (npu_provider *)self;
    npu_driver d;
    TRY(context_probe(&d));
    p->newest_opset = d.compiler.newest_opset;
    strbuf id = {0}, driver = {0}, compiler = {0}, extension = {0};
    strbuf_printf(&id, "%04x:%04x", d.facts.vendor, d.facts.id);
    strbuf_printf(&driver, "%u", d.version);
    strbuf_printf(&compiler, "%u.%u", d.compiler.major, d.compiler.minor);
    strbuf_printf(&extension, "%u.%u", d.graph_version >> 16, d.graph_version & 0xffff);
    const linnet_property properties[] = {
        {"pci_id", id.text},
        {"driver", driver.text},
        {"compiler", compiler.text},
        {"graph_extension", extension.text},
        {"idle_optimizations", d.idle.ContextSetProperties ? "available" : "absent"}};
    return add(context,
               &(linnet_device){sizeof(linnet_device), .kind = LINNET_NPU, .vendor = "Intel",
                                .model = d.facts.name, .has_pinned_memory = 1,
                                .property_count = COUNT_OF(properties), .properties = properties});
}

static uint32_t opset_of(const npu_provider *p, size_t device) {
    return device == LINNET_NONE ? OFFLINE_OPSET : p->newest_opset;
}

static linnet_status *claim(linnet_provider *self, size_t device, const linnet_graph *g,
                            linnet_claim_sink *answer, void *context) {
    npu_provider *p = (npu_provider *)self;
    npu_context *used;
    TRY(claim_nodes(g, opset_of(p, device), device == LINNET_NONE ? NULL : &p->refusals, answer,
                    context, &used));
    if (used)
        keep(p, used);
    return NULL;
}

static linnet_status *compile_on(npu_provider *p, size_t device, const linnet_graph *g,
                                 const linnet_compile_options *options, linnet_executable **out) {
    npu_settings s;
    TRY(read_settings(options, &s));
    if (s.ir_folder)
        TRY(save_part(g, opset_of(p, device), s.ir_folder, ++p->saved_parts));
    if (device != LINNET_NONE)
        return executable_create(g, options, s, &p->refusals, out);
    *out = offline_executable();
    return NULL;
}

static linnet_status *compile(linnet_provider *self, size_t device, const linnet_graph *g,
                              const linnet_compile_options *options, linnet_executable **out) {
    npu_provider *p = (npu_provider *)self;
    linnet_status *status = compile_on(p, device, g, options, out);
    keep(p, NULL);
    return status;
}

static linnet_status *allocate(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data) {
    npu_context *c;
    (void)self, (void)device, (void)kind;
    linnet_status *status = context_acquire(&c);
    if (!status)
        status = context_allocate(c, size, 0, data);
    context_release(c);
    return status;
}

static void free_memory(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                        size_t size) {
    (void)self, (void)device, (void)kind, (void)size;
    context_free(data);
}

/* The NPU has no memory but the host's. */
static linnet_status *copy(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size) {
    (void)self, (void)device, (void)direction;
    memcpy(to, from, size);
    return NULL;
}

static void trim(linnet_provider *self, size_t device) {
    (void)device;
    keep((npu_provider *)self, NULL);
    context_trim();
}

static void list_kernels(linnet_provider *self, linnet_kernel_sink *add, void *context) {
    (void)self;
    list_rules(add, context);
}

static void destroy(linnet_provider *self) {
    keep((npu_provider *)self, NULL);
    refusals_free(&((npu_provider *)self)->refusals);
    free(self);
}

static const linnet_device offline_device = {sizeof offline_device, .kind = LINNET_NPU,
                                             .vendor = "Intel", .model = "IR only",
                                             .is_virtual = 1};

linnet_status *linnet_provider_create(const linnet_host *host, linnet_provider **provider) {
    TRY(kit_check_host(host));
    npu_provider *p = calloc(1, sizeof *p);
    NEED(p);
    p->interface = (linnet_provider){sizeof p->interface,
                                     LINNET_PROVIDER_VERSION,
                                     destroy,
                                     "npu",
                                     LINNET_NPU,
                                     list_devices,
                                     claim,
                                     compile,
                                     allocate,
                                     free_memory,
                                     copy,
                                     .trim = trim,
                                     .list_kernels = list_kernels,
                                     .needs_fixed_shapes = 1,
                                     .computes_in_float16 = 1,
                                     .offline_device = &offline_device};
    *provider = &p->interface;
    return NULL;
}
