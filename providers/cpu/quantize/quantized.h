/* What the tuned quantised steps share. */
#ifndef LINNET_CPU_QUANTIZE_QUANTIZED_H
#define LINNET_CPU_QUANTIZE_QUANTIZED_H

#include "cpu/cpu.h"
#include "cpu/microkernels/quantize/integer.h"

/* The quickest way that the target has to multiply bytes, and words. */
integer_method byte_method(const cpu_target *target);
integer_method word_method(const cpu_target *target);
/* Whether MULTIPLY_BYTES_DOT may use Arm's i8mm. */
bool has_matrices(const cpu_target *target);

#endif
