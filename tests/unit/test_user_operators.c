/* Operators that the caller brings. */
#include "models.h"

#include <linnet/operator.h>
#include <stdlib.h>
#include <string.h>

typedef enum { SOUND, NO_OUTPUT, TWO_OUTPUTS, WRONG_SHAPE, FAILS_TO_RUN, FAILS_TO_CREATE } fault;

typedef struct {
    float factor;
    fault fault;
    int created, destroyed;
} scaler;

static linnet_status *infer(void *context, const linnet_node *n, linnet_output_shape *outputs) {
    outputs->rank = n->inputs[0]->rank;
    memcpy(outputs->dims, n->inputs[0]->dims, (size_t)outputs->rank * sizeof(int64_t));
    (void)context;
    return NULL;
}

static linnet_status *create(void *context, const linnet_node *n, void **state) {
    scaler *s = *state = context;
    assert_string_equal(n->op_type, "Scale");
    if (s->fault == FAILS_TO_CREATE && s->created)
        return linnet_status_create(LINNET_UNSUPPORTED, "only one fits");
    s->created++;
    return NULL;
}

static void destroy(void *state) {
    ((scaler *)state)->destroyed++;
}

static linnet_status *run(void *state, linnet_call *call) {
    const scaler *s = state;
    const linnet_tensor *x = linnet_call_input(call, 0);
    assert_null(linnet_call_input(call, 1));
    if (s->fault == NO_OUTPUT || s->fault == FAILS_TO_RUN)
        return s->fault == NO_OUTPUT ? NULL : linnet_status_create(LINNET_IO_ERROR, "not\ntoday");
    int64_t dims[] = {linnet_tensor_dims(x)[0] + (s->fault == WRONG_SHAPE), WIDTH};
    linnet_tensor *y;
    TRY(linnet_call_output(call, 0, dims, 2, &y));
    for (size_t i = 0; i < linnet_tensor_count(x); i++)
        ((float *)linnet_tensor_data(y))[i] = s->factor * ((float *)linnet_tensor_data(x))[i];
    return s->fault == TWO_OUTPUTS ? linnet_call_output(call, 0, dims, 2, &y) : NULL;
}

static linnet_operator operator_of(scaler *s, int since) {
    return (linnet_operator){
        sizeof(linnet_operator), "test", "Scale", since, s, infer, create, run, destroy};
}

/* y = Scale(-Scale(x)) */
static linnet_status *open_with(const linnet_operator *const *operators, size_t count,
                                linnet_session **session) {
    message *m = begin_model();
    write_node(m, "test.Scale", "x", "p");
    write_node(m, "Neg", "p", "q");
    write_node(m, "test.Scale", "q", "y");
    write_port(m, INPUT_PORT, "x");
    write_port(m, OUTPUT_PORT, "y");
    linnet_model *model;
    assert_ok(load_written(m, NULL, &model));
    linnet_options options = {sizeof options, .operators = operators, .operator_count = count};
    linnet_status *status = linnet_session_create(model, &options, session);
    linnet_model_release(model);
    return status;
}

static void assert_scales_by(linnet_session *session, int64_t rows, float factor) {
    linnet_tensor *x = layered_input(rows), *y = NULL;
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    assert_true(tensor_same_shape(&x->view, &y->view));
    for (size_t i = 0; i < linnet_tensor_count(x); i++)
        assert_near(real_at(&y->view, i), factor * real_at(&x->view, i), 0);
    linnet_tensor_release(x);
    linnet_tensor_release(y);
}

static void the_latest_version_that_fits_runs(void **state) {
    scaler scalers[] = {{1}, {2}, {8}};
    linnet_operator versions[] = {operator_of(&scalers[0], 1), operator_of(&scalers[1], 2),
                                  operator_of(&scalers[2], 3)};
    linnet_session *session;
    assert_ok(open_with((const linnet_operator *[]){&versions[2], &versions[1], &versions[0]}, 3,
                        &session));
    memset(versions, 0, sizeof versions);
    for (int64_t rows = 3; rows >= 0; rows--)
        assert_scales_by(session, rows, -4);
    linnet_session_release(session);
    assert_int_equal(scalers[1].created, 2);
    assert_int_equal(scalers[1].destroyed, 2);
    assert_int_equal(scalers[0].created + scalers[2].created, 0);
    (void)state;
}

static void only_run_is_needed(void **state) {
    scaler s = {2};
    linnet_operator bare = {sizeof bare, "test", "Scale", 1, &s, .run = run};
    linnet_session *session;
    assert_ok(open_with((const linnet_operator *[]){&bare}, 1, &session));
    assert_scales_by(session, 2, -4);
    linnet_session_release(session);
    (void)state;
}

static void a_faulty_run_is_an_error(void **state) {
    scaler s = {2};
    linnet_operator scale = operator_of(&s, 1);
    linnet_session *session;
    assert_ok(open_with((const linnet_operator *[]){&scale}, 1, &session));
    const char *messages[] = {[NO_OUTPUT] = "did not make output 0",
                              [TWO_OUTPUTS] = "made already",
                              [WRONG_SHAPE] = "not what was inferred",
                              [FAILS_TO_RUN] = "today"};
    linnet_tensor *x = layered_input(2), *y = NULL;
    for (s.fault = NO_OUTPUT; s.fault <= FAILS_TO_RUN; s.fault++)
        assert_fails(linnet_session_run(session, &x, 1, &y, 1),
                     s.fault == FAILS_TO_RUN ? LINNET_IO_ERROR : LINNET_INVALID_ARGUMENT,
                     messages[s.fault]);
    s.fault = SOUND;
    assert_scales_by(session, 2, -4);
    linnet_tensor_release(x);
    linnet_session_release(session);
    (void)state;
}

static void a_faulty_definition_is_an_error(void **state) {
    scaler s = {2, FAILS_TO_CREATE};
    linnet_operator scale = operator_of(&s, 1);
    const linnet_operator *list = &scale;
    linnet_session *session;
    assert_fails(open_with(&list, 1, &session), LINNET_UNSUPPORTED, "only one fits");
    assert_int_equal(s.destroyed, 1);
    assert_fails(open_with(NULL, 0, &session), LINNET_UNSUPPORTED, "test.Scale");
    scale.since = 3;
    assert_fails(open_with(&list, 1, &session), LINNET_UNSUPPORTED, "Scale");
    scale = (linnet_operator){sizeof scale, "", "Relu", .run = run};
    assert_fails(open_with(&list, 1, &session), LINNET_INVALID_ARGUMENT, "already");
    scale.run = NULL;
    assert_fails(open_with(&list, 1, &session), LINNET_INVALID_ARGUMENT, "a function to run");
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_latest_version_that_fits_runs),
                                       cmocka_unit_test(only_run_is_needed),
                                       cmocka_unit_test(a_faulty_run_is_an_error),
                                       cmocka_unit_test(a_faulty_definition_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
