/* The time and memory of each step, over several runs. */
#ifndef LINNET_PROFILE_H
#define LINNET_PROFILE_H

#include "cli.h"

typedef struct {
    char *name, *kernel, *shape, *device;
    size_t part, node, bytes_in_use, tasks;
    double flops, median;
} profiled_step;

/* On the clock of os_seconds. A step that a run did not take has an end of 0. */
typedef struct {
    double end, seconds;
} timing;

typedef struct {
    profiled_step *steps;
    size_t count, run_count;
    timing *runs;
    timing *timings; /* those of the first run, then those of the second */
    double total;    /* of the medians */
} profile;

void sort_numbers(double *numbers, size_t count);
double percentile(const double *sorted, size_t count, double percent);

/* With 0 `runs`, as many as fit in about a second. Free the profile even on failure. */
bool measure_steps(workload *w, size_t runs, profile *p);
void free_profile(profile *p);
void print_profile(const profile *p);
/* Members of an open object. */
void json_profile(json *j, const workload *w, const profile *p);

/* ---- trace.c ---- */

bool write_trace(const char *path, const char *model, const profile *p);

#endif
