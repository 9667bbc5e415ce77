#include "exec/solo_trial.h"

/* Each period begins with a few shared runs and a few alone. */
enum { TRIAL_RUNS = 4, PERIOD = 512 };
/* Longer runs always repay their workers. */
static const double SHORT_SECONDS = 200e-6;
/* Shared runs vary more, so their best time flatters them. */
static const double LEAST_GAIN = 1.1;

bool solo_trial_is_alone(const solo_trial *t) {
    if (t->runs < TRIAL_RUNS || t->best_shared > SHORT_SECONDS)
        return false;
    return t->runs < 2 * TRIAL_RUNS || t->prefers_alone;
}

static void keep_best(double *best, double seconds) {
    if (*best == 0 || seconds < *best)
        *best = seconds;
}

void solo_trial_record(solo_trial *t, double seconds) {
    if (t->runs < TRIAL_RUNS) {
        keep_best(&t->best_shared, seconds);
    } else if (t->runs < 2 * TRIAL_RUNS) {
        keep_best(&t->best_alone, seconds);
        t->prefers_alone = t->best_alone < LEAST_GAIN * t->best_shared;
    }
    /* With loops, the work may grow while the shapes stay the same. */
    bool has_grown =
        t->runs >= 2 * TRIAL_RUNS && solo_trial_is_alone(t) && seconds > 2 * SHORT_SECONDS;
    if (++t->runs == PERIOD || has_grown)
        *t = (solo_trial){0};
}
