/* The subset construction, given up once it grows large. */
#include "base/map.h"
#include "ops/text/regex_parts.h"

#include <stdlib.h>
#include <string.h>

enum { TABLED_STEPS = 512, MOST_CELLS = 1 << 15, MOST_CUTS = 1 << 14 };

typedef struct {
    uint64_t steps[TABLED_STEPS / 64]; /* bits of those just reached, and not yet followed */
    uint64_t before;                   /* a side */
} state_key;

typedef struct {
    state_key key;
    size_t row;
} state;

typedef struct {
    region temporary;
    const regex_program *program;
    regex_table *table;
    bool has_assertions, too_large;
    follower paths;
    map known; /* state_key -> state */
    state **states;
    size_t state_count;
    uint16_t *cells;
} tabulator;

static int ascending(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static linnet_status *cut_alphabet(region *memory, tabulator *t) {
    static const uint32_t sides[] = {0,       '\n', '\n' + 1, '0', '9' + 1, 'A',
                                     'Z' + 1, '_',  '_' + 1,  'a', 'z' + 1};
    size_t count = COUNT_OF(sides), kept = 1;
    for (size_t i = 0; i < t->program->count; i++)
        count += t->program->steps[i].set ? 2 * t->program->steps[i].set->count : 0;
    t->too_large = count > MOST_CUTS || t->program->count > TABLED_STEPS;
    if (t->too_large)
        return NULL;
    uint32_t *cuts = REGION_NEW(&t->temporary, uint32_t, count);
    NEED(cuts);
    memcpy(cuts, sides, sizeof sides);
    uint32_t *at = cuts + COUNT_OF(sides);
    for (const regex_step *s = t->program->steps; s < t->program->steps + t->program->count; s++) {
        t->has_assertions |= s->fact != 0;
        for (size_t i = 0; s->set && i < s->set->count; i++) {
            *at++ = s->set->spans[i].first;
            *at++ = s->set->spans[i].last + 1;
        }
    }
    qsort(cuts, count, sizeof *cuts, ascending);
    for (size_t i = 1; i < count; i++)
        if (cuts[i] != cuts[kept - 1])
            cuts[kept++] = cuts[i];
    for (uint8_t c = 0, column = 0; c < 128; c++) {
        if (column + 1u < kept && cuts[column + 1] == c)
            column++;
        t->table->ascii_columns[c] = column;
    }
    t->table->columns = kept + 1;
    NEED(t->table->cuts = region_copy(memory, cuts, kept, sizeof *cuts));
    return NULL;
}

static linnet_status *find_state(tabulator *t, state_key key, size_t *row) {
    static const state_key dead;
    if (!t->has_assertions || memcmp(key.steps, dead.steps, sizeof key.steps) == 0)
        key.before = SIDE_OTHER;
    state *s = map_get(&t->known, &key, sizeof key);
    *row = s ? s->row : t->state_count * t->table->columns;
    t->too_large |= *row + t->table->columns > MOST_CELLS;
    if (s || t->too_large)
        return NULL;
    NEED(s = region_copy(&t->temporary, &(state){key, *row}, 1, sizeof *s));
    NEED(region_grow(&t->temporary, &t->states, t->state_count, sizeof(state *)));
    t->states[t->state_count++] = s;
    NEED(map_put(&t->known, &s->key, sizeof key, s));
    return NULL;
}

static void mark_step(state_key *key, uint32_t step) {
    key->steps[step / 64] |= (uint64_t)1 << step % 64;
}

/* Fills the cells of a state's row whose characters are of one side. */
static linnet_status *fill_cells(tabulator *t, const state *from, side after) {
    follower *f = &t->paths;
    size_t last = t->table->columns - 1, row;
    follower_move(f, facts_between((side)from->key.before, after));
    for (uint32_t step = 0; step < t->program->count; step++)
        if (from->key.steps[step / 64] >> step % 64 & 1)
            follow(f, (regex_path){0, step});
    for (size_t column = 0; column <= last; column++) {
        if (after != (column == last ? SIDE_NOTHING : side_of(t->table->cuts[column])))
            continue;
        state_key to = {.before = after};
        for (size_t i = 0; column < last && i < f->waiting_count; i++) {
            const regex_step *s = &t->program->steps[f->waiting[i].step];
            if (set_has(s->set, t->table->cuts[column]))
                mark_step(&to, s->next);
        }
        TRY(find_state(t, to, &row));
        t->cells[from->row + column] = (uint16_t)(2 * row + (f->matched != NO_MATCH));
    }
    return NULL;
}

static linnet_status *tabulate(region *memory, tabulator *t) {
    TRY(cut_alphabet(memory, t));
    if (t->too_large)
        return NULL;
    void *scratch = region_alloc(&t->temporary, follower_scratch(t->program), 1);
    NEED(scratch && (t->cells = REGION_NEW(&t->temporary, uint16_t, MOST_CELLS)));
    t->paths = follower_create(t->program, scratch);
    size_t row;
    TRY(find_state(t, (state_key){0}, &row));
    for (side before = 0; before < SIDE_KINDS; before++) {
        state_key start = {.before = before};
        mark_step(&start, t->program->start);
        TRY(find_state(t, start, &row));
        t->table->starts[before] = (uint16_t)row;
    }
    for (size_t i = 1; i < t->state_count && !t->too_large; i++)
        for (side after = 0; after < SIDE_KINDS; after++)
            TRY(fill_cells(t, t->states[i], after));
    if (!t->too_large)
        NEED(t->table->cells = region_copy(memory, t->cells, t->state_count * t->table->columns,
                                           sizeof(uint16_t)));
    return NULL;
}

linnet_status *regex_tabulate(region *memory, const regex_program *forward, regex_table *table) {
    tabulator t = {.program = forward, table};
    linnet_status *status = tabulate(memory, &t);
    map_free(&t.known);
    region_free(&t.temporary);
    return status;
}
