/* For a device that needs fixed shapes, a model with free sizes is compiled for the shapes that its
 * runs bring. As a rule a thread does that while the session's own schedule answers. If no run may
 * use the CPU, the run itself compiles. Lengths are rounded up where padding changes nothing. */
#include "session/session.h"

#include "base/call_scope.h"
#include "base/lock.h"
#include "base/stop.h"
#include "platform/process.h"
#include "platform/threads.h"
#include "session/padding.h"

#include <stdlib.h>
#include <string.h>

/* Each variant holds the weights again. One that is unused for STALE_RUNS makes way for another. */
enum { MOST_VARIANTS = 8, REMEMBERED_SHAPES = 64, STALE_RUNS = 256 };

typedef struct {
    tensor *shapes;           /* for each input */
    linnet_session *session;  /* null while it compiles, and if that brought nothing */
    linnet_session *replaced; /* which its compile releases */
    uint64_t last_run;
    size_t users; /* runs, and its compile */
    bool is_taken;
} entry;

typedef struct sized_variants {
    linnet_session *owner;
    padding *padding; /* null if the model has no length that could be padded */
    size_t input_count;
    os_mutex run_compiles; /* held by a run that compiles */
    os_mutex lock;         /* for all below */
    entry entries[MOST_VARIANTS];
    const entry *shown; /* in the placement, so it stays */
    uint64_t runs, seen[REMEMBERED_SHAPES];
    size_t seen_count;
    entry *compiling; /* on the thread */
    os_thread thread;
    int thread_process; /* 0 if there is no thread to join */
    linnet_stop stop;
    bool needs_device;
} sized_variants;

linnet_status *sized_prepare(linnet_session *session, graph *simplified, bool needs_device) {
    sized_variants *s = session->sized = REGION_NEW(&session->memory, sized_variants, 1);
    NEED(s);
    s->owner = session;
    s->input_count = session->info->input_count;
    s->needs_device = needs_device;
    os_mutex_init(&s->run_compiles);
    os_mutex_init(&s->lock);
    for (entry *e = s->entries; e < s->entries + MOST_VARIANTS; e++)
        NEED(e->shapes = REGION_NEW(&session->memory, tensor, s->input_count));
    return padding_create(session->env, simplified, &s->padding);
}

/* A forked child has no such thread. */
static void join_thread(sized_variants *s) {
    if (s->thread_process == os_process_id())
        os_join_thread(s->thread);
    s->thread_process = 0;
}

void sized_destroy(sized_variants *s) {
    if (!s)
        return;
    s->stop.requested = true;
    join_thread(s);
    for (entry *e = s->entries; e < s->entries + MOST_VARIANTS; e++)
        linnet_session_release(e->session);
    padding_destroy(s->padding);
    os_mutex_destroy(&s->run_compiles);
    os_mutex_destroy(&s->lock);
}

void sized_trim(sized_variants *s) {
    if (!s)
        return;
    lock_take(&s->lock);
    for (entry *e = s->entries; e < s->entries + MOST_VARIANTS; e++)
        linnet_session_trim(e->session);
    lock_drop(&s->lock);
    padding_trim(s->padding);
}

/* ---- The table. These are called under the lock. ---- */

static entry *find(sized_variants *s, const tensor *shapes) {
    for (entry *e = s->entries; e < s->entries + MOST_VARIANTS; e++) {
        bool same = e->is_taken;
        for (size_t i = 0; same && i < s->input_count; i++)
            same = tensor_same_shape(&e->shapes[i], &shapes[i]);
        if (same)
            return e;
    }
    return NULL;
}

/* A decoder's cache has each size once, which is not worth a compile. */
static bool came_before(sized_variants *s, const tensor *shapes) {
    uint64_t hash = 0;
    for (size_t i = 0; i < s->input_count; i++)
        hash = hash_bytes(hash, shapes[i].dims, (size_t)shapes[i].rank * sizeof *shapes->dims);
    for (size_t i = 0; i < min_size(s->seen_count, REMEMBERED_SHAPES); i++)
        if (s->seen[i] == hash)
            return true;
    s->seen[s->seen_count++ % REMEMBERED_SHAPES] = hash;
    return false;
}

