#include "ops/text/substrings.h"

linnet_status *add_piece(const op_call *c, piece_list *list, piece whole, range bytes) {
    TRY(stop_due_at(list->count, 64) ? check_stop() : NULL);
    NEED(region_grow(&c->run->temporary, &list->at, list->count, sizeof(piece)));
    list->at[list->count++] =
        (piece){{whole.text.at + bytes.begin, bytes.end - bytes.begin}, whole.source};
    return NULL;
}

linnet_status *infer_pieces(op_call *c) {
    tensor_copy_shape(c->out[0], c->in[0]);
    return op_append_dim(c->out[0], dim_symbol(c->dims));
}

static size_t most_from_one_string(piece_list list) {
    size_t most = 0;
    for (size_t i = 0, run = 0; i < list.count; i++) {
        run = i && list.at[i].source == list.at[i - 1].source ? run + 1 : 1;
        most = max_size(most, run);
    }
    return most;
}

linnet_status *write_pieces(const op_call *c, piece_list list, const string *padding,
                            const string *const *marks) {
    tensor *y = c->out[0];
    size_t width = most_from_one_string(list) + (marks && list.count ? 2 : 0);
    y->dims[y->rank - 1] = (int64_t)width;
    TRY(op_make_output(c, 0));
    for (size_t source = 0, at = 0, i = 0, total = tensor_count(y); at < total; source++) {
        if (marks)
            set_object(y, at++, marks[0]);
        for (; i < list.count && list.at[i].source == source; i++) {
            const string *s =
                string_create(c->run->objects, list.at[i].text.at, list.at[i].text.size);
            NEED(s);
            TRY(stop_due_at(i, 64) ? check_stop() : NULL);
            set_object(y, at++, s);
        }
        if (marks)
            set_object(y, at++, marks[1]);
        while (at < (source + 1) * width)
            set_object(y, at++, padding);
    }
    return NULL;
}

linnet_status *expect_utf8(const op_call *c, size_t index) {
    text_view text = view_of(string_at(c->in[0], index));
    TRY(check_stop());
    size_t valid = utf8_valid_size(text);
    return valid == text.size ? NULL
                              : INVALID("string %zu is not UTF-8: byte %zu is 0x%02x", index, valid,
                                        (uint8_t)text.at[valid]);
}
