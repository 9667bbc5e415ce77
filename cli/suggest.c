/* Finds the name that a mistyped one was probably meant to be. */
#include "cli.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 100 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b) ||
           (strchr("-_", a) && strchr("-_", b));
}

/* Letters added, dropped, changed or swapped with a neighbour. */
static size_t edits_between(const char *a, size_t a_size, const char *b, size_t b_size) {
    size_t rows[3][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            row[j] = i + j;
            if (i && j)
                row[j] = min_size(min_size(above[j], row[j - 1]) + 1,
                                  above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = min_size(row[j], before[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

static bool contains(const char *text, const char *part) {
    while (*text && !text_same_prefix_ignoring_case(text, part, strlen(part)))
        text++;
    return *text;
}

void suggest(suggestion *s, const char *name) {
    const char *a = s->word + strspn(s->word, "-"), *b = name + strspn(name, "-");
    size_t a_size = strlen(a), b_size = strlen(b), shorter = min_size(a_size, b_size);
    if (max_size(a_size, b_size) > LONGEST)
        return;
    size_t distance = edits_between(a, a_size, b, b_size);
    bool is_close =
        3 * distance <= max_size(a_size, b_size) ||
        (shorter >= 3 && (contains(b, a) || text_same_prefix_ignoring_case(a, b, shorter)));
    if (!is_close || (s->best && s->distance <= distance))
        return;
    s->best = name;
    s->distance = distance;
}

void note_suggestion(const suggestion *s) {
    if (s->best && strcmp(s->best, s->word) != 0)
        note("did you mean '%s'?", s->best);
}
