/* Lets kernels that move whole bytes move packed elements. */
#include "ops/op.h"

static bool unpack_all(region *memory, tensor *const *from, size_t count, bool read,
                       tensor ***out) {
    *out = region_copy(memory, from, count, sizeof(tensor *));
    for (size_t i = 0; *out && i < count; i++) {
        if (!from[i] || !type_in(from[i]->type, TYPES_PACKED))
            continue;
        tensor like = *from[i];
        like.type = LINNET_UINT8;
        tensor *wide = (*out)[i] = item_create(memory, &like, NULL);
        if (!wide)
            return false;
        for (size_t at = 0, length = read ? tensor_count(wide) : 0;
             at < length && !stop_due_at(at, 1); at++)
            ((uint8_t *)wide->data)[at] =
                (uint8_t)load_element_bits(from[i]->type, from[i]->data, at);
    }
    return *out;
}

static linnet_status *run_in(region *memory, const op_call *c,
                             linnet_status *(*run)(const op_call *c)) {
    op_call wide = *c;
    NEED(unpack_all(memory, c->in, c->node->input_count, true, &wide.in) &&
         unpack_all(memory, c->out, c->node->output_count, false, &wide.out));
    TRY(run(&wide));
    for (size_t i = 0; i < c->node->output_count; i++) {
        const tensor *y = c->out[i];
        for (size_t at = 0, length = y != wide.out[i] ? tensor_count(y) : 0;
             at < length && !stop_due_at(at, 1); at++)
            store_element_bits(y->type, y->data, at, ((const uint8_t *)wide.out[i]->data)[at]);
    }
    return NULL;
}

linnet_status *op_run_unpacked(const op_call *c, linnet_status *(*run)(const op_call *c)) {
    if (!type_in(c->out[0]->type, TYPES_PACKED))
        return run(c);
    region memory = {0};
    linnet_status *status = run_in(&memory, c, run);
    region_free(&memory);
    return status;
}

linnet_status *op_run(const op_call *c) {
    const op *definition = c->node->op;
    TRY((definition->flags & (OP_MOVES | OP_VIEW)) == OP_MOVES ? op_run_unpacked(c, definition->run)
                                                               : definition->run(c));
    return check_stop();
}
