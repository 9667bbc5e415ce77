/* The memory of the strings and containers that one run makes. Operators copy pointers to them as
 * they copy numbers, so what is dead is found by marking and sweeping. Nothing moves.
 *
 * A collection can happen at any allocation that counts against the memory limit. It keeps what the
 * roots reach, and all that the step under way has made. */
#ifndef LINNET_DEVICE_COLLECTOR_H
#define LINNET_DEVICE_COLLECTOR_H

#include "device/objects.h"

typedef struct object_marker object_marker;
typedef struct object_cell object_cell;

/* Marks all that a tensor's elements lead to, and the elements too if they are an item's. */
void mark_tensor(object_marker *m, const tensor *t);

/* One of a stack of holders of objects. It is the first field of what it speaks for. */
typedef struct object_root {
    const struct object_root *outer;
    /* Gives how many places it looked at. */
    size_t (*mark)(const struct object_root *self, object_marker *m);
} object_root;

/* Start from collector_init. */
typedef struct collector {
    region objects; /* to allocate from; first, so that the two convert */
    region lasting; /* for what cannot die before the run ends */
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
