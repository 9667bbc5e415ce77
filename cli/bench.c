/* linnet bench */
#include "profile.h"

#include "platform/clock.h"
#include "platform/process.h"

#include <stdlib.h>
#include <string.h>

static const double WARM_UP_SECONDS = 0.2, TIMED_SECONDS = 2;
enum { FEWEST_RUNS = 5, MOST_RUNS = 200000, DIGITS = 6 };

/* Times are in milliseconds. */
typedef struct {
    double load, first, p50, p90, p99, least, mean;
    size_t runs, peak_bytes;
} figures;

static bool measure_latency(const arguments *args, workload *w, figures *f) {
    bool ran = true;
    for (double start = os_seconds(); ran && !args->runs && os_seconds() - start < WARM_UP_SECONDS;)
        ran = run_workload(w, NULL);
    size_t limit = args->runs ? (size_t)args->runs : MOST_RUNS, count = 0;
    double *ms = allocate(limit, sizeof *ms), total = 0, enough = 1e3 * TIMED_SECONDS;
    for (; ran && count < limit && (args->runs || count < FEWEST_RUNS || total < enough); count++) {
        progress_reach(args->runs ? (double)count / (double)limit : total / enough);
        double start = os_seconds();
        ran = run_workload(w, NULL);
        total += ms[count] = 1e3 * (os_seconds() - start);
    }
    sort_numbers(ms, count);
    if (ran)
        *f = (figures){f->load,
                       f->first,
                       percentile(ms, count, 50),
                       percentile(ms, count, 90),
                       percentile(ms, count, 99),
                       ms[0],
                       total / (double)count,
                       count};
    free(ms);
    return ran;
}

static bool measure(const arguments *args, workload *w, figures *f) {
    progress_begin("Timing");
    double start = os_seconds();
    bool ran = run_workload(w, NULL);
    f->first = 1e3 * (os_seconds() - start);
    ran = ran && measure_latency(args, w, f);
    f->peak_bytes = os_peak_memory();
    return ran;
}

static void print_figures(const workload *w, const figures *f) {
    int threads = linnet_session_threads(w->session);
    print_line("Device       %s, %d thread%s", linnet_session_device(w->session), threads,
               threads == 1 ? "" : "s");
    for (size_t i = 0; i < w->feeds.count; i++)
        if (w->inputs[i])
            print_line("Input        %s: %s", w->feeds.at[i]->name, tensor_text(w->inputs[i]).text);
    print_line("Load time    %.4g ms", f->load);
    print_line("First run    %.4g ms", f->first);
    print_line("Latency      p50 %.4g ms, p90 %.4g ms, p99 %.4g ms, min %.4g ms, mean %.4g ms "
               "(%zu runs)",
               f->p50, f->p90, f->p99, f->least, f->mean, f->runs);
    print_line("Peak memory  %s resident", bytes_text((double)f->peak_bytes).text);
}

/* `p` may be null. */
static void print_json(const workload *w, const figures *f, const profile *p) {
    json j = json_report();
    json_text(&j, "device", linnet_session_device(w->session));
    json_whole(&j, "threads", linnet_session_threads(w->session));
    json_real(&j, "load_ms", f->load, DIGITS);
    json_real(&j, "first_run_ms", f->first, DIGITS);
    json_size(&j, "runs", f->runs);
    json_open(&j, "latency_ms", '{');
    json_real(&j, "p50", f->p50, DIGITS);
    json_real(&j, "p90", f->p90, DIGITS);
    json_real(&j, "p99", f->p99, DIGITS);
    json_real(&j, "min", f->least, DIGITS);
    json_real(&j, "mean", f->mean, DIGITS);
    json_close(&j, '}');
    json_size(&j, "peak_resident_bytes", f->peak_bytes);
    if (p)
        json_profile(&j, w, p);
    else
        json_feeds(&j, "feeds", w);
    json_close(&j, '}');
}

static bool report(const arguments *args, workload *w, const figures *f) {
    if (!args->json)
        print_figures(w, f);
    profile p = {0};
    bool done = (!args->profile && !args->trace_path) || measure_steps(w, f->runs, &p);
    done = done && (!args->trace_path || write_trace(args->trace_path, args->target, &p));
    if (done && args->json)
        print_json(w, f, args->profile ? &p : NULL);
    if (done && !args->json && args->trace_path)
        print_line("Trace        %s", args->trace_path);
    if (done && !args->json && args->profile)
        print_profile(&p);
    free_profile(&p);
    return done;
}

bool bench_command(const arguments *args) {
    workload w;
    double start = os_seconds();
    bool done = load_workload(args, args->target, &w);
    double reading = os_seconds() - start;
    done = done && gather_inputs(args, true, &w);
    start = os_seconds();
    done = done && start_workload(args, &w);
    figures f = {1e3 * (reading + os_seconds() - start)};
    done = done && measure(args, &w, &f) && report(args, &w, &f);
    close_workload(&w);
    return done;
}
