/* The provider kit: Linnet's graph, shape rules, rewrites, memory planner and run loop, as a static
 * library for providers. docs/providers.md walks through it.
 *
 * The kit is source-level only: its headers change between versions. A provider that has been built
 * keeps working with later versions of Linnet, since it then meets them through provider.h alone.
 * Statuses pass between the kit and Linnet as they are, in both directions. Linnet's allocators do
 * not: use them only through linnet_host. */
#ifndef LINNET_KIT_KIT_H
#define LINNET_KIT_KIT_H

#include "base/call_scope.h"
#include "base/stop.h"
#include "exec/memory_plan.h"
#include "exec/program.h"
#include "passes/rewrite.h"

#include <linnet/provider.h>

/* Refuses a Linnet that is older than the kit. Call it first in linnet_provider_create. */
linnet_status *kit_check_host(const linnet_host *host);

/* ---- Graphs. The caller owns the result, which may outlive `source`. ----
 *
 * If Linnet's kit is this build, constants share Linnet's memory, and otherwise they are copied.
 * Either way, never write to their elements. */

/* The nodes are in the order of the source's. They are unbound, and only the inputs and constants
 * have types and shapes. */
linnet_status *kit_copy_graph(const linnet_graph *source, graph **out);
/* The same with shapes inferred, ready for rewrites. For `compile`, and once for each source. */
linnet_status *kit_open_graph(const linnet_graph *source, graph **out);
/* Whether Linnet lets go of the weights in kit_open_graph, so that dropping one frees it. */
bool kit_owns_weights(const linnet_graph *source);
/* Says that the weights have been read, so that pages of a mapped model can be given back. */
void kit_evict_files(const linnet_graph *source);

/* ---- Compiling under the caller's stop flag, time limit and memory limit ---- */

typedef struct {
    stop_scope *stop;
    call_scope *call;
} kit_scope;

/* Between these, on this thread, check_stop and the kit's buffers heed those limits. If Linnet's
 * kit is another build they do nothing, and Linnet checks the limits between parts. */
kit_scope kit_enter(const linnet_graph *source);
/* The same for a run, in a provider that has a run loop of its own. */
kit_scope kit_enter_run(const linnet_execution *execution);
void kit_leave(kit_scope outer);

/* ---- Executables ---- */

/* Shows the program's steps in outlines and profiles. It must last as long as the executable. */
void kit_show_program(linnet_executable *executable, const program *p);

/* ---- Linnet's side ---- */

/* What the `internal` of a linnet_graph points to. */
typedef struct {
    graph_part part;
    kit_scope scope;
} kit_source;

/* Null unless the executable shows a program that this build can read. */
const program *kit_shown_program(const linnet_executable *executable);

#endif
