/* Sets of characters. */
#include "ops/text/regex_parts.h"

#include <stdlib.h>
#include <string.h>

linnet_status *set_add(set_maker *m, char_set *set, uint32_t first, uint32_t last) {
    if (set->count && set->spans[set->count - 1].last + 1 == first) {
        set->spans[set->count - 1].last = last;
        return NULL;
    }
    if (++m->spans > MOST_SPANS)
        return UNSUPPORTED("its classes have more than %d ranges", MOST_SPANS);
    NEED(region_grow(m->memory, &set->spans, set->count, sizeof(char_span)));
    set->spans[set->count++] = (char_span){first, last};
    return NULL;
}

static bool is_named(text_view name, const char *text) {
    return name.size == strlen(text) && memcmp(name.at, text, name.size) == 0;
}

linnet_status *set_add_posix(set_maker *m, char_set *set, text_view name) {
    /* Pairs of bounds, of which the very first may be NUL. The last is Perl's. */
    static const struct {
        char name[7], bounds[11];
    } classes[] = {
        {"alnum", "09AZaz"},
        {"alpha", "AZaz"},
        {"ascii", "\0\177"},
        {"blank", "\t\t  "},
        {"cntrl", "\0\37\177\177"},
        {"digit", "09"},
        {"graph", "!~"},
        {"lower", "az"},
        {"print", " ~"},
        {"punct", "!/:@[`{~"},
        {"space", "\t\r  "},
        {"upper", "AZ"},
        {"word", "09AZ__az"},
        {"xdigit", "09AFaf"},
        {"\\s", "\t\n\f\r  "},
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (!is_named(name, classes[i].name))
            continue;
        for (const char *at = classes[i].bounds; at == classes[i].bounds || *at; at += 2)
            TRY(set_add(m, set, (uint8_t)at[0], (uint8_t)at[1]));
        return NULL;
    }
    return BAD_MODEL("there is no class [:%.*s:]", (int)min_size(name.size, 40), name.at);
}

linnet_status *set_add_category(set_maker *m, char_set *set, text_view name) {
    if (is_named(name, "Any"))
        return set_add(m, set, 0, LAST_CHARACTER);
    bool is_short = name.size == 1 || name.size == 2;
    for (const uint32_t *run = category_runs; is_short && run[0] >> 5 <= LAST_CHARACTER; run++) {
        const char *category = category_names + (size_t)2 * (run[0] & 31);
        /* RE2 leaves unassigned characters out of every category. */
        if (memcmp(category, name.at, name.size) == 0 && memcmp(category, "Cn", 2) != 0)
            TRY(set_add(m, set, run[0] >> 5, (run[1] >> 5) - 1));
    }
    return set->count ? NULL
                      : UNSUPPORTED("\\p{%.*s} is not supported; general categories are",
                                    (int)min_size(name.size, 40), name.at);
}

static int by_first(const void *left, const void *right) {
    uint32_t a = ((const char_span *)left)->first, b = ((const char_span *)right)->first;
    return (a > b) - (a < b);
}

static void merge_spans(char_set *set) {
    if (set->count < 2)
        return;
    qsort(set->spans, set->count, sizeof(char_span), by_first);
    char_span *kept = set->spans;
    for (const char_span *s = kept + 1; s < set->spans + set->count; s++)
        if (s->first > kept->last + 1)
            *++kept = *s;
        else if (s->last > kept->last)
            kept->last = s->last;
    set->count = (size_t)(kept + 1 - set->spans);
}

static linnet_status *add_cases_of(set_maker *m, char_set *to, const char_set *from, uint32_t c) {
    for (uint32_t other = change_case(&other_case, c); other != c;
         other = change_case(&other_case, other))
        if (!set_has(from, other))
            TRY(set_add(m, to, other, other));
    return NULL;
}

static linnet_status *add_other_cases(set_maker *m, char_set *set) {
    char_set wider = {0};
    for (size_t i = 0; i < set->count; i++) {
        char_span s = set->spans[i];
        TRY(set_add(m, &wider, s.first, s.last));
        for (const case_run *run = other_case.runs;
             run < other_case.runs + other_case.count && run->first <= s.last; run++)
            for (uint32_t c = s.first > run->first ? s.first : run->first;
                 c <= s.last && c < run->first + run->span; c++)
                TRY(add_cases_of(m, &wider, set, c));
    }
    merge_spans(&wider);
    *set = wider;
    return NULL;
}

linnet_status *set_settle(set_maker *m, char_set *set, bool any_case, bool negated) {
    merge_spans(set);
    if (any_case)
        TRY(add_other_cases(m, set));
    if (!negated)
        return NULL;
    char_set rest = {0};
    uint32_t next = 0;
    for (size_t i = 0; i < set->count; next = set->spans[i++].last + 1)
        if (set->spans[i].first > next)
            TRY(set_add(m, &rest, next, set->spans[i].first - 1));
    *set = rest;
    return next <= LAST_CHARACTER ? set_add(m, set, next, LAST_CHARACTER) : NULL;
}

bool set_has(const char_set *set, uint32_t character) {
    const char_span *s = set->spans;
    for (size_t count = set->count; count > 1; count -= count / 2)
        if (s[count / 2].first <= character)
            s += count / 2;
    return set->count && s->first <= character && character <= s->last;
}
