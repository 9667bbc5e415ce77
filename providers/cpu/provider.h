/* The provider that is linked in, and takes whatever no other device does. */
#ifndef LINNET_CPU_PROVIDER_H
#define LINNET_CPU_PROVIDER_H

#include <linnet/provider.h>

/* Uses the widest instruction set that the processor has, or the one that LINNET_ISA names. */
linnet_status *cpu_provider_create(linnet_provider **provider);

#endif
