/* A Pad that puts zeros around an image, as TensorFlow's exports have, joins the Conv after it. */
#include "passes/rewrite.h"

enum { WIDEST_PAD = 1 << 16 };

static linnet_status *absorb(graph *g, node *conv) {
    value *padded = conv->inputs[0];
    const node *pad = made_by(padded, "Pad");
    window_params *p = conv->params;
    int64_t margins[2][MAX_RANK];
    if (!pad || (p->auto_pad != PAD_AS_GIVEN && p->auto_pad != PAD_VALID) ||
        !pads_with_zeros(pad, margins))
        return NULL;
    int axes = pad->inputs[0]->t.rank - 2;
    if (axes < 1 || margins[0][0] || margins[0][1] || margins[1][0] || margins[1][1])
        return NULL;
    size_t count = 2 * (size_t)axes;
    int64_t *pads = REGION_NEW(&g->memory, int64_t, count);
    NEED(pads);
    for (int i = 0; i < 2 * axes; i++) {
        int64_t more = margins[i / axes][2 + i % axes];
        pads[i] =
            more + (p->auto_pad == PAD_AS_GIVEN && p->pads.count == count ? p->pads.at[i] : 0);
        if (more < 0 || pads[i] > WIDEST_PAD)
            return NULL;
    }
    for (int i = 0; i < axes; i++)
        p->padded_axes |= (unsigned)(margins[0][2 + i] || margins[1][2 + i]) << i;
    p->auto_pad = PAD_AS_GIVEN;
    p->pads = (int_list){pads, count};
    node_set_input(conv, 0, pad->inputs[0]);
    graph_prune(g, padded);
    return NULL;
}

linnet_status *absorb_pads(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "Conv"))
            TRY(absorb(g, n));
    return NULL;
}
