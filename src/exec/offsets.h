/* Places tensors in one block, in the order of the run, reusing the room of those that are done. */
#ifndef LINNET_EXEC_OFFSETS_H
#define LINNET_EXEC_OFFSETS_H

#include "base/util.h"

typedef struct {
    range *holes; /* in order; the owner provides one more than can be live at once */
    size_t hole_count;
    size_t end; /* of the last live range */
    size_t in_use;
    size_t peak; /* the size that the block needs */
} offsets;

void offsets_reset(offsets *o);
/* Sizes are multiples of the alignment wanted, and not 0. */
size_t offsets_take(offsets *o, size_t size);
void offsets_give_back(offsets *o, size_t offset, size_t size);

#endif
