/* Nodes that the compiler has failed on, although its query listed their layers. */
#ifndef LINNET_NPU_REFUSALS_H
#define LINNET_NPU_REFUSALS_H

#include "compiler.h"
#include "ir/translate.h"

/* A list that only grows. Any thread may read it and add to it. */
typedef struct refusal *_Atomic refusal_list;

void refusals_free(refusal_list *list);
/* Gives each node on the list its reason, which lasts as long as the list. `forms` are from
 * find_objections. */
void refusals_apply(refusal_list *list, const linnet_graph *g, const digest *forms,
                    const char **reasons);

/* A part that is being compiled. */
typedef struct {
    npu_context *context;
    const linnet_graph *g;
    refusal_list *list;
    cache_folder caches;
    digest key; /* the part's */
} refusal_search;

/* After a failed compile, finds the node at fault if there is one, and adds it to the list and the
 * cache. */
void refusal_find(const refusal_search *s);
/* If the cache knows of such a node, adds it to the list and fails. */
linnet_status *refusal_recall(const refusal_search *s);

#endif
