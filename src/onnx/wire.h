/* The checks of a model's protobuf that report a status. */
#ifndef LINNET_ONNX_WIRE_H
#define LINNET_ONNX_WIRE_H

#include "base/protobuf.h"
#include "base/region.h"
#include "base/status.h"

/* Refuses a message that is cut off or damaged. It does not look into inner messages. */
linnet_status *wire_check(span message);
/* A C string in `memory`. Refuses text that a NUL byte would cut short. */
linnet_status *span_text(region *memory, span s, const char **text);

#endif
