#include "profile.h"

#include "platform/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A loop can take any number of steps, so this bounds the profile's memory. */
enum { MOST_RUNS = 200, MOST_STEPS = 100000, MOST_SPANS = 2000000, DIGITS = 6 };

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_numbers(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, ascending);
}

double percentile(const double *sorted, size_t count, double percent) {
    return sorted[(size_t)ceil(percent / 100 * (double)count) - 1];
}

/* ---- Measuring ---- */

typedef struct {
    profile *p;
    size_t next;
    timing *timings;
} recorder;

static void list_step(void *context, const linnet_step *step) {
    recorder *r = context;
    profile *p = r->p;
    if (r->next++ >= MOST_STEPS)
        return;
    p->steps = grow(p->steps, p->count, sizeof *p->steps);
    p->steps[p->count++] =
        (profiled_step){format_text("%s", step->name),
                        format_text("%s", step->kernel),
                        format_text("%s", dims_text(step->dims, NULL, step->rank).text),
                        format_text("%s", step->device),
                        step->part,
                        step->node,
                        step->bytes_in_use,
                        step->tasks,
                        step->flops};
}

/* A model that branches at random may take other steps than were listed. Those are not timed. */
static void time_step(void *context, const linnet_step *step) {
    recorder *r = context;
    size_t at = r->next++;
    if (at < r->p->count && strcmp(r->p->steps[at].name, step->name) == 0)
        r->timings[at] = (timing){os_seconds(), step->seconds};
}

static void take_medians(profile *p) {
    double *seconds = allocate(p->run_count, sizeof *seconds);
    for (size_t i = 0; i < p->count; i++) {
        size_t taken = 0;
        for (size_t run = 0; run < p->run_count; run++)
            if (p->timings[run * p->count + i].end > 0)
                seconds[taken++] = p->timings[run * p->count + i].seconds;
        sort_numbers(seconds, taken);
        p->total += p->steps[i].median = taken ? percentile(seconds, taken, 50) : 0;
    }
    free(seconds);
}

bool measure_steps(workload *w, size_t runs, profile *p) {
    progress_begin("Timing each step");
    *p = (profile){0};
    recorder r = {p};
    double began = os_seconds();
    bool ran = run_workload(w, &(linnet_run_options){sizeof(linnet_run_options), list_step, &r});
    if (r.next > p->count)
        note("only the first %zu of %zu steps are profiled", p->count, r.next);
    runs = runs ? runs : 3 + (size_t)(1 / fmax(os_seconds() - began, 1e-3));
    runs = min_size(min_size(runs, MOST_RUNS), MOST_SPANS / max_size(p->count, 1));
    p->runs = allocate(runs, sizeof(timing));
    p->timings = allocate(runs * p->count, sizeof(timing));
    for (; ran && p->run_count < runs; p->run_count++) {
        progress_reach((double)p->run_count / (double)runs);
        r = (recorder){p, 0, p->timings + p->run_count * p->count};
        began = os_seconds();
        ran = run_workload(w, &(linnet_run_options){sizeof(linnet_run_options), time_step, &r});
        double end = os_seconds();
        p->runs[p->run_count] = (timing){end, end - began};
    }
    take_medians(p);
    return ran;
}

void free_profile(profile *p) {
    for (size_t i = 0; i < p->count; i++) {
        free(p->steps[i].name);
        free(p->steps[i].kernel);
        free(p->steps[i].shape);
        free(p->steps[i].device);
    }
    free(p->steps);
    free(p->runs);
    free(p->timings);
}

/* ---- Showing ---- */

static void print_row(const profiled_step *s, double total) {
    strbuf rate = {0};
    if (s->flops > 0 && s->median > 0)
        strbuf_printf(&rate, "%.1f", s->flops / s->median / 1e9);
    print_line("%9.4f %5.1f%% %8s %9s  %-34s %-20s %s", 1e3 * s->median,
               total > 0 ? 100 * s->median / total : 0, rate.text,
               bytes_text((double)s->bytes_in_use).text, s->kernel, s->shape, s->name);
}

static void print_by_kernel(const profile *p) {
    printf("\n%9s %6s %8s %9s  %s\n", "ms", "share", "GFLOP/s", "at most", "all steps of");
    bool *counted = allocate(p->count, sizeof *counted);
    for (size_t i = 0; i < p->count; i++) {
        if (counted[i])
            continue;
        profiled_step sum = {"", p->steps[i].kernel, ""};
        for (size_t j = i; j < p->count; j++) {
            if (strcmp(p->steps[j].kernel, sum.kernel) != 0)
                continue;
            counted[j] = true;
            sum.flops += p->steps[j].flops;
            sum.median += p->steps[j].median;
            sum.bytes_in_use = max_size(sum.bytes_in_use, p->steps[j].bytes_in_use);
        }
        print_row(&sum, p->total);
    }
    free(counted);
}

void print_profile(const profile *p) {
    print_line("%s", "");
    print_line("%9s %6s %8s %9s  %-34s %-20s %s", "ms", "share", "GFLOP/s", "memory", "step",
               "shape", "node");
    for (size_t i = 0; i < p->count; i++)
        print_row(&p->steps[i], p->total);
    print_by_kernel(p);
}

void json_profile(json *j, const workload *w, const profile *p) {
    json_feeds(j, "feeds", w);
    json_size(j, "profiled_runs", p->run_count);
    json_open(j, "steps", '[');
    for (size_t i = 0; i < p->count; i++) {
        const profiled_step *s = &p->steps[i];
        json_open(j, NULL, '{');
        json_text(j, "name", s->name);
        json_text(j, "kernel", s->kernel);
        json_text(j, "shape", s->shape);
        json_text(j, "device", s->device);
        json_size(j, "part", s->part);
        if (s->node != LINNET_NONE)
            json_size(j, "node", s->node);
        json_real(j, "ms", 1e3 * s->median, DIGITS);
        json_real(j, "flops", s->flops, DIGITS);
        json_size(j, "bytes_in_use", s->bytes_in_use);
        json_size(j, "tasks", s->tasks);
        json_close(j, '}');
    }
    json_close(j, ']');
}
