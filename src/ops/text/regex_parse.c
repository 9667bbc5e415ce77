/* RE2's syntax. Only the longest match is ever wanted, so captures and greed mean nothing here. */
#include "ops/text/regex_parts.h"

#include "platform/libc.h"

#include <string.h>

/* In the order of "imsU". */
enum { ANY_CASE = 1, MANY_LINES = 2, DOT_TAKES_NEWLINE = 4 };

typedef struct {
    set_maker sets;
    text_view text;
    size_t at;
    unsigned flags;
    int depth;
    bool quoting; /* between \Q and \E */
} parser;

static bool at_end(const parser *p) {
    return p->at == p->text.size;
}

static bool sees(const parser *p, const char *text) {
    size_t size = strlen(text);
    return size <= p->text.size - p->at && memcmp(p->text.at + p->at, text, size) == 0;
}

static bool take(parser *p, const char *text) {
    bool there = sees(p, text);
    p->at += there ? strlen(text) : 0;
    return there;
}

/* If the next byte is one of `options`, takes it and gives its place. Else -1. */
static int take_any(parser *p, const char *options) {
    const char *found = at_end(p) || !p->text.at[p->at] ? NULL : strchr(options, p->text.at[p->at]);
    p->at += found != NULL;
    return found ? (int)(found - options) : -1;
}

static bool take_until(parser *p, const char *end, text_view *inside) {
    const char *start = p->text.at + p->at,
               *found = os_find_bytes(start, p->text.size - p->at, end, strlen(end));
    if (!found)
        return false;
    *inside = (text_view){start, (size_t)(found - start)};
    p->at += inside->size + strlen(end);
    return true;
}

/* At most `most` digits. It sticks above any character, and is -1 without digits. */
static int take_number(parser *p, int base, size_t most) {
    const char *digits = base == 8    ? "01234567"
                         : base == 10 ? "0123456789"
                                      : "0123456789abcdefABCDEF";
    int number = -1;
    for (int digit; most && (digit = take_any(p, digits)) >= 0; most--)
        number = (int)min_int(max_int(number, 0) * base + (digit < 16 ? digit : digit - 6),
                              NOT_A_CHARACTER);
    return number;
}

static linnet_status *new_term(parser *p, term like, term **out) {
    NEED(*out = region_copy(p->sets.memory, &like, 1, sizeof like));
    return NULL;
}

static linnet_status *add_part(parser *p, term *whole, term *part) {
    NEED(region_grow(p->sets.memory, &whole->parts, whole->part_count, sizeof(term *)));
    whole->parts[whole->part_count++] = part;
    return NULL;
}

static linnet_status *parse_hexadecimal(parser *p, uint32_t *character) {
    size_t start = p->at;
    bool braced = take(p, "{");
    int number = take_number(p, 16, braced ? SIZE_MAX : 2);
    *character = (uint32_t)number;
    return number >= 0 && number <= LAST_CHARACTER && (braced ? take(p, "}") : p->at == start + 2)
               ? NULL
               : BAD_MODEL("\\x needs two digits, or a character's number in braces");
}

static linnet_status *parse_character(parser *p, uint32_t *character) {
    bool escaped = take(p, "\\");
    if (at_end(p))
        return BAD_MODEL(escaped ? "it ends in a backslash" : "a ] is missing");
    size_t start = p->at;
    uint32_t c = *character = utf8_read(p->text, &p->at);
    if (!escaped || (c < 0x80 && (c == '_' || side_of(c) != SIDE_WORD)))
        return NULL;
    if (c == 'x')
        return parse_hexadecimal(p, character);
    int size = (int)(p->at - start);
    p->at = start;
    int control = take_any(p, "aftnrv"), octal = control < 0 ? take_number(p, 8, 3) : -1;
    *character = control < 0 ? (uint32_t)octal : (uint8_t) "\a\f\t\n\r\v"[control];
    if (control >= 0 || c == '0' || p->at > start + 1)
        return NULL;
    if (c >= '1' && c <= '9')
        return UNSUPPORTED("back-references are not supported");
    return UNSUPPORTED("the escape \\%.*s is not supported", size, p->text.at + start);
}