/* An entry for a compile, which is its one user. */
static entry *reserve(sized_variants *s, const tensor *shapes) {
    entry *oldest = NULL;
    for (entry *e = s->entries; e < s->entries + MOST_VARIANTS; e++)
        if (!e->users && e != s->shown && (!oldest || e->last_run < oldest->last_run))
            oldest = e;
    if (!oldest ||
        (oldest->is_taken && !s->needs_device && s->runs - oldest->last_run < STALE_RUNS))
        return NULL;
    *oldest = (entry){oldest->shapes, NULL, oldest->session, ++s->runs, 1, true};
    memcpy(oldest->shapes, shapes, s->input_count * sizeof *shapes);
    return oldest;
}

/* ---- Compiling ---- */

static strbuf describe(const sized_variants *s, const tensor *shapes) {
    enum { INPUTS_SHOWN = 3 };
    strbuf text = {0};
    for (size_t i = 0; i < min_size(s->input_count, INPUTS_SHOWN); i++)
        strbuf_printf(&text, "%s%.40s %s", i ? ", " : "", s->owner->info->inputs[i]->name,
                      shape_text(&shapes[i]).text);
    strbuf_printf(&text, "%s", s->input_count > INPUTS_SHOWN ? ", ..." : "");
    return text;
}

static bool gains_a_device(const sized_variants *s, const schedule *made) {
    for (size_t i = 1; i < made->device_count; i++)
        if (made->devices[i].device->provider->api.needs_fixed_shapes)
            return true;
    return s->needs_device;
}

static const char *first_objection(const linnet_placement *report) {
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i]->declined_count)
            return report->nodes[i]->declined[report->nodes[i]->declined_count - 1].value;
    return "earlier devices take every node";
}

/* Fills a reserved entry, and ends the compile's use of it. */
static linnet_status *compile_entry(sized_variants *s, entry *e) {
    linnet_session *made = NULL;
    variants_release(s->owner, e->replaced);
    linnet_status *status = variants_compile_for(s->owner, e->shapes, &made);
    if (!status && !gains_a_device(s, made->schedule)) {
        status = UNSUPPORTED("%s", first_objection(&made->schedule->placement));
        variants_release(s->owner, made);
        made = NULL;
    }
    strbuf shapes = describe(s, e->shapes);
    lock_take(&s->lock);
    if (made && !s->shown) {
        s->shown = e;
        later_report_show(s->owner->report, made->schedule);
    }
    if (made)
        later_report_note(s->owner->report, "compiled for %s on %s", shapes.text,
                          made->schedule->description);
    else if (!s->needs_device)
        later_report_note(s->owner->report, "not compiled for %s: %s", shapes.text,
                          linnet_status_message(status));
    e->session = made;
    e->users--;
    /* A run that gets the error may be made again. */
    if (!made && s->needs_device)
        *e = (entry){e->shapes};
    s->compiling = s->compiling == e ? NULL : s->compiling;
    lock_drop(&s->lock);
    return status;
}

static void *compile_in_background(void *context) {
    sized_variants *s = context;
    call_scope call;
    stop_scope stop;
    call_scope_begin(&call, s->owner->memory_limit);
    stop_begin(&stop, &s->stop, 0, "compiling");
    linnet_status_free(call_scope_end(&call, stop_end(&stop, compile_entry(s, s->compiling))));
    return NULL;
}

/* Under the lock. The last thread has only to return. */
static void start_thread(sized_variants *s, entry *e) {
    join_thread(s);
    s->compiling = e;
    if (os_start_thread(&s->thread, compile_in_background, s)) {
        s->thread_process = os_process_id();
        os_name_thread(s->thread, "linnet compile");
    } else {
        s->compiling = NULL;
        *e = (entry){e->shapes, .session = e->replaced};
    }
}

static linnet_status *compile_now(sized_variants *s, const tensor *shapes) {
    TRY(lock_take_unless_stopped(&s->run_compiles));
    lock_take(&s->lock);
    entry *e = find(s, shapes) ? NULL : reserve(s, shapes);
    lock_drop(&s->lock);
    linnet_status *status = e ? compile_entry(s, e) : NULL;
    lock_drop(&s->run_compiles);
    return status;
}

/* ---- Running ---- */

/* The variant for these shapes, with one more user. If it is null, `*has_failed` says whether it
 * was tried. */
static entry *acquire(sized_variants *s, const tensor *shapes, bool *has_failed) {
    lock_take(&s->lock);
    entry *e = find(s, shapes);
    s->runs++;
    *has_failed = e && !e->session && !e->users;
    if (e)
        e->last_run = s->runs;
    e = e && e->session ? e : NULL;
    if (e)
        e->users++;
    lock_drop(&s->lock);
    return e;
}

