/* Operators for the decoding loops that a model or an application writes out itself. */
#include "ops/common.h"
#include "ops/expect_shape.h"

typedef struct {
    int64_t ngram_size, min_ngram_size, max_ngram_size;
} ngram_params;

/* Whether `count` tokens from `at` on are the last ones before `end`. */
static bool same_tokens(const tensor *t, size_t at, const tensor *other, size_t end, size_t count) {
    return !count || memcmp((const char *)t->data + at * sizeof(int64_t),
                            (const char *)other->data + (end - count) * sizeof(int64_t),
                            count * sizeof(int64_t)) == 0;
}

/* ---- NGramRepeatBlock ---- */

static linnet_status *check_repeat_block(const node *n) {
    return ((const ngram_params *)n->params)->ngram_size > 0
               ? NULL
               : BAD_MODEL("ngram_size must be above 0");
}

static linnet_status *infer_repeat_block(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, 2));
    TRY(op_expect_rank(c->in[1], 2, 2));
    give_shape(c->out[0], *c->in[1]);
    return require_shape(c->in[1], "scores", SHAPE(c->in[0]->dims[0], c->in[1]->dims[1]));
}

static linnet_status *run_repeat_block(const op_call *c) {
    const tensor *ids = c->in[0], *y = c->out[0];
    size_t known = to_size((uint64_t)((const ngram_params *)c->params)->ngram_size) - 1,
           length = (size_t)ids->dims[1];
    copy_until_stop(y->data, c->in[1]->data, tensor_bytes(y));
    for (size_t at = 0; at < tensor_count(ids) && !stop_due_at(at, known + 1); at++) {
        size_t row = at / length, end = (row + 1) * length;
        if (known >= end - at || !same_tokens(ids, at, ids, end, known))
            continue;
        int64_t token = index_at(ids, at + known);
        if (token < 0 || token >= y->dims[1])
            return INVALID("input_ids holds %" PRId64 ", in a vocabulary of %" PRId64, token,
                           y->dims[1]);
        set_number(y, row * (size_t)y->dims[1] + (size_t)token, -INFINITY);
    }
    return NULL;
}

/* ---- BifurcationDetector ---- */

enum { SOURCE, CURRENT, LAST_MATCH, PREDICTED };

static linnet_status *check_bifurcation(const node *n) {
    const ngram_params *p = n->params;
    return p->min_ngram_size > 0 && p->max_ngram_size >= p->min_ngram_size
               ? NULL
               : BAD_MODEL("min_ngram_size must be from 1 to max_ngram_size");
}

static linnet_status *infer_bifurcation(op_call *c) {
    for (size_t i = SOURCE; i <= PREDICTED; i++)
        if (c->in[i])
            TRY(i == LAST_MATCH ? op_expect_scalar(c, i) : op_expect_rank(c->in[i], 1, 1));
    give_shape(c->out[1], *c->in[LAST_MATCH]);
    return c->dims ? op_unknown_dims(c, c->out[0], 1) : NULL;
}

/* The predicted tokens up to and with the first that departs from the source. */
static linnet_status *count_accepted(const op_call *c, size_t *count) {
    const tensor *source = c->in[SOURCE], *predicted = c->in[PREDICTED];
    int64_t start = index_at(c->in[LAST_MATCH], 0);
    if (start < 0 || start > source->dims[0])
        return INVALID("prev_suffix_match_idx is %" PRId64 ", for %" PRId64 " source tokens", start,
                       source->dims[0]);
    TRY(require_shape(predicted, "pred_tokens", SHAPE(source->dims[0] - start + 1)));
    for (*count = 1; *count < tensor_count(predicted); ++*count)
        if (index_at(predicted, *count - 1) != index_at(source, (size_t)start + *count - 1))
            break;
    return NULL;
}

/* The end of the first match in `source`, from `at` on, of the last `size` tokens; or -1. */
static int64_t find_suffix(const tensor *source, size_t at, const tensor *tokens, size_t size) {
    for (; at + size <= tensor_count(source) && !stop_due_at(at, size); at++)
        if (same_tokens(source, at, tokens, tensor_count(tokens), size))
            return (int64_t)(at + size);
    return -1;
}

/* Longer suffixes are tried while they match. One that matches twice tells nothing. */
static int64_t match_suffix(const ngram_params *p, const tensor *source, const tensor *tokens) {
    int64_t match = -1;
    for (int64_t size = p->min_ngram_size;
         size <= min_int(p->max_ngram_size, tokens->dims[0]) && !stop_due(); size++) {
        int64_t end = find_suffix(source, 0, tokens, (size_t)size);
        if (end < 0)
            break;
        match = find_suffix(source, (size_t)(end - size + 1), tokens, (size_t)size) < 0 ? end : -1;
        if (end == source->dims[0])
            break;
    }
    return match;
}

