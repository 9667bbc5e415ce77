#include "platform/processor.h"

#include "platform/windows/system.h"

#include <stdlib.h>

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX record;

static void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind,
                            void (*visit)(const record *r, void *context), void *context) {
    DWORD size = 0;
    GetLogicalProcessorInformationEx(kind, NULL, &size);
    char *all = size ? malloc(size) : NULL;
    if (all && GetLogicalProcessorInformationEx(kind, (record *)all, &size))
        for (DWORD at = 0; at < size; at += ((const record *)(all + at))->Size)
            visit((const record *)(all + at), context);
    free(all);
}

static void note_cache(const record *r, void *context) {
    processor *p = context;
    if (r->Cache.Level == 2 && !p->l2_bytes)
        p->l2_bytes = r->Cache.CacheSize;
}

void os_describe_processor(processor *p) {
    enum { ARM_DOT_PRODUCTS = 43, ARM_I8MM = 66 };
    p->dot_products = IsProcessorFeaturePresent(ARM_DOT_PRODUCTS);
    p->byte_matrices = IsProcessorFeaturePresent(ARM_I8MM);
    for_each_record(RelationCache, note_cache, p);
}

typedef struct {
    GROUP_AFFINITY allowed;
    bool is_confined;
    int count;
} core_count;

static void count_core(const record *r, void *context) {
    core_count *c = context;
    const GROUP_AFFINITY *own = r->Processor.GroupMask;
    c->count +=
        !c->is_confined || (own->Group == c->allowed.Group && (own->Mask & c->allowed.Mask));
}

/* A process that is not confined may use every group of processors. */
int os_usable_cores(void) {
    core_count c = {0};
    DWORD_PTR own = 0, all = 0;
    c.is_confined = GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != all &&
                    GetThreadGroupAffinity(GetCurrentThread(), &c.allowed);
    c.allowed.Mask = own;
    for_each_record(RelationProcessorCore, count_core, &c);
    return c.count > 1 ? c.count : 1;
}