static linnet_status *parse_category(parser *p, char_set *set, bool *negated) {
    text_view name = {p->text.at + p->at, !at_end(p)};
    if (take(p, "{")) {
        *negated ^= take(p, "^");
        if (!take_until(p, "}", &name))
            return BAD_MODEL("a } is missing");
    } else {
        p->at += name.size;
    }
    return set_add_category(&p->sets, set, name);
}

/* Such as \d, \pL and, in brackets, [:alpha:]. Takes nothing if there is none. */
static linnet_status *parse_named_class(parser *p, bool in_brackets, char_set *set, bool *found) {
    static const char *const perl_names[] = {"digit", "word", "\\s"};
    size_t start = p->at;
    int letter = take(p, "\\") ? take_any(p, "dDwWsSpP") : -1;
    bool posix = in_brackets && p->at == start && take(p, "[:"),
         negated = posix ? take(p, "^") : letter % 2;
    text_view name;
    *found = letter >= 0 || (posix && take_until(p, ":]", &name));
    if (!*found) {
        p->at = start;
        return NULL;
    }
    if (letter >= 6) {
        TRY(parse_category(p, set, &negated));
    } else {
        if (letter >= 0)
            name = (text_view){perl_names[letter / 2], strlen(perl_names[letter / 2])};
        TRY(set_add_posix(&p->sets, set, name));
    }
    return set_settle(&p->sets, set, p->flags & ANY_CASE, negated);
}

static linnet_status *parse_bracket_item(parser *p, char_set *set) {
    char_set named = {0};
    bool found;
    TRY(parse_named_class(p, true, &named, &found));
    for (size_t i = 0; i < named.count; i++)
        TRY(set_add(&p->sets, set, named.spans[i].first, named.spans[i].last));
    if (found)
        return NULL;
    uint32_t first, last;
    TRY(parse_character(p, &first));
    last = first;
    if (!sees(p, "-]") && take(p, "-"))
        TRY(parse_character(p, &last));
    return first <= last ? set_add(&p->sets, set, first, last)
                         : BAD_MODEL("a range of characters runs backwards");
}

static linnet_status *parse_set(parser *p, char_set *set) {
    bool negated = false, found = false;
    uint32_t c;
    if (p->quoting) {
        c = utf8_read(p->text, &p->at);
        TRY(set_add(&p->sets, set, c, c));
    } else if (take(p, ".")) {
        TRY(p->flags & DOT_TAKES_NEWLINE ? NULL : set_add(&p->sets, set, '\n', '\n'));
        negated = true;
    } else if (take(p, "[")) {
        negated = take(p, "^");
        do
            TRY(parse_bracket_item(p, set));
        while (!take(p, "]"));
    } else {
        TRY(parse_named_class(p, false, set, &found));
        if (found)
            return NULL;
        TRY(parse_character(p, &c));
        TRY(set_add(&p->sets, set, c, c));
    }
    return set_settle(&p->sets, set, p->flags & ANY_CASE, negated);
}

static unsigned take_assertion(parser *p) {
    static const struct {
        char text[3];
        unsigned fact, with_many_lines;
    } all[] = {{"^", TEXT_START, LINE_START},   {"$", TEXT_END, LINE_END},
               {"\\A", TEXT_START, TEXT_START}, {"\\z", TEXT_END, TEXT_END},
               {"\\b", WORD_EDGE, WORD_EDGE},   {"\\B", NO_EDGE, NO_EDGE}};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (take(p, all[i].text))
            return p->flags & MANY_LINES ? all[i].with_many_lines : all[i].fact;
    return 0;
}

/* What follows "(?". A group that only sets flags has no body. */
static linnet_status *parse_group_head(parser *p, bool *has_body) {
    text_view name;
    if (sees(p, "=") || sees(p, "!") || sees(p, "<=") || sees(p, "<!"))
        return UNSUPPORTED("look-ahead and look-behind are not supported");
    if (take(p, "P<") || take(p, "<"))
        return take_until(p, ">", &name) && name.size ? NULL : BAD_MODEL("a group lacks its name");
    for (int flag; (flag = take_any(p, "imsU")) >= 0;)
        p->flags |= 1u << flag;
    if (take(p, "-"))
        for (int flag; (flag = take_any(p, "imsU")) >= 0;)
            p->flags &= ~(1u << flag);
    *has_body = take(p, ":");
    return *has_body || take(p, ")")
               ? NULL
               : UNSUPPORTED("this kind of group is not supported; the flags are i, m, s and U");
}

