/* TensorFlow's exports carry a loop's weights from round to round, unchanged. Such a value becomes
 * an outer one, which is not copied, and is packed once if it is constant. A number that nothing
 * reads takes its slot. */
#include "passes/infer.h"
#include "passes/rewrite.h"

enum { FIRST_CARRIED = 2, MOST_IDENTITIES = 4 };

static bool is_invariant(const graph *body, size_t slot) {
    const value *given = body->results->inputs[slot - 1], *fed = body->inputs[slot];
    bool only_passed_on = given == fed && value_has_one_use(fed);
    for (int i = 0;
         i < MOST_IDENTITIES && made_by(given, "Identity") && given->producer->input_count == 1;
         i++)
        given = given->producer->inputs[0];
    return given == fed && !only_passed_on;
}

static void move_readers(value *from, value *to) {
    while (from->uses)
        node_set_input(from->uses->reader, (size_t)(from->uses - from->uses->reader->input_uses),
                       to);
}

/* The loop's inputs have room for it. */
static linnet_status *capture(graph *g, node *loop, graph *body, size_t slot) {
    value *fed = body->inputs[slot], *outer = loop->inputs[slot], *filler,
          *captured = graph_add_value(body, fed->name);
    NEED(captured && graph_add_input(body, captured));
    TRY(add_scalar(g, 0, &filler));
    captured->t = fed->t;
    body->captured_count++;
    move_readers(fed, captured);
    node_set_input(body->results, slot - 1, fed);
    node_set_input(loop, body->input_count - 1, outer);
    node_set_input(loop, slot, filler);
    if (loop->outputs[slot - FIRST_CARRIED])
        move_readers(loop->outputs[slot - FIRST_CARRIED], outer);
    return NULL;
}

linnet_status *capture_loop_invariants(graph *g, node *n) {
    attribute *a = n->attributes;
    if (!node_is(n, "Loop") || n->attribute_count != 1 || !a->body)
        return NULL;
    const graph *source = a->body;
    size_t own = node_own_inputs(n), count = 0;
    for (size_t slot = FIRST_CARRIED; slot < own; slot++)
        count += is_invariant(source, slot);
    if (!count)
        return NULL;
    graph *body = NULL;
    linnet_status *status = graph_clone(source, &body);
    if (!status && !graph_set_body(g, a, body))
        status = status_no_memory();
    graph_destroy(body);
    TRY(status);
    NEED(node_widen(g, n, n->input_count + count, 0));
    n->captured_count += count;
    a->first_captured = own;
    for (size_t slot = FIRST_CARRIED; slot < own; slot++)
        if (is_invariant(source, slot))
            TRY(capture(g, n, a->body, slot));
    return NULL;
}
