/* UTF-8, letter case and general categories, none of which depend on the host's locale. */
#ifndef LINNET_OPS_TEXT_UNICODE_H
#define LINNET_OPS_TEXT_UNICODE_H

#include "base/util.h"

enum { LAST_CHARACTER = 0x10ffff, NOT_A_CHARACTER, LONGEST_CHARACTER = 4 };

typedef struct {
    const char *at;
    size_t size;
} text_view;

uint32_t utf8_read_long(text_view text, size_t *at);

/* Reads the character at `*at` and moves past it. A stray byte is NOT_A_CHARACTER. */
static inline uint32_t utf8_read(text_view text, size_t *at) {
    uint8_t first = (uint8_t)text.at[*at];
    if (first >= 0x80)
        return utf8_read_long(text, at);
    ++*at;
    return first;
}

static inline bool utf8_continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* Gives the character's size, and writes it unless `out` is null. */
size_t utf8_write(char *out, uint32_t character);
/* The offset of the first byte that is not UTF-8, or the size. */
size_t utf8_valid_size(text_view text);

/* Every `step`th of `span` characters from `first` on maps to the one `shift` further. */
typedef struct {
    uint32_t first;
    uint16_t span, step;
    int32_t shift;
} case_run;

typedef struct {
    const case_run *runs;
    size_t count;
} case_table;

/* One character to one. `other_case` goes round all those that differ only in case. */
extern const case_table lower_case, upper_case, other_case;
uint32_t change_case(const case_table *table, uint32_t character);

/* Two letters for each category. A run is its first character times 32, plus its category; the last
 * starts after LAST_CHARACTER. */
extern const char category_names[];
extern const uint32_t category_runs[];

/* As Python's str.split has it. */
bool is_white_space(uint32_t character);

#endif
