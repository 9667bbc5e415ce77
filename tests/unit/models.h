/* A model for device tests, written in place: y = Relu(Softmax?(Relu(x W + b)) W), with x and y of
 * shape [rows, WIDTH]. The example provider runs all of it but the Softmax. */
#ifndef LINNET_TESTS_MODELS_H
#define LINNET_TESTS_MODELS_H

#include "writer.h"

linnet_model *layered_model(bool with_softmax);
/* Takes the options' size as set. */
linnet_session *layered_session(bool with_softmax, linnet_options options);
linnet_tensor *layered_input(int64_t rows);
/* Holds a host tensor to what the CPU makes of layered_input. */
void assert_layered_output(bool with_softmax, const linnet_tensor *got);

#endif
