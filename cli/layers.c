/* linnet check --layers: compares the values inside a model with those of the plain kernels.
 *
 * Making every value an output shows a faulty kernel at once. It also undoes fusions and may move
 * nodes between devices. If the fault goes away with that, the model is instead cut at one place at
 * a time, with only the values that cross the cut as outputs, and the place is found by bisection.
 */
#include "cli.h"

#include "platform/files.h"

#include <linnet/outline.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t producer;      /* the node's position plus one; 0 for an input or a constant */
    size_t last_consumer; /* likewise, of the last node that reads it on the way to an output */
    size_t port;          /* among the reference's outputs, plus one */
    bool depends_on_input;
    bool is_output;
} value_use;

typedef struct {
    const arguments *args;
    const char *path;
    workload model, reference;
    const linnet_outline *graph;
    value_use *uses;
    size_t compared;
    char *device;
} layer_check;

typedef struct {
    bool differs;
    size_t value;
    strbuf difference, device;
} mismatch;

/* As a cut: every value in the model becomes an output. */
static const size_t EVERYWHERE = SIZE_MAX;

static void find_uses(layer_check *s) {
    const linnet_outline *g = s->graph = linnet_model_outline(s->model.model);
    value_use *uses = s->uses = allocate(g->value_count, sizeof *uses);
    for (size_t i = 0; i < s->model.info->input_count; i++)
        uses[g->inputs[i]].depends_on_input = true;
    for (size_t i = 0; i < s->model.info->output_count; i++)
        uses[g->outputs[i]].is_output = true;
    for (size_t at = 0; at < g->node_count; at++) {
        const linnet_outline_node *n = g->nodes[at];
        bool depends_on_input = false;
        for (size_t i = 0; i < n->input_count; i++)
            depends_on_input |= n->inputs[i] != LINNET_NONE && uses[n->inputs[i]].depends_on_input;
        for (size_t i = 0; i < n->output_count; i++) {
            if (n->outputs[i] == LINNET_NONE)
                continue;
            uses[n->outputs[i]].producer = at + 1;
            uses[n->outputs[i]].depends_on_input = depends_on_input;
        }
    }
    for (size_t at = g->node_count; at--;) {
        const linnet_outline_node *n = g->nodes[at];
        bool is_live = false;
        for (const size_t *y = n->outputs; y < n->outputs + n->output_count; y++)
            is_live |= *y != LINNET_NONE && (uses[*y].is_output || uses[*y].last_consumer);
        for (const size_t *x = n->inputs; is_live && x < n->inputs + n->input_count; x++)
            if (*x != LINNET_NONE && !uses[*x].last_consumer)
                uses[*x].last_consumer = at + 1;
    }
}

/* The value behind each output of a model that is cut after `cut` nodes. The caller frees them. */
static size_t *values_at(const layer_check *s, size_t cut, size_t *count) {
    *count = s->model.info->output_count;
    size_t *values = allocate(*count + s->graph->value_count, sizeof *values);
    for (size_t i = 0; i < *count; i++)
        values[i] = s->graph->outputs[i];
    for (size_t v = 0; v < s->graph->value_count; v++) {
        const value_use *use = &s->uses[v];
        if (use->producer && use->last_consumer && use->depends_on_input && !use->is_output &&
            (cut == EVERYWHERE || (use->producer <= cut && cut < use->last_consumer)))
            values[(*count)++] = v;
    }
    return values;
}

