/* Comparisons, logic, and arithmetic on types other than float32. */
#include "cpu/elementwise/broadcast.h"
#include "cpu/registry.h"

typedef struct {
    broadcast_state base;
    typed_loop *loop;
    bool swapped;
} typed_state;

static void apply_loop(const op_call *c, void *y, const void *const *x, size_t count) {
    const typed_state *s = c->state;
    s->loop(y, x[s->swapped], x[!s->swapped], count);
}

static bool match_loop(instruction_set isa, const node *n, typed_state *s) {
    static const struct {
        const char *op_type;
        typed_kind kind;
        bool swapped;
    } kinds[] = {{"Add", TYPED_ADD},
                 {"Sub", TYPED_SUBTRACT},
                 {"Mul", TYPED_MULTIPLY},
                 {"Div", TYPED_DIVIDE},
                 {"Max", TYPED_MAX},
                 {"Min", TYPED_MIN},
                 {"Equal", TYPED_EQUAL},
                 {"Less", TYPED_LESS},
                 {"Greater", TYPED_LESS, true},
                 {"LessOrEqual", TYPED_AT_MOST},
                 {"GreaterOrEqual", TYPED_AT_MOST, true},
                 {"And", TYPED_AND},
                 {"Or", TYPED_OR},
                 {"Xor", TYPED_XOR}};
    for (size_t i = 0; n->input_count == 2 && i < COUNT_OF(kinds); i++) {
        if (!node_is(n, kinds[i].op_type))
            continue;
        s->loop = typed_binary_config_for(isa)->find_loop(kinds[i].kind, n->inputs[0]->t.type);
        s->swapped = kinds[i].swapped;
    }
    return s->loop;
}

static bool accepts_typed_binary(const cpu_target *target, const node *n) {
    return match_loop(target->isa, n, &(typed_state){0});
}

static linnet_status *prepare_typed_binary(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    typed_state s = {{apply_loop}};
    match_loop(cc->target.isa, n, &s);
    *chosen = &broadcast_kernel;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate typed_binary_candidate = {accepts_typed_binary, prepare_typed_binary};
