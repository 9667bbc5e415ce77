/* New nodes, symbolic sizes, and the placing of tensors in one block. */
#include "support.h"

#include "exec/offsets.h"
#include "graph/graph.h"

enum { SYMBOLS = 3, EXPRESSIONS = 24 };

static void empty_lists_of_a_node_are_not_null(void **state) {
    graph *g = graph_create();
    const node *n = graph_new_node(g, 0, 0);
    assert_non_null(n->inputs);
    assert_non_null(n->outputs);
    assert_non_null(n->attributes);
    graph_destroy(g);
    (void)state;
}

static int64_t size_of_symbol(void *context, dim symbol) {
    int64_t *sizes = context;
    /* Any other symbol stands for an expression that was too complex to keep. */
    sizes[SYMBOLS] |= dim_index(symbol) >= SYMBOLS;
    return sizes[dim_index(symbol) % SYMBOLS];
}

static void expressions_keep_their_value(void **state) {
    static dim (*const operations[])(dim_pool *, dim, dim) = {dim_add, dim_sub, dim_mul,   dim_min,
                                                              dim_max, dim_div, dim_div_up};
    size_t compared = 0;
    for (int round = 0; round < 2000; round++) {
        dim_pool pool = {0};
        dim symbolic[EXPRESSIONS];
        int64_t numbers[EXPRESSIONS], sizes[SYMBOLS + 1] = {0};
        size_t count = 0;
        for (; count < 2 * SYMBOLS; count++) {
            numbers[count] = (int64_t)random_below(9) - (count < SYMBOLS ? 0 : 3);
            symbolic[count] = count < SYMBOLS ? dim_symbol(&pool) : numbers[count];
            if (count < SYMBOLS)
                sizes[count] = numbers[count];
        }
        while (count < EXPRESSIONS && !sizes[SYMBOLS]) {
            size_t a = random_below(count), b = random_below(count),
                   which = random_below(COUNT_OF(operations));
            if (which >= 5 && numbers[b] <= 0)
                continue;
            numbers[count] = operations[which](NULL, numbers[a], numbers[b]);
            symbolic[count] = operations[which](&pool, symbolic[a], symbolic[b]);
            int64_t evaluated = dim_evaluate(&pool, symbolic[count], size_of_symbol, sizes);
            assert_true(sizes[SYMBOLS] || evaluated == numbers[count]);
            assert_true(!dim_is_size(&pool, symbolic[count]) || numbers[count] >= 0);
            compared += !sizes[SYMBOLS];
            count++;
        }
        dim_pool_free(&pool);
    }
    assert_true(compared > 30000);
    (void)state;
}

static void exporters_arithmetic_simplifies(void **state) {
    dim_pool pool = {0}, *p = &pool;
    dim batch = dim_symbol(p), length = dim_symbol(p), rows = dim_mul(p, batch, length);
    assert_true(rows == dim_mul(p, length, batch));
    assert_true(dim_div(p, dim_mul(p, rows, 768), dim_mul(p, dim_mul(p, 64, batch), length)) == 12);
    assert_true(dim_add(p, dim_div(p, dim_sub(p, dim_add(p, length, 2), 3), 1), 1) == length);
    assert_true(dim_broadcast(p, dim_min(p, length, 512), length) == length);
    assert_true(dim_broadcast(p, batch, length) != batch && dim_min(p, length, 512) != length);
    assert_true(dim_mul(NULL, INT64_MAX, 2) == INT64_MAX &&
                dim_div(NULL, INT64_MIN, -1) == INT64_MAX);
    dim_pool_free(p);
    (void)state;
}

static void live_tensors_never_overlap(void **state) {
    enum { SLOTS = 40 };
    range holes[SLOTS + 1], live[SLOTS] = {{0}};
    offsets layout = {holes};
    for (int round = 0; round < 20000; round++) {
        range *slot = &live[random_below(SLOTS)];
        if (slot->end)
            offsets_give_back(&layout, slot->begin, slot->end - slot->begin);
        *slot = (range){0};
        if (random_below(3) == 0)
            continue;
        size_t size = CACHE_LINE * (1 + random_below(30)), offset = offsets_take(&layout, size);
        for (size_t i = 0; i < SLOTS; i++)
            assert_true(offset >= live[i].end || offset + size <= live[i].begin);
        assert_true(offset % CACHE_LINE == 0 && offset + size <= layout.peak);
        *slot = (range){offset, offset + size};
    }
    assert_true(layout.peak <= (size_t)SLOTS * 30 * CACHE_LINE);
    for (size_t i = 0; i < SLOTS; i++)
        if (live[i].end)
            offsets_give_back(&layout, live[i].begin, live[i].end - live[i].begin);
    assert_int_equal(layout.end + layout.hole_count, 0);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(empty_lists_of_a_node_are_not_null),
                                       cmocka_unit_test(expressions_keep_their_value),
                                       cmocka_unit_test(exporters_arithmetic_simplifies),
                                       cmocka_unit_test(live_tensors_never_overlap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
