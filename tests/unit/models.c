#include "models.h"

#include <math.h>

linnet_model *layered_model(bool with_softmax) {
    message *m = begin_model();
    write_node(m, "MatMul", "xW", "p");
    write_node(m, "Add", "pb", "q");
    write_node(m, "Relu", "q", "r");
    write_node(m, with_softmax ? "Softmax" : "Identity", "r", "s");
    write_node(m, "MatMul", "sW", "t");
    write_node(m, "Relu", "t", "y");
    write_weights(m, "W", 2);
    write_weights(m, "b", 1);
    write_port(m, INPUT_PORT, "x");
    write_port(m, OUTPUT_PORT, "y");
    linnet_model *model;
    assert_ok(load_written(m, NULL, &model));
    return model;
}

linnet_session *layered_session(bool with_softmax, linnet_options options) {
    linnet_model *model = layered_model(with_softmax);
    linnet_session *session;
    options.size = sizeof options;
    assert_ok(linnet_session_create(model, &options, &session));
    linnet_model_release(model);
    return session;
}

linnet_tensor *layered_input(int64_t rows) {
    linnet_tensor *t;
    assert_ok(linnet_tensor_create(LINNET_FLOAT32, (int64_t[]){rows, WIDTH}, 2, &t));
    float *x = linnet_tensor_data(t);
    for (size_t i = 0; i < linnet_tensor_count(t); i++)
        x[i] = 3 * cosf((float)(i * i % 997));
    return t;
}

void assert_layered_output(bool with_softmax, const linnet_tensor *got) {
    linnet_session *session = layered_session(with_softmax, (linnet_options){.threads = 1});
    linnet_tensor *input = layered_input(got->view.dims[0]), *expected = NULL;
    assert_ok(linnet_session_run(session, &input, 1, &expected, 1));
    assert_true(tensor_same_shape(&got->view, &input->view));
    for (size_t row = 0; row < linnet_tensor_count(got); row += WIDTH) {
        /* A row's sums share their inputs and have like weights, so their terms are of this size.
         */
        double terms = 0;
        for (size_t i = row; i < row + WIDTH; i++)
            terms = hypot(terms, real_at(&expected->view, i) / sqrt(WIDTH));
        /* Any provider must pass, and some compute in 16 bits. */
        for (size_t i = row; i < row + WIDTH; i++)
            assert_near(real_at(&got->view, i), real_at(&expected->view, i), 1e-2 * terms);
    }
    linnet_tensor_release(expected);
    linnet_tensor_release(input);
    linnet_session_release(session);
}
