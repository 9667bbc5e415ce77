/* Decides whether a short run is quicker without the workers, by timing it both ways now and then.
 * Handing work over costs from a fraction of a microsecond to tens of them, by processor and by
 * whether the workers sleep between calls, so no fixed threshold is right. Results are the same. */
#ifndef LINNET_EXEC_SOLO_TRIAL_H
#define LINNET_EXEC_SOLO_TRIAL_H

#include <stdbool.h>

/* All zero at first. */
typedef struct {
    double elapsed; /* seconds in this period's runs */
    double best_shared, best_alone;
} solo_trial;

/* Whether the next run should do without workers. */
bool solo_trial_is_alone(const solo_trial *t);
/* Takes the time of that run. */
void solo_trial_record(solo_trial *t, double seconds);

#endif