static linnet_status *run_bifurcation(const op_call *c) {
    const tensor *current = c->in[CURRENT];
    tensor *y = c->out[0];
    size_t accepted = 0;
    TRY(c->in[PREDICTED] ? count_accepted(c, &accepted) : NULL);
    give_shape(y, SHAPE(current->dims[0] + (dim)accepted));
    TRY(op_make_output(c, 0));
    TRY(op_make_output(c, 1));
    copy_until_stop(y->data, current->data, tensor_bytes(current));
    if (accepted)
        copy_until_stop((char *)y->data + tensor_bytes(current), c->in[PREDICTED]->data,
                        accepted * sizeof(int64_t));
    set_int(c->out[1], 0, match_suffix(c->params, c->in[SOURCE], y));
    return NULL;
}

/* ---- DynamicTimeWarping ---- */

/* The axes along which a path came to a cell. */
enum { CAME_DOWN = 1, CAME_ACROSS = 2 };

static linnet_status *infer_warping(op_call *c) {
    const tensor *x = c->in[0];
    TRY(op_expect_rank(x, 2, 3));
    if (c->dims)
        give_shape(c->out[0], SHAPE(2, dim_symbol(c->dims)));
    return x->rank == 3 ? require_shape(x, "the cost", SHAPE(1, x->dims[1], x->dims[2])) : NULL;
}

/* Any tie goes across, as in Whisper's own code. `totals` has room for a row. */
static void trace_moves(const tensor *x, size_t columns, float *totals, uint8_t *moves) {
    for (size_t at = 0; at < tensor_count(x) && !stop_due(); at += columns) {
        float diagonal = at ? INFINITY : 0, left = INFINITY;
        for (size_t j = 0; j < columns; j++) {
            float above = at ? totals[j] : INFINITY;
            bool slants = diagonal < above && diagonal < left,
                 falls = above < diagonal && above < left;
            moves[at + j] = slants ? CAME_DOWN | CAME_ACROSS : falls ? CAME_DOWN : CAME_ACROSS;
            left = totals[j] = (slants ? diagonal : falls ? above : left) + float_at(x, at + j);
            diagonal = above;
        }
    }
}

/* Gives the path's length, and writes it to a `y` that is that long unless that is null. */
static size_t follow_moves(const uint8_t *moves, size_t rows, size_t columns, const tensor *y) {
    size_t length = 0;
    for (size_t i = rows, j = columns; i && j; length++) {
        if (y) {
            set_int(y, (size_t)y->dims[1] - 1 - length, (int64_t)i - 1);
            set_int(y, 2 * (size_t)y->dims[1] - 1 - length, (int64_t)j - 1);
        }
        uint8_t move = moves[(i - 1) * columns + j - 1];
        i -= (move & CAME_DOWN) != 0;
        j -= (move & CAME_ACROSS) != 0;
    }
    return length;
}

static linnet_status *run_warping(const op_call *c) {
    const tensor *x = c->in[0];
    size_t rows = (size_t)x->dims[x->rank - 2], columns = (size_t)x->dims[x->rank - 1];
    float *totals = REGION_NEW(&c->run->temporary, float, rows ? columns : 0);
    uint8_t *moves = REGION_NEW(&c->run->temporary, uint8_t, tensor_count(x));
    NEED(totals && moves);
    trace_moves(x, columns, totals, moves);
    TRY(check_stop());
    give_shape(c->out[0], SHAPE(2, (dim)follow_moves(moves, rows, columns, NULL)));
    TRY(op_make_output(c, 0));
    follow_moves(moves, rows, columns, c->out[0]);
    return NULL;
}

const op *const decoding_ops[] = {
    OP(BifurcationDetector, 1, "TTT?T>TT", TYPE_BIT(LINNET_INT64), infer_bifurcation,
       run_bifurcation, OP_MAKES_OUTPUTS, MICROSOFT, .check = check_bifurcation,
       PARAMS(ngram_params, INT_OR(ngram_params, min_ngram_size, 1),
              INT_OR(ngram_params, max_ngram_size, 3))),
    OP(DynamicTimeWarping, 1, "F>I", 0, infer_warping, run_warping, OP_MAKES_OUTPUTS, MICROSOFT),
    OP(NGramRepeatBlock, 1, "TF>F", TYPE_BIT(LINNET_INT64), infer_repeat_block, run_repeat_block,
       MICROSOFT, .check = check_repeat_block,
       PARAMS(ngram_params, INT_REQUIRED(ngram_params, ngram_size))),
    NULL,
};
