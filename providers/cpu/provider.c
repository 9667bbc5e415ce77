#include "cpu/provider.h"
#include "cpu/settings.h"

#include "cpu/compile.h"
#include "cpu/registry.h"
#include "platform/memory.h"
#include "platform/process.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    linnet_provider interface; /* first, so that the two convert */
    cpu_target target;
    thread_pool *pool;
} cpu_provider;

static linnet_status *choose_isa(cpu_target *target) {
    const struct {
        instruction_set isa;
        bool usable;
    } sets[] = {
#ifdef WITH_ISA_AVX512
        {ISA_AVX512, target->processor.avx512},
#endif
#ifdef WITH_ISA_AVX2
        {ISA_AVX2, target->processor.avx2},
#endif
#ifdef WITH_ISA_NEON
        {ISA_NEON, true},
#endif
#ifdef WITH_ISA_SIMD128
        {ISA_SIMD128, true},
#endif
#ifdef WITH_ISA_PORTABLE
        {ISA_PORTABLE, true},
#endif
#ifdef WITH_ISA_WIDE
        {ISA_WIDE, true},
#endif
    };
    const char *forced = os_variable("LINNET_ISA");
    strbuf usable = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (!sets[i].usable)
            continue;
        target->isa = sets[i].isa;
        if (!forced || strcmp(forced, isa_name(sets[i].isa)) == 0)
            return NULL;
        strbuf_printf(&usable, "%s%s", usable.length ? ", " : "", isa_name(sets[i].isa));
    }
    if (!usable.length)
        return UNSUPPORTED("this processor lacks %s, which this library was built for "
                           "(LINNET_ISAS)",
                           isa_name(sets[COUNT_OF(sets) - 1].isa));
    return UNSUPPORTED("LINNET_ISA is '%s', but this processor can run only: %s", forced,
                       usable.text);
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    processor_name name = processor_identify();
    const linnet_property properties[] = {{"isa", isa_name(((cpu_provider *)self)->target.isa)}};
    return add(context,
               &(linnet_device){sizeof(linnet_device), .kind = LINNET_CPU, .vendor = name.vendor,
                                .model = name.model, .memory_bytes = os_memory_bytes(),
                                .property_count = COUNT_OF(properties), .properties = properties});
}

/* A model with an operator that the CPU lacks was refused at load. */
static linnet_status *claim(linnet_provider *self, size_t device, const linnet_graph *g,
                            linnet_claim_sink *answer, void *context) {
    for (size_t i = 0; i < g->node_count; i++)
        answer(context, i, NULL);
    (void)self;
    (void)device;
    return NULL;
}

static linnet_status *compile(linnet_provider *self, size_t device, const linnet_graph *g,
                              const linnet_compile_options *options, linnet_executable **out) {
    cpu_provider *cpu = (cpu_provider *)self;
    (void)device;
    return cpu_compile(&cpu->target, options->workers ? options->workers : cpu->pool, g, options,
                       out);
}

static void list_kernels(linnet_provider *self, linnet_kernel_sink *add, void *context) {
    (void)self;
    registry_list(add, context);
}

static void destroy(linnet_provider *self) {
    linnet_workers_release(((cpu_provider *)self)->pool);
    free(self);
}

linnet_status *cpu_provider_create(linnet_provider **out) {
    cpu_target target = {.processor = processor_detect()};
    TRY(choose_isa(&target));
    cpu_provider *cpu = calloc(1, sizeof *cpu);
    NEED(cpu);
    cpu->interface = (linnet_provider){sizeof cpu->interface,
                                       LINNET_PROVIDER_VERSION,
                                       destroy,
                                       "cpu",
                                       LINNET_CPU,
                                       list_devices,
                                       claim,
                                       compile,
                                       .list_kernels = list_kernels};
    cpu->target = target;

    linnet_status *status = thread_pool_create(&cpu->pool);
    if (status)
        destroy(&cpu->interface);
    *out = status ? NULL : &cpu->interface;
    return status;
}
