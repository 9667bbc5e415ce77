/* What convolutions and pools share. */
#ifndef LINNET_CUDA_CONV_WINDOW_H
#define LINNET_CUDA_CONV_WINDOW_H

#include "steps.h"

/* Whether a convolution is a plain matrix product. */
bool is_pointwise(const node *n);
linnet_status *describe_slide(const window_axis *x, slide *s);
linnet_status *describe_window(const call *c, const window *w, window_args *a);
/* Launches `four` if a thread can take four channels, and else `one`. */
linnet_status *launch_in_fours(const call *c, kernel_id one, kernel_id four, window_args *a);

#endif
