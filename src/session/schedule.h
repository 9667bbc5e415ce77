/* A model compiled for some devices: parts that run in order, and the tensors between them. */
#ifndef LINNET_SESSION_SCHEDULE_H
#define LINNET_SESSION_SCHEDULE_H

#include "platform/locks.h"
#include "session/partition.h"

#include <linnet/outline.h>

#define NO_OUTPUT SIZE_MAX

/* A device that runs some parts. The first is the CPU, whose memory is the host's. */
typedef struct {
    device *device;
    linnet_allocator *allocators[3]; /* by kind */
    size_t memory; /* the device whose memory it computes in: itself or the first */
} session_device;

typedef struct {
    size_t device_index;
    linnet_executable *executable;
    size_t *inputs, *outputs; /* slots */
    size_t input_count, output_count;
    size_t first_outlined; /* its first node in the outline */
} scheduled_part;

/* A tensor that enters or leaves a part or the model. The model's inputs come first. */
typedef struct {
    size_t last_part; /* that needs it */
    size_t output;    /* the first of the model's outputs that it is, or NO_OUTPUT */
    tensor t;         /* as inferred, with the elements of a constant */
    buffer *memory;
} scheduled_slot;

typedef struct schedule_run_state schedule_run_state;

typedef struct {
    region memory;
    const linnet_info *info;
    session_device *devices;
    scheduled_part *parts;
    scheduled_slot *slots;
    size_t *output_slots;
    /* For each output, one more than the index of the input that it may be written over. */
    size_t *updated_inputs;
    size_t device_count, part_count, slot_count;
    linnet_placement placement;
    const char *description;
    const linnet_outline *outline; /* null unless it was asked for */
    os_mutex lock;
    schedule_run_state *spare; /* under the lock */
} schedule;

/* What stays the same while a session tries one selection after another. */
typedef struct {
    linnet_env *env;
    const linnet_options *options; /* with `threads` settled */
    const linnet_info *info;
    graph *g;         /* simplified */
    const char *path; /* null for a model in memory */
    bool maps_files, threads_were_chosen;
    bool is_last; /* `g` is not compiled again, so its weights may go as they are packed */
} schedule_request;

linnet_status *schedule_create(const schedule_request *request, const selection *chosen,
                               schedule **out);
void schedule_destroy(schedule *s);
/* Frees what the next run can make again. Allocators keep their chunks. */
void schedule_trim(schedule *s);
void schedule_free_spare_states(schedule *s);

/* The arguments have been checked against the ports. With `overflow`, a value that leaves a
 * device's float16 fails the run, and is described there. */
linnet_status *schedule_run(schedule *s, const linnet_run_options *options,
                            linnet_tensor *const *inputs, linnet_tensor **outputs,
                            strbuf *overflow);

/* ---- placement.c ---- */

linnet_status *report_placement(const partition *p, schedule *s);
linnet_status *report_note(schedule *s, const char *text);
/* An error that lists the nodes on the CPU, if there are any and that is not allowed. */
linnet_status *refuse_fallback(const partition *p, bool no_cpu_fallback);

/* ---- save.c ---- */

linnet_status *save_partition(const schedule_request *request, partition *p);

/* ---- fastest.c ---- */

/* Times the CPU, and each of the devices with the CPU behind it. `samples` has one for each input.
 */
linnet_status *schedule_fastest(const schedule_request *request, const selection *devices,
                                linnet_tensor *const *samples, schedule **out);

#endif