static linnet_status *parse_choice(parser *p, term **out);

static linnet_status *parse_group(parser *p, term **out) {
    unsigned outer = p->flags;
    bool has_body = true;
    if (take(p, "?"))
        TRY(parse_group_head(p, &has_body));
    if (!has_body)
        return NULL;
    if (++p->depth > DEEPEST_GROUP)
        return UNSUPPORTED("groups are nested more than %d deep", DEEPEST_GROUP);
    TRY(parse_choice(p, out));
    p->depth--;
    p->flags = outer;
    return take(p, ")") ? NULL : BAD_MODEL("a ) is missing");
}

/* Leaves `out` alone for what only changes the parser's state. */
static linnet_status *parse_atom(parser *p, term **out) {
    if (take(p, p->quoting ? "\\E" : "\\Q")) {
        p->quoting = !p->quoting;
        return NULL;
    }
    if (!p->quoting && take(p, "("))
        return parse_group(p, out);
    unsigned fact = p->quoting ? 0 : take_assertion(p);
    TRY(new_term(p, (term){fact ? TERM_ASSERT : TERM_SET, .fact = fact}, out));
    return fact ? NULL : parse_set(p, &(*out)->set);
}

/* Braces that hold anything else are plain characters. */
static bool take_repeat(parser *p, term *repeat) {
    size_t start = p->at;
    int sign = p->quoting ? -1 : take_any(p, "*+?{");
    *repeat = (term){TERM_REPEAT, .least = sign == 1, .most = sign == 2 ? 1 : UNBOUNDED};
    if (sign == 3) {
        repeat->least = take_number(p, 10, SIZE_MAX);
        repeat->most = take(p, ",") ? take_number(p, 10, SIZE_MAX) : repeat->least;
    }
    if (sign < 0 || (sign == 3 && (repeat->least < 0 || !take(p, "}")))) {
        p->at = start;
        return false;
    }
    take(p, "?");
    return true;
}

static linnet_status *repeat_last(parser *p, term *sequence, term repeat) {
    if (!sequence->part_count)
        return BAD_MODEL("there is nothing to repeat");
    if (max_int(repeat.least, repeat.most) > MOST_REPEATS)
        return UNSUPPORTED("a count is above %d", MOST_REPEATS);
    if (repeat.most != UNBOUNDED && repeat.most < repeat.least)
        return BAD_MODEL("a range of counts runs backwards");
    term **last = &sequence->parts[sequence->part_count - 1];
    if ((*last)->kind == TERM_REPEAT)
        return UNSUPPORTED("possessive and doubled repeats are not supported");
    TRY(add_part(p, &repeat, *last));
    return new_term(p, repeat, last);
}

static linnet_status *parse_sequence(parser *p, term *sequence) {
    while (!at_end(p) && (p->quoting || !(sees(p, "|") || sees(p, ")")))) {
        term repeat, *atom = NULL;
        TRY(take_repeat(p, &repeat) ? repeat_last(p, sequence, repeat) : parse_atom(p, &atom));
        if (atom)
            TRY(add_part(p, sequence, atom));
    }
    return NULL;
}

static linnet_status *parse_choice(parser *p, term **out) {
    TRY(new_term(p, (term){TERM_CHOICE}, out));
    do {
        term *sequence;
        TRY(new_term(p, (term){TERM_SEQUENCE}, &sequence));
        TRY(add_part(p, *out, sequence));
        TRY(parse_sequence(p, sequence));
    } while (take(p, "|"));
    return NULL;
}

linnet_status *regex_parse(region *memory, text_view pattern, term **root) {
    if (pattern.size > MOST_STEPS)
        return UNSUPPORTED("the pattern is longer than %d bytes", MOST_STEPS);
    if (utf8_valid_size(pattern) < pattern.size)
        return BAD_MODEL("the pattern is not UTF-8");
    parser p = {{memory}, pattern};
    linnet_status *status = parse_choice(&p, root);
    if (!status && !at_end(&p))
        status = BAD_MODEL("a ( is missing");
    return status ? status_within(status, "pattern '%.*s', at byte %zu",
                                  (int)min_size(pattern.size, 60), pattern.at, p.at)
                  : NULL;
}
