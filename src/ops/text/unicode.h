/* Letter case and general categories, neither of which depends on the host's locale. */
#ifndef LINNET_OPS_TEXT_UNICODE_H
#define LINNET_OPS_TEXT_UNICODE_H

#include "base/utf8.h"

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
