/* Matching. The table is quickest, but trying it from each place in turn can take quadratic time.
 * Once that has cost too much, one pass of the backward program settles every place. */
#include "ops/text/regex_parts.h"

#include "base/stop.h"

enum { TABLE_STEPS_PER_BYTE = 8 };

static side side_before(text_view text, size_t at) {
    return at ? side_of((uint8_t)text.at[at - 1]) : SIDE_NOTHING;
}

static size_t column_of(const regex_table *t, uint32_t character) {
    if (character < COUNT_OF(t->ascii_columns))
        return t->ascii_columns[character];
    size_t column = 0;
    for (size_t count = t->columns - 1; count > 1; count -= count / 2)
        if (t->cuts[column + count / 2] <= character)
            column += count / 2;
    return column;
}

static size_t end_by_table(const regex_table *t, text_view text, size_t start, size_t *spent) {
    size_t state = t->starts[side_before(text, start)], end = NO_MATCH, at = start;
    while (state && at < text.size) {
        size_t here = at, cell = t->cells[state + column_of(t, utf8_read(text, &at))];
        end = cell & 1 ? here : end;
        state = cell >> 1;
    }
    *spent += at - start;
    return t->cells[state + t->columns - 1] & 1 ? at : end;
}

size_t regex_scratch(const regex *re) {
    return follower_scratch(&re->backward) + re->backward.count * sizeof(regex_path);
}

/* Gives the end of the longest match from the text's start. Paths from further ends are older, so
 * they come first and win. Without `ends`, only the end of the text starts one. */
static size_t run_backward(const regex *re, text_view text, void *scratch, size_t *ends) {
    const regex_program *program = &re->backward;
    follower f = follower_create(program, scratch);
    regex_path *moved = (regex_path *)((char *)scratch + follower_scratch(program));
    for (size_t at = text.size, count = 0, rounds = 0;;) {
        side after = at < text.size ? side_of((uint8_t)text.at[at]) : SIDE_NOTHING;
        follower_move(&f, facts_between(side_before(text, at), after));
        for (size_t i = 0; i < count; i++)
            follow(&f, moved[i]);
        if (ends || at == text.size)
            follow(&f, (regex_path){at, program->start});
        if (ends)
            ends[at] = f.matched;
        if (!at || (!ends && !f.waiting_count) || stop_due_at(rounds++, program->count))
            return at ? NO_MATCH : f.matched;
        while (utf8_continues(text.at[--at])) {
        }
        uint32_t character = utf8_read(text, &(size_t){at});
        count = 0;
        for (size_t i = 0; i < f.waiting_count; i++) {
            const regex_step *s = &program->steps[f.waiting[i].step];
            if (set_has(s->set, character))
                moved[count++] = (regex_path){f.waiting[i].origin, s->next};
        }
    }
}

bool regex_matches_all(const regex *re, text_view text, void *scratch) {
    if (re->table.cells)
        return end_by_table(&re->table, text, 0, &(size_t){0}) == text.size &&
               utf8_valid_size(text) == text.size;
    return utf8_valid_size(text) == text.size && run_backward(re, text, scratch, NULL) == text.size;
}

static size_t longest_end(regex_search *s, size_t start) {
    if (s->re->table.cells && s->spent <= TABLE_STEPS_PER_BYTE * s->text.size)
        return end_by_table(&s->re->table, s->text, start, &s->spent);
    if (!s->knows_ends)
        run_backward(s->re, s->text, s->scratch, s->ends);
    s->knows_ends = true;
    return stop_due() ? NO_MATCH : s->ends[start];
}

bool regex_find(regex_search *s, size_t from, range *match) {
    for (size_t start = from; start <= s->text.size && !stop_due_at(start, 16); start++) {
        if (start < s->text.size && utf8_continues(s->text.at[start]))
            continue;
        *match = (range){start, longest_end(s, start)};
        if (match->end != NO_MATCH)
            return true;
    }
    return false;
}
