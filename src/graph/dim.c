#include "graph/dim.h"

#include <string.h>

/* An expression past these bounds becomes a new symbol, which is less precise but still correct. */
enum { MAX_FACTORS = 6, MAX_COST = 256 };

/* Above every real size, so clamping to it changes nothing. */
#define BEYOND_ANY_SIZE ((int64_t)1 << 48)

typedef enum { SYMBOL, TERM, SUM, QUOTIENT, MINIMUM, MAXIMUM, BROADCAST, OR_ELSE } form_kind;

/* A TERM is scale * (product of the sorted operands) + offset. The other kinds are its factors. */
typedef struct {
    int64_t kind, count, scale, offset;
    dim operands[MAX_FACTORS];
} form;

struct dim_entry {
    form form;
    dim self;
    size_t cost;    /* entries that an evaluation visits */
    bool is_size;   /* not negative */
    bool is_extent; /* the size of some tensor's axis, so not huge either */
};

/* The result of an operation that ran out of memory. */
#define DIM_OUT_OF_MEMORY (DIM_BAND_END - 1)

static const dim_entry *entry_of(const dim_pool *pool, dim d) {
    static const dim_entry lost = {.self = DIM_OUT_OF_MEMORY, .cost = MAX_COST};
    return pool && d != DIM_OUT_OF_MEMORY ? pool->entries[dim_index(d)] : &lost;
}

static int64_t add_numbers(int64_t a, int64_t b) {
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? INT64_MIN : INT64_MAX;
    return dim_from_number(sum);
}

static int64_t mul_numbers(int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return dim_from_number(product);
}

