/* linnet bench */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double WARM_UP_SECONDS = 0.2, TIMED_SECONDS = 2;
enum { FEWEST_RUNS = 5, MOST_RUNS = 200000, MOST_PROFILED_RUNS = 200 };

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double percentile(const double *sorted, size_t count, double percent) {
    return sorted[(size_t)ceil(percent / 100 * (double)count) - 1];
}

/* getrusage would also count the memory of the process that started this one. */
static double peak_resident_bytes(void) {
    FILE *file = fopen("/proc/self/status", "r");
    double peak = 0;
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtod(line + 6, NULL) * 1024;
    if (file)
        fclose(file);
    return peak;
}

static bool measure_latency(const arguments *args, workload *w, size_t *runs) {
    bool ran = true;
    for (double start = now(); ran && !args->runs && now() - start < WARM_UP_SECONDS;)
        ran = run_workload(w, NULL);
    size_t limit = args->runs ? (size_t)args->runs : MOST_RUNS, count = 0;
    double *ms = allocate(limit, sizeof *ms), total = 0;
    for (;
         ran && count < limit && (args->runs || count < FEWEST_RUNS || total < 1e3 * TIMED_SECONDS);
         count++) {
        double start = now();
        ran = run_workload(w, NULL);
        total += ms[count] = 1e3 * (now() - start);
    }
    qsort(ms, count, sizeof *ms, ascending);
    if (ran)
        print_line("Latency      p50 %.4g ms, p90 %.4g ms, p99 %.4g ms, min %.4g ms, mean %.4g ms "
                   "(%zu runs)",
                   percentile(ms, count, 50), percentile(ms, count, 90), percentile(ms, count, 99),
                   ms[0], total / (double)count, count);
    free(ms);
    *runs = count;
    return ran;
}

typedef struct {
    char *name, *kernel, *shape;
    double flops, median, *seconds;
} profiled_step;

typedef struct {
    profiled_step *steps;
    size_t capacity, next, run, runs;
} profile;

/* The same inputs always take the same steps, so a first run with no room counts them. */
static void record_step(void *context, const linnet_step *step) {
    profile *p = context;
    if (p->next++ >= p->capacity)
        return;
    profiled_step *s = &p->steps[p->next - 1];
    if (!s->name)
        *s = (profiled_step){format_text("%s", step->name), format_text("%s", step->kernel),
                             format_text("%s", dims_text(step->dims, NULL, step->rank).text),
                             step->flops, .seconds = allocate(p->runs, sizeof(double))};
    s->seconds[p->run] = step->seconds;
}

static void print_row(const profiled_step *s, double total) {
    phrase rate = {0};
    if (s->flops > 0 && s->median > 0)
        phrase_add(&rate, "%.1f", s->flops / s->median / 1e9);
    print_line("%9.4f %5.1f%% %8s  %-34s %-20s %s", 1e3 * s->median, 100 * s->median / total,
               rate.text, s->kernel, s->shape, s->name);
}

static void print_by_kernel(const profile *p, double total) {
    printf("\n%9s %6s %8s  %s\n", "ms", "share", "GFLOP/s", "all steps of");
    bool *counted = allocate(p->capacity, sizeof *counted);
    for (size_t i = 0; i < p->capacity; i++) {
        if (counted[i])
            continue;
        profiled_step sum = {"", p->steps[i].kernel, ""};
        for (size_t j = i; j < p->capacity; j++) {
            if (strcmp(p->steps[j].kernel, sum.kernel) != 0)
                continue;
            counted[j] = true;
            sum.flops += p->steps[j].flops;
            sum.median += p->steps[j].median;
        }
        print_row(&sum, total);
    }
    free(counted);
}

static void print_profile(const profile *p) {
    double total = 0;
    for (profiled_step *s = p->steps; s < p->steps + p->capacity; s++) {
        qsort(s->seconds, p->runs, sizeof(double), ascending);
        total += s->median = percentile(s->seconds, p->runs, 50);
    }
    printf("\n%9s %6s %8s  %-34s %-20s %s\n", "ms", "share", "GFLOP/s", "step", "shape", "node");
    for (size_t i = 0; i < p->capacity; i++)
        print_row(&p->steps[i], total);
    print_by_kernel(p, total);
}

static bool measure_steps(workload *w, size_t runs) {
    profile p = {.runs = min_size(runs, MOST_PROFILED_RUNS)};
    linnet_run_options options = {sizeof options, record_step, &p};
    bool ran = run_workload(w, &options);
    p.capacity = p.next;
    p.steps = allocate(p.capacity, sizeof *p.steps);
    for (; ran && p.run < p.runs; p.run++) {
        p.next = 0;
        ran = run_workload(w, &options);
    }
    if (ran)
        print_profile(&p);
    for (profiled_step *s = p.steps; s < p.steps + p.capacity; s++) {
        free(s->name);
        free(s->kernel);
        free(s->shape);
        free(s->seconds);
    }
    free(p.steps);
    return ran;
}

static bool measure(const arguments *args, workload *w, double load_seconds) {
    double start = now();
    if (!run_workload(w, NULL))
        return false;
    double first_seconds = now() - start;
    int threads = linnet_session_threads(w->session);
    print_line("Device       %s, %d thread%s", linnet_session_device(w->session), threads,
               threads == 1 ? "" : "s");
    for (size_t i = 0; i < w->feeds.count; i++)
        if (w->inputs[i])
            print_line("Input        %s: %s", w->feeds.at[i]->name, tensor_text(w->inputs[i]).text);
    print_line("Load time    %.4g ms", 1e3 * load_seconds);
    print_line("First run    %.4g ms", 1e3 * first_seconds);
    size_t runs;
    if (!measure_latency(args, w, &runs))
        return false;
    print_line("Peak memory  %s resident", bytes_text(peak_resident_bytes()).text);
    return !args->profile || measure_steps(w, runs);
}

bool bench_command(const arguments *args) {
    workload w;
    double start = now();
    bool done = load_workload(args->target, &w);
    double reading = now() - start;
    done = done && gather_inputs(args, true, &w);
    start = now();
    done = done && start_workload(args, &w) && measure(args, &w, reading + now() - start);
    close_workload(&w);
    return done;
}
