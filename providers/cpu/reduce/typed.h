/* What the folds of types other than float32 share. */
#ifndef LINNET_CPU_REDUCE_TYPED_H
#define LINNET_CPU_REDUCE_TYPED_H

#include "cpu/microkernels/reduce/typed.h"

/* Rows up to this long are folded as columns. */
enum { SHORTEST_ROW = 4 };

/* The block itself, or if its rows are that short a copy in `turned` that has them as columns. */
typed_block as_columns(instruction_set isa, typed_block b, size_t element_size,
                       uint64_t turned[SHORTEST_ROW * MOST_LANES]);

#endif
