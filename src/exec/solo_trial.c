#include "exec/solo_trial.h"

#include <math.h>

/* Longer runs always repay their workers. */
static const double SHORT_SECONDS = 200e-6;
/* Each period begins with a trial of shared runs, and one of runs alone. After runs alone, the
 * cores' caches take some 100 shared runs to settle. Workers could not win a shorter trial. */
static const double TRIAL_SECONDS = 4e-3, PERIOD_SECONDS = 250e-3;
/* Shared runs vary more, so their best time flatters them. */
static const double LEAST_GAIN = 1.1;

static bool is_decided(const solo_trial *t) {
    return t->elapsed >= 2 * TRIAL_SECONDS;
}

bool solo_trial_is_alone(const solo_trial *t) {
    if (t->elapsed < TRIAL_SECONDS || t->best_shared > SHORT_SECONDS)
        return false;
    return !is_decided(t) || t->best_alone < LEAST_GAIN * t->best_shared;
}

static void keep_best(double *best, double seconds) {
    if (*best == 0 || seconds < *best)
        *best = seconds;
}

void solo_trial_record(solo_trial *t, double seconds) {
    /* With loops, the work may grow while the shapes stay the same. */
    bool has_grown = is_decided(t) && solo_trial_is_alone(t) && seconds > 2 * SHORT_SECONDS;
    if (!is_decided(t))
        keep_best(t->elapsed < TRIAL_SECONDS ? &t->best_shared : &t->best_alone, seconds);
    /* One run that was interrupted must not use up a trial. */
    t->elapsed += fmin(seconds, SHORT_SECONDS);
    if (t->elapsed >= PERIOD_SECONDS || has_grown)
        *t = (solo_trial){0};
}
