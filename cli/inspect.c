/* linnet inspect */
#include "page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PROPERTY = 100 };

static void print_ports(const char *title, const linnet_port *const *ports, size_t count) {
    int width = 0;
    for (size_t i = 0; i < count; i++)
        width = (int)max_int(width, (int64_t)min_size(strlen(ports[i]->name), 40));
    printf("\n%s\n", title);
    for (size_t i = 0; i < count; i++)
        print_line("  %-*s  %s", width, ports[i]->name, port_text(ports[i]).text);
    if (!count)
        print_line("  none");
}

static void print_operators(const linnet_info *info) {
    size_t nodes = 0;
    for (size_t i = 0; i < info->operator_count; i++)
        nodes += info->operators[i].count;
    printf("\nOperators (%zu nodes)\n", nodes);
    for (size_t i = 0; i < info->operator_count; i++)
        print_line("  %6zu  %s", info->operators[i].count, info->operators[i].name);
}

static void print_properties(const linnet_info *info) {
    if (info->property_count)
        printf("\nMetadata\n");
    for (const linnet_property *p = info->properties; p < info->properties + info->property_count;
         p++)
        print_line("  %s: %.*s%s", p->key, LONGEST_PROPERTY, p->value,
                   strlen(p->value) > LONGEST_PROPERTY ? "..." : "");
}

static void print_placement(const linnet_session *session) {
    const linnet_placement *report = linnet_session_placement(session);
    print_line("%s", "");
    print_line("Placement on %s (%zu nodes in %zu part%s, %zu by fallback)",
               linnet_session_device(session), report->node_count, report->part_count,
               report->part_count == 1 ? "" : "s", report->fallback_count);
    for (size_t i = 0; i < report->note_count; i++)
        print_line("  Note: %s", report->notes[i]);
    print_line("  %4s  %-12s %-20s %s", "part", "device", "operator", "node");
    for (size_t i = 0; i < report->node_count; i++) {
        const linnet_node_placement *n = report->nodes[i];
        print_line("  %4zu  %-12s %-20s %s", n->part, n->device, n->op_type, n->name);
        for (size_t j = 0; j < n->declined_count; j++)
            print_line("%10snot %s: %s", "", n->declined[j].key, n->declined[j].value);
    }
}

/* Only compiling tells, which a large model is spared unless it is compiled anyway. */
static bool may_pad_texts(const linnet_info *info) {
    enum { LARGEST_COMPILED = 1 << 30 };
    bool attends = false, has_tokens = false;
    for (size_t i = 0; i < info->operator_count; i++)
        attends |= strstr(info->operators[i].name, "Attention") ||
                   strcmp(info->operators[i].name, "Softmax") == 0;
    for (size_t i = 0; i < info->input_count; i++)
        has_tokens |= info->inputs[i]->rank == 2 && info->input_count > 1;
    return attends && has_tokens && !info->unsupported_count &&
           info->weight_bytes < LARGEST_COMPILED;
}

static void print_padding(const arguments *args, const workload *w) {
    linnet_session *own = NULL;
    linnet_options options = args->session;
    options.devices = "cpu";
    if (!w->session && may_pad_texts(w->info))
        linnet_status_free(linnet_session_create(w->model, &options, &own));
    const char *padding =
        own || w->session ? linnet_session_placement(own ? own : w->session)->padding : NULL;
    if (padding || own)
        print_line("On the CPU, padding is %s.",
                   padding ? padding : "computed, since no attention was recognised");
    linnet_session_release(own);
}

static void print_model(const arguments *args, const linnet_info *info) {
    print_line("Model     %s", args->target);
    print_line("Format    IR version %" PRId64 ", opset %" PRId64, info->ir_version, info->opset);
    if (*info->producer)
        print_line("Producer  %s %s", info->producer, info->producer_version);
    print_line("Size      %s file; %zu weights in %s",
               bytes_text((double)file_size(args->target)).text, info->weight_count,
               bytes_text((double)info->weight_bytes).text);
    print_ports("Inputs", info->inputs, info->input_count);
    if (info->overridable_count)
        print_ports("Inputs with defaults", info->overridables, info->overridable_count);
    print_ports("Outputs", info->outputs, info->output_count);
    print_operators(info);
    print_properties(info);
    printf(info->unsupported_count ? "\nUnsupported\n"
                                   : "\nEverything in this model is supported.\n");
    for (size_t i = 0; i < info->unsupported_count; i++)
        print_line("  %s", info->unsupported[i]);
}

static void print_json(const arguments *args, const workload *w, const profile *p) {
    json j = json_report();
    json_model(&j, args->target, w->info);
    if (w->session)
        json_placement(&j, w->session);
    if (args->profile)
        json_profile(&j, w, p);
    json_close(&j, '}');
}

static bool compile_and_measure(const arguments *args, workload *w, profile *p) {
    /* A model that cannot run still gets a page, of the graph in its file. */
    bool draws_steps = args->page_path && !w->info->unsupported_count;
    if (!args->placement && !args->profile && !args->save.path && !args->npu_ir_folder &&
        !draws_steps)
        return true;
    arguments drawn = *args;
    drawn.session.outline = draws_steps;
    if (args->npu_ir_folder)
        drawn.session.devices = "npu:offline,cpu";
    w->is_quiet = args->placement;
    return (!args->profile || gather_inputs(args, true, w)) && start_workload(&drawn, w) &&
           (!args->profile || measure_steps(w, 0, p));
}

static bool report_npu_ir(const arguments *args, const linnet_session *session) {
    const linnet_placement *report = linnet_session_placement(session);
    bool *is_written = allocate(report->part_count + 1, sizeof *is_written);
    size_t count = 0;
    for (size_t i = 0; i < report->node_count; i++) {
        const linnet_node_placement *n = report->nodes[i];
        count += !n->declined_count && !is_written[n->part];
        is_written[n->part] = true;
    }
    free(is_written);
    if (!count)
        return FAIL("the NPU would take no node%s%s", report->node_count ? ": " : "",
                    report->node_count ? report->nodes[0]->declined->value : "");
    note("wrote the IR of %zu part%s into %s", count, count == 1 ? "" : "s", args->npu_ir_folder);
    return true;
}

bool inspect_command(const arguments *args) {
    if (args->operators)
        return list_operators(args);
    workload w;
    profile p = {0};
    progress_begin("Loading the model");
    linnet_load_options load = {sizeof load, args->target, .outline = args->page_path != NULL};
    bool done = load_workload_with(args, &load, &w);
    if (done && !args->json && !args->page_path)
        print_model(args, w.info);
    done =
        done && compile_and_measure(args, &w, &p) && (!args->page_path || write_page(args, &w, &p));
    if (done && args->json)
        print_json(args, &w, &p);
    if (done && !args->json && !args->page_path)
        print_padding(args, &w);
    if (done && !args->json && args->placement)
        print_placement(w.session);
    if (done && !args->json && args->page_path)
        print_line("Wrote %s", args->page_path);
    else if (done && !args->json && args->profile)
        print_profile(&p);
    done = done && (!args->npu_ir_folder || report_npu_ir(args, w.session));
    free_profile(&p);
    close_workload(&w);
    return done;
}
