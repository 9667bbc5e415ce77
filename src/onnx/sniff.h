/* Naming the files that people have in place of the one that they wanted. */
#ifndef LINNET_ONNX_SNIFF_H
#define LINNET_ONNX_SNIFF_H

#include "onnx/wire.h"

enum { SNIFFED_BYTES = 512 };

/* What a file of raw numbers is instead, if it starts as a pointer or an error page. Else null. */
const char *stand_in_for_data(span head);
/* Says what the bytes are, if they are a kind of file that people mistake for a model. */
linnet_status *refuse_other_formats(span bytes);

#endif
