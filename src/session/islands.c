/* Weighs the work of each island, a connected group of one part's nodes, against its copies. Both
 * are in floating-point operations of the CPU, and only their order of magnitude matters. A
 * compiler's groups are its own choice, and are not weighed. */
#include "session/partition.h"

#include <math.h>

/* A core does about 50 GFLOP/s, a bus moves about 10 GB/s, and a call or a copy starts in a few
 * microseconds. Any pass over a tensor costs about as much as a few operations on each element. */
static const double BYTE_COST = 5, CROSSING_COST = 1e5, ELEMENT_COST = 8;
enum { GUESSED_SIZE = 32, GUESSED_ELEMENTS = 4096 };

typedef struct {
    size_t parent;
    double work, copies;
} island;

static int64_t guess_size(void *context, dim symbol) {
    (void)context;
    (void)symbol;
    return GUESSED_SIZE;
}

static double size_of(const graph *g, dim d) {
    return fmax((double)dim_evaluate(&g->dims, d, guess_size, NULL), 1);
}

static double elements_of(const graph *g, const value *v) {
    double count = v->t.rank == UNKNOWN_RANK ? GUESSED_ELEMENTS : 1;
    for (int axis = 0; axis < v->t.rank; axis++)
        count *= size_of(g, v->t.dims[axis]);
    return count;
}

/* The multiply-adds behind each element of the result. */
static double depth_of(const graph *g, const node *n) {
    if (!n->inputs[0])
        return 0;
    const tensor *x = &n->inputs[0]->t, *y = &n->outputs[0]->t;
    if (x->rank < 1 || y->rank < 1)
        return 0;
    if (node_is(n, "MatMul"))
        return size_of(g, x->dims[x->rank - 1]);
    if (node_is(n, "Gemm"))
        return elements_of(g, n->inputs[1]) / size_of(g, y->dims[y->rank - 1]);
    if (node_is(n, "Conv") || node_is(n, "ConvTranspose"))
        return elements_of(g, n->inputs[1]) / size_of(g, y->dims[1]);
    return node_is(n, "Attention") ? 2 * size_of(g, n->inputs[1]->t.dims[x->rank - 2]) : 0;
}

static size_t root_of(island *islands, size_t index) {
    while (islands[index].parent != index)
        index = islands[index].parent = islands[islands[index].parent].parent;
    return index;
}

static bool is_in_part(const partition *p, const node *other, const node *n) {
    return other && other != p->all.whole->results &&
           p->part_of[other->mark] == p->part_of[n->mark];
}

static double copy_cost(const partition *p, const node *n, const value *v) {
    bool moves = p->chosen->preferred.at[p->device_of[n->mark]]->info.has_device_memory;
    return CROSSING_COST +
           (moves ? BYTE_COST * elements_of(p->all.whole, v) * (double)linnet_type_size(v->t.type)
                  : 0);
}

/* `counted` holds, for each value, one more than the last island that paid to bring it in. */
static void weigh_node(const partition *p, const node *n, island *islands, size_t *counted) {
    size_t root = root_of(islands, n->mark);
    islands[root].work +=
        elements_of(p->all.whole, n->outputs[0]) * (ELEMENT_COST + 2 * depth_of(p->all.whole, n));
    for (size_t i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (!v || v->t.known || is_in_part(p, v->producer, n) || counted[v->id] == root + 1)
            continue;
        counted[v->id] = root + 1;
        islands[root].copies += copy_cost(p, n, v);
    }
    for (size_t i = 0; i < n->output_count; i++) {
        const use *u = n->outputs[i] ? n->outputs[i]->uses : NULL;
        while (u && is_in_part(p, u->reader, n))
            u = u->next;
        if (u)
            islands[root].copies += copy_cost(p, n, n->outputs[i]);
    }
}

linnet_status *decline_small_islands(partition *p, bool *changed) {
    size_t count = p->all.node_count,
           *counted = REGION_NEW(&p->memory, size_t, p->all.whole->value_count);
    island *islands = REGION_NEW(&p->memory, island, count);
    NEED(islands && counted);
    for (size_t index = 0; index < count; index++) {
        const node *n = p->all.nodes[index];
        islands[index].parent = index;
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && is_in_part(p, n->inputs[i]->producer, n))
                islands[root_of(islands, n->inputs[i]->producer->mark)].parent = index;
    }
    for (size_t index = 0; index < count; index++)
        if (p->device_of[index] != p->cpu && !p->compilers[p->device_of[index]])
            weigh_node(p, p->all.nodes[index], islands, counted);
    for (size_t index = 0; index < count; index++) {
        const island *own = &islands[root_of(islands, index)];
        if (own->work >= own->copies)
            continue;
        *changed = true;
        for (size_t number = p->device_of[index]; number < p->cpu; number++)
            if (!p->declined[number][index])
                p->declined[number][index] = "its island is too small to pay for its copies";
    }
    return NULL;
}
