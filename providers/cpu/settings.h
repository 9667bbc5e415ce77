/* The CPU provider's options. docs/performance.md describes them. */
#ifndef LINNET_CPU_SETTINGS_H
#define LINNET_CPU_SETTINGS_H

#include "base/text.h"
#include "cpu/cpu.h"

linnet_status *read_cpu_settings(const linnet_compile_options *options, cpu_target *target,
                                 bool *caches);
/* All about a target that decides how weights are packed. */
strbuf describe_target(const cpu_target *target);

/* As LINNET_ISA spells it. */
const char *isa_name(instruction_set isa);

#endif
