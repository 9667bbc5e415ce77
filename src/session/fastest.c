/* The policy that measures. Each candidate runs whole calls, from host tensors to host tensors. */
#include "session/choice_cache.h"

#include "base/stop.h"
#include "platform/clock.h"

#include <math.h>
#include <string.h>

/* A relative L2 error. It admits a device that computes in 16 bits, and no wrong answer. */
static const double AGREEMENT = 1e-2;
static const double TRIAL_SECONDS = 0.2;
enum { FEWEST_RUNS = 2, MOST_RUNS = 50 };

typedef struct {
    const schedule_request *request;
    linnet_tensor *const *samples;
    region memory;
    linnet_tensor **expected, **got; /* the CPU's outputs, and a candidate's */
    const char **notes;
    size_t note_count;
    schedule *best;
    const char *best_name;
    double best_seconds;
} contest;

/* A null device means the CPU alone. It is then a candidate, so no_cpu_fallback does not apply. */
static linnet_status *schedule_on(const schedule_request *request, device *d, schedule **out) {
    return schedule_create(request, &(selection){{&d, d != NULL}}, out);
}

static void release_outputs(const contest *c, linnet_tensor **outputs) {
    for (size_t i = 0; outputs && i < c->request->info->output_count; i++) {
        linnet_tensor_release(outputs[i]);
        outputs[i] = NULL;
    }
}

/* The first run makes the outputs and warms up. The quickest of the rest counts, as it has the
 * least noise. */
static linnet_status *time_runs(const contest *c, schedule *s, linnet_tensor **outputs,
                                double *seconds) {
    const linnet_run_options options = {0};
    TRY(schedule_run(s, &options, c->samples, outputs, NULL));
    *seconds = INFINITY;
    double end = os_seconds() + TRIAL_SECONDS;
    for (int run = 0; run < FEWEST_RUNS || (run < MOST_RUNS && os_seconds() < end); run++) {
        double start = os_seconds();
        TRY(schedule_run(s, &options, c->samples, outputs, NULL));
        *seconds = fmin(*seconds, os_seconds() - start);
    }
    return NULL;
}

static double relative_error(const tensor *got, const tensor *expected) {
    if (!tensor_same_shape(got, expected))
        return INFINITY;
    if (type_in(got->type, TYPES_OBJECT))
        return 0;
    double distance = 0, size = 0;
    for (size_t i = 0, count = tensor_count(got); i < count; i++) {
        double x = real_at(got, i), y = real_at(expected, i);
        if (x != y && !(isnan(x) && isnan(y)))
            distance += (x - y) * (x - y);
        if (isfinite(y))
            size += y * y;
    }
    return distance == 0 ? 0 : sqrt(distance / size);
}

static linnet_status *check_agreement(const contest *c) {
    const linnet_info *info = c->request->info;
    for (size_t i = 0; i < info->output_count; i++) {
        double error = relative_error(&c->got[i]->view, &c->expected[i]->view);
        if (!(error <= AGREEMENT))
            return status_new(LINNET_DEVICE_ERROR, "output '%s' differs from the CPU's by %.2g",
                              info->outputs[i]->name, error);
    }
    return NULL;
}

static linnet_status *measure(contest *c, device *d, schedule **s, double *seconds) {
    TRY(schedule_on(c->request, d, s));
    const linnet_placement *report = &(*s)->placement;
    if (d && (*s)->device_count == 1)
        return UNSUPPORTED("it takes no node%s%s", report->node_count ? ": " : "",
                           report->node_count ? report->nodes[0]->declined->value : "");
    TRY(time_runs(c, *s, d ? c->got : c->expected, seconds));
    return d ? check_agreement(c) : NULL;
}

static linnet_status *keep_note(contest *c, const char *note) {
    NEED(note && region_grow(&c->memory, &c->notes, c->note_count, sizeof note));
    c->notes[c->note_count++] = note;
    return NULL;
}

/* Only the best so far stays compiled. A device that fails is dropped; the CPU's failure is an
 * error.
 */
static linnet_status *try_candidate(contest *c, device *d) {
    const char *name = d ? d->info.name : "cpu";
    schedule *s = NULL;
    double seconds = INFINITY;
    linnet_status *failure = measure(c, d, &s, &seconds);
    release_outputs(c, c->got);
    if (!failure && seconds < c->best_seconds && (d || !c->request->options->no_cpu_fallback)) {
        schedule *beaten = c->best;
        c->best = s;
        c->best_name = name;
        c->best_seconds = seconds;
        s = beaten;
    }
    schedule_destroy(s);
    if (!failure)
        return keep_note(c, region_format(&c->memory, "%s took %.4g ms", name, 1e3 * seconds));
    if (stop_due())
        return failure;
    if (!d)
        return status_within(failure,
                             "cannot time the model; give sample inputs, or fix its free axes");
    const char *note =
        region_format(&c->memory, "%s is out: %s", name, linnet_status_message(failure));
    linnet_status_free(failure);
    return keep_note(c, note);
}

static linnet_status *hold_contest(contest *c, const selection *devices, digest key) {
    NEED(c->expected = REGION_NEW(&c->memory, linnet_tensor *, c->request->info->output_count));
    NEED(c->got = REGION_NEW(&c->memory, linnet_tensor *, c->request->info->output_count));
    TRY(try_candidate(c, NULL));
    for (size_t i = 0; i < devices->preferred.count; i++)
        TRY(try_candidate(c, devices->preferred.at[i]));
    TRY(check_stop());
    if (!c->best)
        return UNSUPPORTED("fallback to the CPU is turned off, and %s",
                           c->notes[c->note_count - 1]);
    for (size_t i = 0; i < c->note_count; i++)
        TRY(report_note(c->best, c->notes[i]));
    return choice_remember(c->request->env->caches, key, c->best_name)
               ? NULL
               : report_note(c->best, "the choice could not be stored");
}

/* Leaves `c->best` null if nothing is remembered, or if that device no longer works. */
static linnet_status *follow_memory(contest *c, const selection *devices, digest key) {
    strbuf name = choice_recall(c->request->env->caches, key);
    device *d = NULL;
    for (size_t i = 0; i < devices->preferred.count; i++)
        if (strcmp(devices->preferred.at[i]->info.name, name.text) == 0)
            d = devices->preferred.at[i];
    if (!d && strcmp(name.text, "cpu") != 0)
        return NULL;
    linnet_status_free(schedule_on(c->request, d, &c->best));
    if (c->best && d && c->best->device_count == 1) {
        schedule_destroy(c->best);
        c->best = NULL;
    }
    strbuf_printf(&name, " was fastest when this model was timed before");
    return c->best ? report_note(c->best, name.text) : NULL;
}

linnet_status *schedule_fastest(const schedule_request *request, const selection *devices,
                                linnet_tensor *const *samples, schedule **out) {
    contest c = {request, samples, .best_seconds = INFINITY};
    digest key;
    *out = NULL;
    TRY(choice_key(request, devices, samples, &key));
    linnet_status *status = follow_memory(&c, devices, key);
    if (!status && !c.best)
        status = hold_contest(&c, devices, key);
    release_outputs(&c, c.expected);
    region_free(&c.memory);
    if (status)
        schedule_destroy(c.best);
    *out = status ? NULL : c.best;
    return status;
}
