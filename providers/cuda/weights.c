#include "weights.h"

#include "ops/common.h"

#include <math.h>

recipe *recipe_for(const recipe_book *book, const value *v) {
    return map_get(&book->by_value, &v, sizeof(value *));
}

static recipe plain_recipe(const value *v) {
    return (recipe){.parts = {{v->t, v->memory}},
                    .part_count = 1,
                    .rows = 1,
                    .columns = 1,
                    .channels = 1,
                    .aligned = 1};
}

static linnet_status *add_recipe(graph *g, recipe_book *book, recipe like, value *result,
                                 recipe **out) {
    recipe *r = *out = region_copy(&g->memory, &like, 1, sizeof like);
    NEED(r);
    r->earlier = book->latest;
    r->result = result;
    r->transpose_of = NULL;
    book->latest = r;
    for (size_t i = 0; i < r->part_count; i++)
        buffer_retain(r->parts[i].memory);
    NEED(map_put(&book->by_value, &r->result, sizeof(value *), r));
    return NULL;
}

linnet_status *defer_constant(graph *g, recipe_book *book, value *v) {
    recipe *r;
    if (!v->t.known)
        return NULL;
    TRY(add_recipe(g, book, plain_recipe(v), v, &r));
    value_drop_elements(v);
    return NULL;
}

linnet_status *derive_constant(graph *g, recipe_book *book, const value *from, const tensor *like,
                               recipe **out) {
    value *result = graph_add_value(g, from->name);
    NEED(result);
    result->t = (tensor){like->type};
    tensor_copy_shape(&result->t, like);
    return add_recipe(g, book, from->t.known ? plain_recipe(from) : *recipe_for(book, from), result,
                      out);
}

void stack_recipe(recipe *r, const recipe *other) {
    r->parts[r->part_count++] = other->parts[0];
    buffer_retain(other->parts[0].memory);
    r->scale_run = max_size(r->scale_run, other->scale_run);
    r->scale_count = max_size(r->scale_count, other->scale_count);
}

static double largest_finite(const tensor *t) {
    double some[CHUNK], largest = 0;
    for (size_t first = 0, total = tensor_count(t); first < total; first += CHUNK) {
        size_t count = min_size(CHUNK, total - first);
        load_reals(some, t->type, t->data, first, 1, count);
        for (size_t i = 0; i < count; i++)
            largest = fabs(some[i]) > largest && isfinite(some[i]) ? fabs(some[i]) : largest;
    }
    return largest;
}

bool constant_fits_half(const recipe_book *book, const value *v) {
    const recipe r = v->t.known ? plain_recipe(v) : *recipe_for(book, v);
    for (const struct weight_source *part = r.parts; part < r.parts + r.part_count; part++) {
        const tensor scales = {LINNET_FLOAT32, 1, true, (void *)part->scale, {(dim)r.scale_count}};
        if (part->t.type == LINNET_FLOAT16 && !part->scale)
            continue;
        if (largest_finite(&part->t) * (part->scale ? largest_finite(&scales) : 1) >
            type_largest(LINNET_FLOAT16))
            return false;
    }
    return true;
}

void recipe_book_free(recipe_book *book) {
    for (const recipe *r = book->latest; r; r = r->earlier)
        for (size_t i = 0; i < r->part_count; i++)
            buffer_release(r->parts[i].memory);
    map_free(&book->by_value);
    *book = (recipe_book){0};
}
