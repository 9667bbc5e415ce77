#include "platform/processor.h"

#include <stdint.h>
#include <sys/sysctl.h>

/* 0 if the system lacks it. One of 32 bits fills the low half. */
static int64_t number_named(const char *name) {
    int64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

/* Level 0 is the performance cores, which share their L2. */
void os_describe_processor(processor *p) {
    int64_t sharers = number_named("hw.perflevel0.cpusperl2");
    p->dot_products = number_named("hw.optional.arm.FEAT_DotProd");
    p->byte_matrices = number_named("hw.optional.arm.FEAT_I8MM");
    p->l2_bytes = (size_t)(sharers ? number_named("hw.perflevel0.l2cachesize") / sharers
                                   : number_named("hw.l2cachesize"));
}

int os_usable_cores(void) {
    int64_t fast = number_named("hw.perflevel0.physicalcpu"),
            cores = fast ? fast : number_named("hw.physicalcpu");
    return cores > 1 ? (int)cores : 1;
}