static int64_t div_numbers(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return mul_numbers(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

bool dim_is_size(const dim_pool *pool, dim d) {
    return dim_is_symbolic(d) ? entry_of(pool, d)->is_size : d >= 0;
}

void dim_mark_size(dim_pool *pool, dim d) {
    if (!dim_is_symbolic(d) || d == DIM_OUT_OF_MEMORY)
        return;
    dim_entry *e = pool->entries[dim_index(d)];
    e->is_size = e->is_extent = true;
}

static dim add_entry(dim_pool *pool, const form *f, size_t cost, bool is_size) {
    dim_entry *e =
        region_copy(&pool->memory,
                    &(dim_entry){*f, DIM_BAND_START + (int64_t)pool->count, cost, is_size, false},
                    1, sizeof *e);
    if (!e || !region_grow(&pool->memory, &pool->entries, pool->count, sizeof(dim_entry *)) ||
        (f->kind != SYMBOL && !map_put(&pool->by_form, &e->form, sizeof *f, e))) {
        pool->out_of_memory = true;
        return DIM_OUT_OF_MEMORY;
    }
    pool->entries[pool->count++] = e;
    return e->self;
}

dim dim_symbol(dim_pool *pool) {
    return pool ? add_entry(pool, &(form){.kind = SYMBOL}, 1, true) : DIM_OUT_OF_MEMORY;
}

/* Unlike a size, the result of arithmetic may be negative. */
static dim unknown_result(dim_pool *pool, bool is_size) {
    return pool ? add_entry(pool, &(form){.kind = SYMBOL}, 1, is_size) : DIM_OUT_OF_MEMORY;
}

static dim intern(dim_pool *pool, const form *f) {
    const dim_entry *found = pool ? map_get(&pool->by_form, f, sizeof *f) : NULL;
    if (found)
        return found->self;
    size_t cost = 1;
    int64_t sizes = 0;
    for (int64_t i = 0; i < f->count; i++) {
        cost += dim_is_symbolic(f->operands[i]) ? entry_of(pool, f->operands[i])->cost : 0;
        sizes += dim_is_size(pool, f->operands[i]);
    }
    bool is_size =
        f->kind == MAXIMUM ? sizes > 0 : sizes == f->count && f->scale >= 0 && f->offset >= 0;
    return !pool || cost > MAX_COST ? unknown_result(pool, is_size)
                                    : add_entry(pool, f, cost, is_size);
}

static dim pair(dim_pool *pool, form_kind kind, dim a, dim b) {
    bool swap = kind != QUOTIENT && kind != OR_ELSE && b < a;
    return intern(pool,
                  &(form){.kind = kind, .count = 2, .operands = {swap ? b : a, swap ? a : b}});
}

static form as_term(const dim_pool *pool, dim d) {
    if (!dim_is_symbolic(d))
        return (form){.kind = TERM, .offset = d};
    const form *f = &entry_of(pool, d)->form;
    return f->kind == TERM ? *f : (form){.kind = TERM, .count = 1, .scale = 1, .operands = {d}};
}

static dim from_term(dim_pool *pool, form t) {
    if (t.count == 0 || t.scale == 0)
        return add_numbers(t.scale, t.offset);
    return t.count == 1 && t.scale == 1 && t.offset == 0 ? t.operands[0] : intern(pool, &t);
}

static bool same_factors(const form *a, const form *b) {
    return memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

dim dim_add(dim_pool *pool, dim a, dim b) {
    if (!dim_is_symbolic(a) && !dim_is_symbolic(b))
        return add_numbers(a, b);
    form x = as_term(pool, dim_is_symbolic(a) ? a : b),
         y = as_term(pool, dim_is_symbolic(a) ? b : a);
    int64_t offset = add_numbers(x.offset, y.offset);
    x.offset = y.offset = 0;
    if (y.count == 0 || same_factors(&x, &y))
        x.scale = add_numbers(x.scale, y.scale);
    else
        x = as_term(pool, pair(pool, SUM, from_term(pool, x), from_term(pool, y)));
    x.offset = offset;
    return from_term(pool, x);
}

dim dim_sub(dim_pool *pool, dim a, dim b) {
    return dim_add(pool, a, dim_mul(pool, b, -1));
}

/* A term with no offset. One that has an offset becomes a single factor. */
static form as_product(const dim_pool *pool, dim d) {
    if (!dim_is_symbolic(d))
        return (form){.kind = TERM, .scale = d};
    form t = as_term(pool, d);
    return t.offset ? (form){.kind = TERM, .count = 1, .scale = 1, .operands = {d}} : t;
}

dim dim_mul(dim_pool *pool, dim a, dim b) {
    if (!dim_is_symbolic(a) && !dim_is_symbolic(b))
        return mul_numbers(a, b);
    if (!dim_is_symbolic(a) || !dim_is_symbolic(b)) {
        form t = as_term(pool, dim_is_symbolic(a) ? a : b);
        int64_t factor = dim_is_symbolic(a) ? b : a;
        t.scale = mul_numbers(t.scale, factor);
        t.offset = mul_numbers(t.offset, factor);
        return from_term(pool, t);
    }
    form x = as_product(pool, a), y = as_product(pool, b);
    if (x.count + y.count > MAX_FACTORS)
        return unknown_result(pool, dim_is_size(pool, a) && dim_is_size(pool, b));
    for (int64_t i = 0; i < y.count; i++) {
        int64_t at = x.count++;
        for (; at > 0 && x.operands[at - 1] > y.operands[i]; at--)
            x.operands[at] = x.operands[at - 1];
        x.operands[at] = y.operands[i];
    }
    x.scale = mul_numbers(x.scale, y.scale);
    return from_term(pool, x);
}

/* Divides `x` by `y`, if the division is exact. */
static bool cancel(form *x, const form *y) {
    if (y->scale <= 0 || x->scale % y->scale)
        return false;
    form rest = {.kind = TERM, .scale = x->scale / y->scale};
    int64_t matched = 0;
    for (int64_t i = 0; i < x->count; i++) {
        if (matched < y->count && x->operands[i] == y->operands[matched])
            matched++;
        else
            rest.operands[rest.count++] = x->operands[i];
    }
    *x = rest;
    return matched == y->count;
}

dim dim_div(dim_pool *pool, dim a, dim b) {
    if (!dim_is_symbolic(a) && !dim_is_symbolic(b))
        return div_numbers(a, b);
    form t = as_term(pool, a);
    if (b > 0 && t.scale % b == 0) {
        t.scale /= b;
        t.offset = div_numbers(t.offset, b);
        return from_term(pool, t);
    }
    form x = as_product(pool, a), y = as_product(pool, b);
    return cancel(&x, &y) ? from_term(pool, x) : pair(pool, QUOTIENT, a, b);
}

dim dim_div_up(dim_pool *pool, dim a, dim b) {
    return dim_add(pool, dim_div(pool, dim_sub(pool, a, 1), b), 1);
}

static bool is_at_most(const dim_pool *pool, dim a, dim b) {
    if (!dim_is_symbolic(a))
        return dim_is_symbolic(b) ? a <= 0 && dim_is_size(pool, b) : a <= b;
    if (!dim_is_symbolic(b))
        return b >= BEYOND_ANY_SIZE && entry_of(pool, a)->is_extent;
    form x = as_term(pool, a), y = as_term(pool, b);
    return same_factors(&x, &y) && x.scale == y.scale && x.offset <= y.offset;
}

dim dim_min(dim_pool *pool, dim a, dim b) {
    if (is_at_most(pool, a, b))
        return a;
    return is_at_most(pool, b, a) ? b : pair(pool, MINIMUM, a, b);
}

dim dim_max(dim_pool *pool, dim a, dim b) {
    if (is_at_most(pool, a, b))
        return b;
    return is_at_most(pool, b, a) ? a : pair(pool, MAXIMUM, a, b);
}

/* Whether broadcasting `a` with `b` must give `a`, as it does when `b` is min(a, limit). */
static bool broadcast_keeps(const dim_pool *pool, dim a, dim b) {
    if (a == b || b == 1)
        return true;
    if (!dim_is_symbolic(a))
        return a != 1;
    if (!dim_is_symbolic(b))
        return false;
    const form *x = &entry_of(pool, a)->form, *y = &entry_of(pool, b)->form;
    if (x->kind == BROADCAST && (x->operands[0] == b || x->operands[1] == b))
        return true;
    if (y->kind == OR_ELSE && y->operands[0] == a)
        return true;
    return y->kind == MINIMUM && y->operands[0] == a && y->operands[1] > 0;
}

dim dim_broadcast(dim_pool *pool, dim a, dim b) {
    if (broadcast_keeps(pool, a, b))
        return a;
    return broadcast_keeps(pool, b, a) ? b : pair(pool, BROADCAST, a, b);
}

static bool operands_are_sizes(const dim_pool *pool, const form *f) {
    for (int64_t i = 0; i < f->count; i++)
        if (!dim_is_size(pool, f->operands[i]))
            return false;
    return true;
}

/* Whether `d` must be 0 when `zero` is. */
static bool is_zero_when(const dim_pool *pool, dim d, dim zero) {
    if (d == zero || !dim_is_symbolic(d))
        return d == zero || d == 0;
    const form *f = &entry_of(pool, d)->form;
    if (f->kind == QUOTIENT)
        return is_zero_when(pool, f->operands[0], zero);
    int64_t zeros = 0;
    for (int64_t i = 0; i < f->count; i++)
        zeros += is_zero_when(pool, f->operands[i], zero);
    bool one_is_enough = f->kind == TERM || f->kind == BROADCAST ||
                         (f->kind == MINIMUM && operands_are_sizes(pool, f));
    return zeros && !f->offset && (one_is_enough || zeros == f->count);
}

bool dim_zero_implies(const dim_pool *pool, dim a, dim b) {
    if (!dim_is_symbolic(a))
        return a != 0 || b == 0;
    if (is_zero_when(pool, b, a))
        return true;
    const form *f = &entry_of(pool, a)->form;
    if (f->kind == QUOTIENT || f->offset)
        return f->offset > 0 && f->scale > 0 && operands_are_sizes(pool, f);
    int64_t implying = 0;
    for (int64_t i = 0; i < f->count; i++)
        implying += dim_zero_implies(pool, f->operands[i], b);
    bool all_are_zero = f->kind == OR_ELSE ||
                        ((f->kind == SUM || f->kind == MAXIMUM) && operands_are_sizes(pool, f));
    return implying && (all_are_zero || implying == f->count);
}

dim dim_or_else(dim_pool *pool, dim a, dim b) {
    if (dim_zero_implies(pool, a, b))
        return a;
    return a == 0 ? b : pair(pool, OR_ELSE, a, b);
}

dim dim_first_choice(const dim_pool *pool, dim d) {
    const form *f = dim_is_symbolic(d) ? &entry_of(pool, d)->form : NULL;
    return f && f->kind == OR_ELSE ? f->operands[0] : d;
}

dim dim_product(dim_pool *pool, const dim *dims, int begin, int end) {
    dim product = 1;
    for (int axis = begin; axis < end; axis++)
        product = dim_mul(pool, product, dims[axis]);
    return product;
}

int64_t dim_evaluate(const dim_pool *pool, dim d, int64_t (*lookup)(void *context, dim symbol),
                     void *context) {
    if (!dim_is_symbolic(d))
        return d;
    const form *f = &entry_of(pool, d)->form;
    int64_t x[MAX_FACTORS] = {0};
    for (int64_t i = 0; i < f->count; i++)
        x[i] = dim_evaluate(pool, f->operands[i], lookup, context);
    switch (f->kind) {
    case SYMBOL:
        return lookup(context, d);
    case SUM:
        return add_numbers(x[0], x[1]);
    case QUOTIENT:
        return div_numbers(x[0], x[1]);
    case MINIMUM:
        return min_int(x[0], x[1]);
    case MAXIMUM:
        return max_int(x[0], x[1]);
    case BROADCAST:
        return x[0] == 1 ? x[1] : x[0];
    case OR_ELSE:
        return x[0] ? x[0] : x[1];
    default:
        return add_numbers(mul_numbers(f->scale, dim_product(NULL, x, 0, (int)f->count)),
                           f->offset);
    }
}

void dim_pool_free(dim_pool *pool) {
    map_free(&pool->by_form);
    region_free(&pool->memory);
    *pool = (dim_pool){0};
}
