/* ONNX Runtime's optimiser saves nodes for layouts of its own. They become standard nodes as soon
 * as a model is read, so that the usual rewrites and kernels apply, on any device. */
#ifndef LINNET_PASSES_CONV_ORT_LAYOUTS_H
#define LINNET_PASSES_CONV_ORT_LAYOUTS_H

#include "onnx/read_model.h"

/* These set `had_ort_layouts`. They leave a node that is not well formed, for binding to refuse. */

/* The domain com.microsoft.nchwc, whose channels come in blocks. */
linnet_status *undo_nchwc(model_file *file);
/* com.microsoft's channels-last convolutions and pools. */
linnet_status *undo_nhwc(model_file *file);

#endif
