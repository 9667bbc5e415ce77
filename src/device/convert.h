/* ONNX's Cast, between any two element types. */
#ifndef LINNET_DEVICE_CONVERT_H
#define LINNET_DEVICE_CONVERT_H

#include "device/objects.h"
#include "device/small_floats.h"

typedef struct {
    bool saturate;
    power_rounding rounding;
    region *strings; /* needed for a result of strings */
} conversion;

linnet_status *convert_tensor(const tensor *to, const tensor *from, conversion how);
/* The same without casts to or from strings, whose parser is large where the C library is linked
 * in. */
linnet_status *convert_numbers(const tensor *to, const tensor *from, conversion how);

#endif