static void release(sized_variants *s, entry *e) {
    lock_take(&s->lock);
    e->users--;
    lock_drop(&s->lock);
}

static void compile_later(sized_variants *s, const tensor *shapes, bool is_padded) {
    lock_take(&s->lock);
    bool is_first = !s->seen_count;
    if ((came_before(s, shapes) || is_first || is_padded) && !s->compiling && !find(s, shapes)) {
        entry *e = reserve(s, shapes);
        if (e)
            start_thread(s, e);
    }
    lock_drop(&s->lock);
}

/* Other runs may take the entry between its compile and its use, or be using all of them. */
static linnet_status *await_entry(sized_variants *s, const tensor *shapes, entry **out) {
    for (bool has_failed; !(*out = acquire(s, shapes, &has_failed)); os_yield()) {
        TRY(check_stop());
        TRY(compile_now(s, shapes));
    }
    return NULL;
}

static linnet_status *run_on(sized_variants *s, entry *e, const run_request *r) {
    linnet_status *status = session_run(e->session, r);
    release(s, e);
    return status;
}

/* Sets `*is_settled` unless the exact shapes should be tried. */
static linnet_status *try_padded(sized_variants *s, const run_request *r, const tensor *longer,
                                 bool *is_settled, bool *is_done) {
    if (!padding_is_harmless(s->padding, r->inputs, longer))
        return NULL;
    bool has_failed;
    entry *e = acquire(s, longer, &has_failed);
    if (!e && s->needs_device)
        has_failed = !status_ignore(await_entry(s, longer, &e));
    if (!e) {
        *is_settled = !has_failed;
        if (!has_failed)
            compile_later(s, longer, true);
        return NULL;
    }
    linnet_status *status = padding_run(s->padding, e->session, r, longer);
    release(s, e);
    /* The padding may be at fault, as when its positions lie beyond a table. */
    if (linnet_status_code(status) == LINNET_INVALID_ARGUMENT) {
        linnet_status_free(status);
        return NULL;
    }
    *is_settled = *is_done = true;
    return status;
}

static linnet_status *run_shapes(sized_variants *s, const run_request *r, const tensor *exact,
                                 tensor *longer, bool *is_done) {
    bool has_failed, is_settled = false;
    entry *e = acquire(s, exact, &has_failed);
    if (!e && padding_round_up(s->padding, r->inputs, longer))
        TRY(try_padded(s, r, longer, &is_settled, is_done));
    if (is_settled)
        return NULL;
    if (!e && s->needs_device)
        TRY(await_entry(s, exact, &e));
    if (!e)
        compile_later(s, exact, false);
    *is_done = e;
    return e ? run_on(s, e, r) : NULL;
}

/* The inputs' shapes, and room for as many more. The caller frees them. */
static tensor *shapes_of(const sized_variants *s, linnet_tensor *const *inputs) {
    tensor *shapes = calloc(2 * s->input_count, sizeof *shapes);
    for (size_t i = 0; shapes && i < s->input_count; i++)
        tensor_copy_shape(&shapes[i], &inputs[i]->view);
    return shapes;
}

/* The session's own schedule lists a device as declining only if that was preferred. */
static bool could_gain(const sized_variants *s) {
    const linnet_placement *report = &s->owner->schedule->placement;
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i]->declined_count)
            return true;
    return false;
}

linnet_status *sized_run(linnet_session *session, const run_request *r, bool *is_done) {
    sized_variants *s = session->sized;
    if (!could_gain(s))
        return NULL;
    tensor *shapes = shapes_of(s, r->inputs);
    NEED(shapes);
    linnet_status *status = run_shapes(s, r, shapes, shapes + s->input_count, is_done);
    free(shapes);
    return status;
}

linnet_status *sized_compile_for(linnet_session *session, linnet_tensor *const *inputs) {
    sized_variants *s = session->sized;
    if (!could_gain(s))
        return NULL;
    tensor *shapes = shapes_of(s, inputs);
    NEED(shapes);
    linnet_status *status = compile_now(s, shapes);
    free(shapes);
    if (s->needs_device || stop_due())
        return status;
    /* The placement has a note of it. */
    linnet_status_free(status);
    return NULL;
}
