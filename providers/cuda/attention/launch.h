/* Choosing and launching one of our own attention kernels. */
#ifndef LINNET_CUDA_ATTENTION_LAUNCH_H
#define LINNET_CUDA_ATTENTION_LAUNCH_H

#include "steps.h"

bool has_aligned_rows(const attention_args *a);
/* Settles how the work is shared, and names the kernel in the call. Gives the scratch it needs. */
size_t prepare_attention_kernel(call *c, attention_args *a);
linnet_status *launch_attention_kernel(const call *c, attention_args *a, void *scratch);

#endif
