/* Recognizing files that are mistaken for a model or its weights, for better error messages. */
#ifndef LINNET_ONNX_SNIFF_H
#define LINNET_ONNX_SNIFF_H

#include "onnx/wire.h"

enum { SNIFFED_BYTES = 512 };

/* Describes a file of raw weights that starts like a Git LFS pointer or an error page. Null for any
 * other. */
const char *describe_placeholder(span head);
/* Says what the bytes are, if they are a kind of file that people mistake for a model. */
linnet_status *refuse_other_formats(span bytes);

#endif