/* Close `w` even on failure. */
static bool run_with_outputs(layer_check *s, const arguments *args, const size_t *values,
                             size_t count, workload *w) {
    const char **names = allocate(count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = s->graph->values[values[i]]->name;
    size_t own = s->model.info->output_count;
    linnet_load_options load = {sizeof load, s->path, .extra_outputs = names + own,
                                .extra_output_count = count - own};
    bool ran = load_workload_with(args, &load, w);
    free(names);
    linnet_tensor **none = w->inputs;
    w->inputs = s->model.inputs;
    w->is_quiet = s->device != NULL;
    ran = ran && start_workload(args, w);
    progress_begin("Running");
    ran = ran && run_workload(w, NULL);
    w->inputs = none;
    return ran;
}

static bool run_reference(layer_check *s) {
    arguments plain = *s->args;
    plain.session = (linnet_options){
        sizeof plain.session,     plain.session.env,
        plain.session.threads,    .plain = 1,
        .fixed_dims = plain.dims, .fixed_dim_count = plain.session.fixed_dim_count};
    size_t *values = values_at(s, EVERYWHERE, &s->compared);
    for (size_t i = 0; i < s->compared; i++)
        s->uses[values[i]].port = i + 1;
    bool ran = run_with_outputs(s, &plain, values, s->compared, &s->reference);
    free(values);
    return ran;
}

/* Null for an input or a constant that the model gives back as it is. */
static const linnet_outline_node *producer_of(const layer_check *s, size_t value) {
    size_t producer = s->uses[value].producer;
    return producer ? s->graph->nodes[producer - 1] : NULL;
}

static strbuf device_of(const linnet_session *session, const linnet_outline_node *n) {
    const linnet_placement *report = linnet_session_placement(session);
    const char *device = linnet_session_device(session);
    for (size_t i = 0; n && i < report->node_count; i++)
        if (strcmp(report->nodes[i]->name, n->name) == 0)
            device = report->nodes[i]->device;
    strbuf p = {0};
    strbuf_printf(&p, "%s", device);
    return p;
}

/* Finds the earliest value at a cut that differs. False if the model does not run. */
static bool compare_at(layer_check *s, size_t cut, mismatch *f) {
    size_t count;
    size_t *values = values_at(s, cut, &count);
    workload w;
    bool ran = run_with_outputs(s, s->args, values, count, &w);
    *f = (mismatch){0};
    for (size_t i = 0; ran && i < count; i++) {
        const value_use *use = &s->uses[values[i]];
        strbuf difference = {0};
        if (use->producer <= cut && (!f->differs || use->producer < s->uses[f->value].producer) &&
            !values_agree((tolerance){s->args->rtol, s->args->atol, .is_inner = true}, w.outputs[i],
                          s->reference.outputs[use->port - 1], &difference))
            *f = (mismatch){true, values[i], difference};
    }
    if (f->differs)
        f->device = device_of(w.session, producer_of(s, f->value));
    if (ran && !s->device)
        s->device = format_text("%s", linnet_session_device(w.session));
    close_workload(&w);
    free(values);
    return ran;
}

/* `f` comes in as the mismatch of the whole model. */
static bool bisect(layer_check *s, mismatch *f) {
    for (size_t good = 0, bad = s->uses[f->value].producer; good + 1 < bad;) {
        size_t cut = good + (bad - good) / 2;
        mismatch there;
        if (!compare_at(s, cut, &there))
            return false;
        good = there.differs ? good : cut;
        bad = there.differs ? s->uses[there.value].producer : bad;
        *f = there.differs ? there : *f;
    }
    return true;
}

typedef struct {
    mismatch first;
    bool outputs_agree, needs_neighbours;
} verdict;

static bool find_first_mismatch(layer_check *s, verdict *v) {
    mismatch whole;
    if (!run_reference(s) || !compare_at(s, s->graph->node_count, &whole) ||
        !compare_at(s, EVERYWHERE, &v->first))
        return false;
    v->outputs_agree = !whole.differs;
    v->needs_neighbours = whole.differs && !v->first.differs;
    if (v->needs_neighbours)
        v->first = whole;
    return !v->needs_neighbours || bisect(s, &v->first);
}

static void print_json(const layer_check *s, const verdict *v) {
    json j = json_report();
    json_text(&j, "device", s->device);
    json_size(&j, "values_compared", s->compared);
    json_bool(&j, "passed", !v->first.differs);
    json_bool(&j, "outputs_agree", v->outputs_agree);
    if (v->first.differs) {
        const linnet_outline_node *n = producer_of(s, v->first.value);
        json_open(&j, "first", '{');
        json_text(&j, "node", n ? n->name : NULL);
        json_text(&j, "operator", n ? n->kernel : NULL);
        json_text(&j, "device", v->first.device.text);
        json_text(&j, "value", s->graph->values[v->first.value]->name);
        json_text(&j, "difference",
                  v->first.difference.text + strspn(v->first.difference.text, ":, "));
        json_bool(&j, "only_with_neighbours", v->needs_neighbours);
        json_close(&j, '}');
    }
    json_close(&j, '}');
}

static void print_verdict(const layer_check *s, const verdict *v) {
    if (!v->first.differs) {
        print_line("All %zu values on %s agree with the plain kernels.", s->compared, s->device);
        return;
    }
    const linnet_outline_node *n = producer_of(s, v->first.value);
    if (n)
        print_line(
            "Node '%s' (%s, %zu of %zu) on %s is the first to depart from the plain kernels.",
            n->name, n->kernel, s->uses[v->first.value].producer, s->graph->node_count,
            v->first.device.text);
    print_line("  '%s'%s", s->graph->values[v->first.value]->name, v->first.difference.text);
    if (v->needs_neighbours)
        print_line("  It is right by itself, and departs when compiled with the nodes before it.");
    print_line("  The model's outputs %s.", v->outputs_agree ? "still agree" : "differ");
}

bool check_layers(const arguments *args) {
    os_file_info info;
    bool is_folder = os_path_info(args->target, &info) && info.kind == OS_FOLDER;
    char *path = format_text("%s%s", args->target, is_folder ? "/model.onnx" : "");
    char *stored = format_text("%s/test_data_set_0", args->target);
    layer_check s = {args, path};
    verdict v = {0};
    progress_begin("Loading the model");
    bool done =
        load_workload_with(args,
                           &(linnet_load_options){sizeof(linnet_load_options), path, .outline = 1},
                           &s.model) &&
        (!args->input_count && os_path_exists(stored) ? read_stored_inputs(stored, &s.model)
                                                      : gather_inputs(args, true, &s.model));
    if (done)
        find_uses(&s);
    done = done && find_first_mismatch(&s, &v);
    if (done)
        (args->json ? print_json : print_verdict)(&s, &v);
    close_workload(&s.reference);
    close_workload(&s.model);
    free(s.device);
    free(s.uses);
    free(stored);
    free(path);
    return done && !v.first.differs;
}
