/* Thompson's construction, and following its paths. */
#include "ops/text/regex_parts.h"

#include <string.h>

side side_of(uint32_t c) {
    bool is_word = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_';
    return is_word ? SIDE_WORD : c == '\n' ? SIDE_NEWLINE : SIDE_OTHER;
}

unsigned facts_between(side before, side after) {
    static const unsigned starts[SIDE_KINDS] = {0, 0, LINE_START, LINE_START | TEXT_START},
                          ends[SIDE_KINDS] = {0, 0, LINE_END, LINE_END | TEXT_END};
    return starts[before] | ends[after] |
           ((before == SIDE_WORD) != (after == SIDE_WORD) ? WORD_EDGE : NO_EDGE);
}

typedef struct {
    region *memory;
    regex_program *program;
    bool backward;
    size_t terms; /* counted apart from steps, since an empty one makes none */
} emitter;

static linnet_status *add_step(emitter *e, regex_step step, uint32_t *entry) {
    regex_program *p = e->program;
    NEED(region_grow(e->memory, &p->steps, p->count, sizeof step));
    p->steps[ *entry = p->count++] = step;
    return NULL;
}

/* `*at` is where to go after the term, and becomes where it starts. */
static linnet_status *emit(emitter *e, const term *t, uint32_t *at);

static linnet_status *emit_choice(emitter *e, const term *t, uint32_t *at) {
    uint32_t after = *at;
    TRY(emit(e, t->parts[0], at));
    for (size_t i = 1; i < t->part_count; i++) {
        uint32_t entry = after;
        TRY(emit(e, t->parts[i], &entry));
        TRY(add_step(e, (regex_step){.next = entry, .other = *at}, at));
    }
    return NULL;
}

static linnet_status *emit_repeat(emitter *e, const term *t, uint32_t *at) {
    uint32_t after = *at, loop = 0;
    int required = t->least;
    if (t->most == UNBOUNDED) {
        TRY(add_step(e, (regex_step){.other = after}, &loop));
        *at = loop;
        TRY(emit(e, t->parts[0], at));
        e->program->steps[loop].next = *at;
        if (!required--)
            *at = loop;
    }
    for (int i = t->least; i < t->most; i++) {
        TRY(emit(e, t->parts[0], at));
        TRY(add_step(e, (regex_step){.next = *at, .other = after}, at));
    }
    for (int i = 0; i < required; i++)
        TRY(emit(e, t->parts[0], at));
    return NULL;
}

static linnet_status *emit(emitter *e, const term *t, uint32_t *at) {
    if (++e->terms > MOST_STEPS)
        return UNSUPPORTED("with its counts written out, the pattern has more than %d parts",
                           MOST_STEPS);
    switch (t->kind) {
    case TERM_SET:
        return add_step(e, (regex_step){&t->set, .next = *at}, at);
    case TERM_ASSERT:
        return add_step(e, (regex_step){.fact = t->fact, .next = *at}, at);
    case TERM_CHOICE:
        return emit_choice(e, t, at);
    case TERM_REPEAT:
        return emit_repeat(e, t, at);
    default:
        for (size_t i = 0; i < t->part_count; i++)
            TRY(emit(e, t->parts[e->backward ? i : t->part_count - 1 - i], at));
        return NULL;
    }
}

static linnet_status *make_program(region *memory, const term *root, bool backward,
                                   regex_program *program) {
    emitter e = {memory, program, backward};
    TRY(add_step(&e, (regex_step){0}, &program->start));
    return emit(&e, root, &program->start);
}

linnet_status *regex_compile(region *memory, text_view pattern, const regex **out) {
    term *root;
    regex_program forward = {0};
    regex *re = REGION_NEW(memory, regex, 1);
    NEED(*out = re);
    TRY(regex_parse(memory, pattern, &root));
    TRY(make_program(memory, root, true, &re->backward));
    TRY(make_program(memory, root, false, &forward));
    return regex_tabulate(memory, &forward, &re->table);
}

size_t follower_scratch(const regex_program *program) {
    return round_up(program->count * (sizeof(size_t) + sizeof(regex_path) + sizeof(uint32_t)),
                    sizeof(size_t));
}

follower follower_create(const regex_program *program, void *scratch) {
    size_t *visits = memset(scratch, 0, program->count * sizeof(size_t));
    regex_path *waiting = (regex_path *)(visits + program->count);
    return (follower){program, visits, 0, (uint32_t *)(waiting + program->count), waiting};
}

void follower_move(follower *f, unsigned facts) {
    f->visit++;
    f->waiting_count = 0;
    f->matched = NO_MATCH;
    f->facts = facts;
}

static size_t push_unvisited(follower *f, size_t depth, uint32_t step) {
    if (f->visits[step] == f->visit)
        return depth;
    f->visits[step] = f->visit;
    f->stack[depth] = step;
    return depth + 1;
}

void follow(follower *f, regex_path path) {
    for (size_t depth = push_unvisited(f, 0, path.step); depth;) {
        path.step = f->stack[--depth];
        const regex_step *s = &f->program->steps[path.step];
        if (!path.step)
            f->matched = path.origin;
        else if (s->set)
            f->waiting[f->waiting_count++] = path;
        else if (!s->fact)
            depth = push_unvisited(f, push_unvisited(f, depth, s->other), s->next);
        else if (s->fact & f->facts)
            depth = push_unvisited(f, depth, s->next);
    }
}
