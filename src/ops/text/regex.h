/* Regular expressions in RE2's syntax, on UTF-8. Finding the longest match at every place in a text
 * takes time linear in the text. Scripts, such as \p{Greek}, and \C are refused. */
#ifndef LINNET_OPS_TEXT_REGEX_H
#define LINNET_OPS_TEXT_REGEX_H

#include "device/objects.h"
#include "ops/text/unicode.h"

#define NO_MATCH SIZE_MAX

typedef struct regex regex;

static inline text_view view_of(const string *s) {
    return (text_view){s->bytes, s->size};
}

linnet_status *regex_compile(region *memory, text_view pattern, const regex **out);

/* The bytes of working memory that matching needs. */
size_t regex_scratch(const regex *re);

/* False for a text that is not UTF-8. */
bool regex_matches_all(const regex *re, text_view text, void *scratch);

/* Repeated searches in one text, which must be UTF-8. Set the first four, and zero the rest. */
typedef struct {
    const regex *re;
    text_view text;
    void *scratch;
    size_t *ends; /* room for one more than the text has bytes */
    size_t spent;
    bool knows_ends;
} regex_search;

/* The longest of the matches that start first, at `from` or later. */
bool regex_find(regex_search *s, size_t from, range *match);

#endif
