/* Parts of the strings of a step's first input, on their way to a padded output. */
#ifndef LINNET_OPS_TEXT_SUBSTRINGS_H
#define LINNET_OPS_TEXT_SUBSTRINGS_H

#include "ops/op.h"
#include "ops/text/regex.h"

typedef struct {
    text_view text;
    size_t source; /* which string it is from; pieces are in that order */
} piece;

typedef struct {
    piece *at;
    size_t count;
} piece_list;

/* Adds these bytes of another piece. */
linnet_status *add_piece(const op_call *c, piece_list *list, piece whole, range bytes);

/* The first output gets the input's shape, and a last axis for the pieces. */
linnet_status *infer_pieces(op_call *c);
/* Makes it. `marks`, if given, go before and after each string's pieces, unless no string has any.
 */
linnet_status *write_pieces(const op_call *c, piece_list list, const string *padding,
                            const string *const *marks);

/* Refuses an element of the first input that is not UTF-8. */
linnet_status *expect_utf8(const op_call *c, size_t index);

#endif
