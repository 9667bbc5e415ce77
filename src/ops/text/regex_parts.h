/* The stages of a regular expression: sets of characters, a tree, programs and a table. */
#ifndef LINNET_OPS_TEXT_REGEX_PARTS_H
#define LINNET_OPS_TEXT_REGEX_PARTS_H

#include "base/status.h"
#include "ops/text/regex.h"

enum { MOST_REPEATS = 1000, DEEPEST_GROUP = 100, MOST_STEPS = 100000, MOST_SPANS = 1 << 18 };

/* ---- Sets ---- */

typedef struct {
    uint32_t first, last;
} char_span;

/* Once settled, its spans are in order and apart. */
typedef struct {
    char_span *spans;
    size_t count;
} char_set;

typedef struct {
    region *memory;
    size_t spans; /* in all sets so far */
} set_maker;

linnet_status *set_add(set_maker *m, char_set *set, uint32_t first, uint32_t last);
/* Adds a POSIX class or a Unicode category. */
linnet_status *set_add_posix(set_maker *m, char_set *set, text_view name);
linnet_status *set_add_category(set_maker *m, char_set *set, text_view name);
/* Adds the other cases if asked, then takes the complement if asked. Nothing may be added after. */
linnet_status *set_settle(set_maker *m, char_set *set, bool any_case, bool negated);
bool set_has(const char_set *set, uint32_t character);

/* ---- What is true of a place between two characters ---- */

enum { TEXT_START = 1, TEXT_END = 2, LINE_START = 4, LINE_END = 8, WORD_EDGE = 16, NO_EDGE = 32 };

typedef enum { SIDE_OTHER, SIDE_WORD, SIDE_NEWLINE, SIDE_NOTHING, SIDE_KINDS } side;

side side_of(uint32_t character);
unsigned facts_between(side before, side after);

/* ---- The tree ---- */

#define UNBOUNDED (-1)

typedef struct term {
    enum { TERM_SET, TERM_ASSERT, TERM_SEQUENCE, TERM_CHOICE, TERM_REPEAT } kind;
    char_set set;
    unsigned fact;
    int least, most;
    struct term **parts;
    size_t part_count;
} term;

linnet_status *regex_parse(region *memory, text_view pattern, term **root);

/* ---- Programs. Step 0 is the match. ---- */

typedef struct {
    const char_set *set;  /* if set, it takes one character */
    unsigned fact;        /* if set, it must hold */
    uint32_t next, other; /* with neither, it goes both ways */
} regex_step;

typedef struct {
    regex_step *steps;
    uint32_t count, start;
} regex_program;

/* A step that waits for a character, and where in the text its path began. */
typedef struct {
    size_t origin;
    uint32_t step;
} regex_path;

/* Follows paths at one place, each step once, so that the first to arrive keeps it. */
typedef struct {
    const regex_program *program;
    size_t *visits, visit;
    uint32_t *stack;
    regex_path *waiting;
    size_t waiting_count, matched; /* the origin of the path that matched, or NO_MATCH */
    unsigned facts;
} follower;

size_t follower_scratch(const regex_program *program);
follower follower_create(const regex_program *program, void *scratch);
void follower_move(follower *f, unsigned facts);
void follow(follower *f, regex_path path);

/* ---- A deterministic automaton, for programs that have a small one ---- */

typedef struct {
    /* Characters from one cut to the next act alike, and share a column. The last column is for the
     * end of the text. */
    const uint32_t *cuts;
    size_t columns;
    uint8_t ascii_columns[128];
    /* A state is its row's first cell, and 0 is the dead one. A cell is the next state times two,
     * plus one if a match ends before the character. */
    const uint16_t *cells;
    uint16_t starts[SIDE_KINDS];
} regex_table;

/* Leaves `cells` null if the table would be too large. */
linnet_status *regex_tabulate(region *memory, const regex_program *forward, regex_table *table);

struct regex {
    regex_table table;
    regex_program backward;
};

#endif
