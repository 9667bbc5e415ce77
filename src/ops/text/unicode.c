#include "ops/text/unicode.h"

uint32_t change_case(const case_table *table, uint32_t character) {
    const case_run *run = table->runs;
    for (size_t count = table->count; count > 1; count -= count / 2)
        if (run[count / 2].first <= character)
            run += count / 2;
    uint32_t offset = character - run->first;
    return offset < run->span && offset % run->step == 0 ? character + (uint32_t)run->shift
                                                         : character;
}

bool is_white_space(uint32_t c) {
    if (c < 0x80)
        return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ');
    return c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
           c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000;
}
