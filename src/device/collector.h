/* A garbage collector for the strings and containers of one run, used by that run's thread.
 * Operators copy pointers to these as they copy numbers, so there are no reference counts: it marks
 * and sweeps, and never moves an object.
 *
 * A collection can happen at any allocation that counts against the memory limit. It keeps what the
 * roots reach, and all that the current step has allocated. */
#ifndef LINNET_DEVICE_COLLECTOR_H
#define LINNET_DEVICE_COLLECTOR_H

#include "device/objects.h"

typedef struct object_marker object_marker;
typedef struct object_cell object_cell;

/* Marks every object that a tensor's elements reach, and the elements' own memory if the collector
 * allocated it. */
void mark_tensor(object_marker *m, const tensor *t);

/* A root set, in a stack of them. It is the first field of the struct that holds the objects. */
typedef struct object_root {
    const struct object_root *outer;
    /* Marks them, and returns the number of pointers that it scanned. */
    size_t (*mark)(const struct object_root *self, object_marker *m);
} object_root;

/* Start from collector_init. */
typedef struct collector {
    region objects; /* to allocate from; first, so that a pointer to it can be cast back */
    region lasting; /* for objects that are never collected before the run ends */
    const object_root *roots;
    size_t young;       /* cells made by the step under way; the run loop resets it */
    object_cell *cells; /* newest first */
    object_cell *kept;  /* this one and those after it are not collected */
    size_t count;       /* of the cells before that */
    size_t uncollected_bytes, recent_bytes, allowance;
} collector;

void collector_init(collector *c);
void collector_collect(collector *c);
/* Makes every object so far last until the reset. */
void collector_keep_all(collector *c);
/* Frees every object, and keeps some memory for the next run. */
void collector_reset(collector *c);
void collector_free(collector *c);

#endif
