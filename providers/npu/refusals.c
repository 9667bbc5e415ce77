#include "refusals.h"

#include <stdlib.h>
#include <string.h>

/* It is also the cache's entry. */
typedef struct {
    digest form;
    char reason[sizeof(strbuf){0}.text];
} verdict;

typedef struct refusal {
    struct refusal *next;
    verdict v;
} refusal;

void refusals_free(refusal_list *list) {
    for (refusal *r = atomic_exchange(list, NULL), *next; r; r = next) {
        next = r->next;
        free(r);
    }
}

static void add(refusal_list *list, const verdict *v) {
    refusal *r = malloc(sizeof *r);
    if (!r)
        return;
    *r = (refusal){*list, *v};
    while (!atomic_compare_exchange_weak(list, &r->next, r))
        continue;
}

/* For a node that fails only after others, so that the rest of its form are still taken. */
static digest form_in_place(const linnet_node *n, digest form) {
    return digest_text(form, n->output_count && n->outputs[0] ? n->outputs[0]->name : "");
}

void refusals_apply(refusal_list *list, const linnet_graph *g, const digest *forms,
                    const char **reasons) {
    for (size_t i = 0; i < g->node_count; i++) {
        digest in_place = form_in_place(g->nodes[i], forms[i]);
        for (const refusal *r = *list; r && !reasons[i]; r = r->next)
            if (digest_equal(r->v.form, forms[i]) || digest_equal(r->v.form, in_place))
                reasons[i] = r->v.reason;
    }
}

/* ---- Searching ---- */

typedef struct {
    const refusal_search *s;
    region memory;
    const char **left_out;
    strbuf words;    /* of the latest failure */
    bool is_spoiled; /* by a failure that says nothing about the nodes */
} search;

static bool model_fails(search *at, const ir_model *m, linnet_status *writing) {
    npu_context *c = at->s->context;
    /* Constants alone are not a network. */
    linnet_status *status = writing || !m->inputs.count ? writing : compiler_try(c, m);
    at->is_spoiled |=
        writing || c->is_retired || linnet_status_code(status) == LINNET_OUT_OF_MEMORY;
    if (status) {
        at->words = (strbuf){0};
        strbuf_printf(&at->words, "%s", linnet_status_message(status));
    }
    return !status_ignore(status);
}

static bool nodes_fail(search *at, size_t begin, size_t end) {
    const linnet_graph *g = at->s->g;
    for (size_t i = 0; i < g->node_count; i++)
        at->left_out[i] = i < begin || i >= end ? "" : NULL;
    ir_model m = {at->s->context->driver.compiler.newest_opset};
    bool fails = at->is_spoiled || model_fails(at, &m, translate_graph(g, at->left_out, &m));
    ir_free(&m);
    return fails;
}

static bool everything_fails(search *at) {
    ir_model m = {at->s->context->driver.compiler.newest_opset};
    wire x = ir_input(&m, 0, (tensor){LINNET_FLOAT32, 2, .dims = {1, 16}});
    ir_output(&m, 0, ir_add(&m, (ir_operation){"Abs", 1}, x.t, &x, 1));
    bool fails = model_fails(at, &m, ir_finish(&m));
    ir_free(&m);
    return fails;
}

/* Narrows failing nodes down to a run of them that compiles without its last. While one half fails
 * by itself, all the tries together are as large as the part. */
static range narrow(search *at, range r) {
    size_t middle = r.begin;
    while (r.end - r.begin > 1) {
        middle = r.begin + (r.end - r.begin) / 2;
        if (nodes_fail(at, r.begin, middle))
            r.end = middle;
        else if (nodes_fail(at, middle, r.end))
            r.begin = middle;
        else
            break;
    }
    for (size_t good = middle; r.end - r.begin > 1 && r.end - good > 1;) {
        middle = good + (r.end - good) / 2;
        *(nodes_fail(at, r.begin, middle) ? &r.end : &good) = middle;
    }
    return r;
}

static bool find_verdict(search *at, verdict *v) {
    const linnet_graph *g = at->s->g;
    digest *forms = REGION_NEW(&at->memory, digest, g->node_count);
    at->left_out = REGION_NEW(&at->memory, const char *, g->node_count);
    if (!forms || !at->left_out || everything_fails(at))
        return false;
    range r = narrow(at, (range){0, g->node_count});
    /* Once more, as a failure that passes must not be remembered. */
    if (!nodes_fail(at, r.begin, r.end) || at->is_spoiled ||
        !status_ignore(find_objections(g, at->s->context->driver.compiler.newest_opset, &at->memory,
                                       at->left_out, forms)))
        return false;
    size_t last = r.end - 1;
    v->form = last == r.begin ? forms[last] : form_in_place(g->nodes[last], forms[last]);
    strbuf reason = {0};
    strbuf_printf(&reason, "compiling it failed: %s", at->words.text);
    memcpy(v->reason, reason.text, reason.length);
    return true;
}

/* ---- The cache ---- */

static digest key_of(const refusal_search *s) {
    return digest_text(s->key, "refusal");
}

void refusal_find(const refusal_search *s) {
    search at = {s};
    verdict v = {0};
    if (find_verdict(&at, &v)) {
        add(s->list, &v);
        cache_write(s->caches, key_of(s), &v, sizeof v);
    }
    region_free(&at.memory);
}

linnet_status *refusal_recall(const refusal_search *s) {
    cached_blob entry = cache_read(s->caches, key_of(s));
    const verdict *v = entry.bytes;
    linnet_status *status = NULL;
    if (v && entry.size == sizeof *v && !v->reason[sizeof v->reason - 1]) {
        add(s->list, v);
        status = status_new(LINNET_DEVICE_ERROR, "of one node, %s", v->reason);
    }
    cache_close(&entry);
    return status;
}
