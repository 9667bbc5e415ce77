/* Conversions between doubles and the bit patterns of floats of 8 bits or fewer. */
#ifndef LINNET_DEVICE_SMALL_FLOATS_H
#define LINNET_DEVICE_SMALL_FLOATS_H

#include "device/elements.h"

/* Only float8e8m0 has a choice. The others round to nearest even. */
typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } power_rounding;

double small_float_to_real(linnet_type type, unsigned code);
/* Without `saturate`, what is too large becomes infinity or NaN, if the type has one. */
unsigned real_to_small_float(linnet_type type, double x, bool saturate, power_rounding rounding);

#endif
