/* Comparisons, logic, and element-wise operators on types other than float32. */
#include "cpu/microkernels/elementwise/typed.h"

#include "cpu/elementwise/broadcast.h"
#include "cpu/registry.h"
#include "ops/common.h"

typedef struct {
    broadcast_state base;
    typed_loop *loop;
    bool is_swapped;
} typed_state;

static typed_constants constants_of(const op_call *c) {
    const unary_params *p = c->params;
    typed_constants k = {0};
    if (c->node->op->params_size != sizeof *p)
        return k;
    if (c->out[0]->type == LINNET_BOOL)
        return (typed_constants){
            {p->detect_negative ? -INFINITY : NAN, p->detect_positive ? INFINITY : NAN}};
    if (c->node->op->flags & OP_ELEMENTWISE)
        return (typed_constants){{p->alpha, p->beta}};
    if (c->in[0]->type == LINNET_FLOAT64) {
        clip_limits(c->node, c->in[1], c->in[2], k.reals);
        return k;
    }
    bool is_signed = type_in(c->in[0]->type, TYPES_SIGNED);
    int64_t highest = (int64_t)(UINT64_MAX >> (64 - linnet_type_bits(c->in[0]->type) + is_signed));
    k.integers[0] = c->in[1] ? int_at(c->in[1], 0) : is_signed ? ~highest : 0;
    k.integers[1] = c->in[2] ? int_at(c->in[2], 0) : highest;
    return k;
}

/* The last block overlaps the one before it. A row that is shorter than a block is copied. */
static void apply_loop(const op_call *c, void *y, const void *const *x, size_t count) {
    const typed_state *s = c->state;
    bool is_binary = s->base.operands == 2;
    const typed_constants constants = is_binary ? (typed_constants){0} : constants_of(c);
    const char *a = x[s->is_swapped], *b = is_binary ? x[!s->is_swapped] : (const void *)&constants;
    size_t size = s->base.sizes[0], whole = count / TYPED_BLOCK * TYPED_BLOCK;
    if (!whole) {
        uint64_t operands[2][TYPED_BLOCK] = {{0}}, results[TYPED_BLOCK];
        s->loop(results, memcpy(operands[0], a, count * size),
                is_binary ? memcpy(operands[1], b, count * size) : b, count);
        memcpy(y, results, count * s->base.result_size);
        return;
    }
    s->loop(y, a, b, whole);
    size_t last = count - TYPED_BLOCK;
    if (whole < count)
        s->loop((char *)y + last * s->base.result_size, a + last * size,
                is_binary ? b + last * size : b, TYPED_BLOCK);
}

static linnet_status *check_divisors(const op_call *c) {
    size_t count = tensor_count(c->in[1]);
    bool has_zero = c->in[1]->type == LINNET_UINT8 ? memchr(c->in[1]->data, 0, count) != NULL
                                                   : count_truths(c->in[1], count) < count;
    TRY(check_stop());
    return has_zero ? INVALID("an integer is divided by zero") : NULL;
}

static const char *function_name(const node *n) {
    const binary_params *p = n->params;
    if (node_is(n, "BitShift"))
        return p->direction ? "ShiftRight" : "ShiftLeft";
    return node_is(n, "Mod") && p->fmod ? "Fmod" : n->op->name;
}

static typed_loop *find_loop(const typed_config *config, const node *n) {
    static const linnet_type columns[TYPED_COLUMNS] = {
        LINNET_UINT8,  LINNET_INT8,    LINNET_INT32,   LINNET_INT64, LINNET_UINT32,
        LINNET_UINT64, LINNET_FLOAT64, LINNET_FLOAT32, LINNET_BOOL,  LINNET_FLOAT16};
    const char *name = function_name(n);
    for (size_t column = 0; column < TYPED_COLUMNS; column++)
        for (size_t i = 0; columns[column] == n->inputs[0]->t.type && i < config->count; i++)
            if (config->rows[i] && strcmp(config->rows[i]->name, name) == 0)
                return config->rows[i]->loops[column];
    return NULL;
}

static typed_loop *loop_of(const cpu_target *target, const node *n) {
    typed_loop *loop = find_loop(typed_config_for(target->isa), n);
    return loop ? loop : find_loop(double_config_for(target->isa), n);
}

static size_t operand_count(const node *n) {
    return node_is(n, "Clip") ? 1 : n->input_count;
}

static bool accepts_typed(const cpu_target *target, const node *n) {
    /* Max and Min take any number, and Pow's exponent has a type of its own. */
    bool is_binary = operand_count(n) == 2 && n->inputs[1]->t.type == n->inputs[0]->t.type;
    return !*n->domain &&
           (is_binary || (operand_count(n) == 1 && !strchr(n->op->signature, '+'))) &&
           loop_of(target, n);
}

static linnet_status *prepare_typed(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    typed_state s = {broadcast_state_of(n, operand_count(n), apply_loop), loop_of(&cc->target, n),
                     node_is(n, "Greater") || node_is(n, "GreaterOrEqual")};
    if ((node_is(n, "Div") || node_is(n, "Mod")) && type_in(n->inputs[0]->t.type, TYPES_INTEGER))
        s.base.check = check_divisors;
    *chosen = &broadcast_kernel;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate typed_candidate = {"typed", "inputs of a type that has a vector loop",
                                          accepts_typed, prepare_typed};
