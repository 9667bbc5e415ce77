/* Makes a network compute as an NPU does. */
#ifndef LINNET_TESTS_NPU_ROUNDING_H
#define LINNET_TESTS_NPU_ROUNDING_H

#include "layers.h"

extern const float rounding_constants[8];

/* The same XML, with each float32 that a layer reads rounded to float16 first. What follows from
 * constants alone is rounded once, at its end. The weights have `rounding_constants` at `offset`.
 */
char *with_rounding(const network *n, const char *xml, size_t offset, size_t *size);

#endif
