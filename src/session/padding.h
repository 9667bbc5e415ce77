/* Running a model on inputs that are padded with zeros to a few lengths. */
#ifndef LINNET_SESSION_PADDING_H
#define LINNET_SESSION_PADDING_H

#include "session/session.h"

typedef struct padding padding;

/* `*out` stays null if no inputs could be padded. The rest accept that. */
linnet_status *padding_create(linnet_env *env, const graph *simplified, padding **out);
void padding_destroy(padding *p);
void padding_trim(padding *p);

/* Sets the shapes to pad to, one for each input. False if they are the inputs' own. */
bool padding_round_up(const padding *p, linnet_tensor *const *inputs, tensor *longer);
/* Whether the graph proves that these inputs, so padded, give their own outputs and padding. */
bool padding_is_harmless(const padding *p, linnet_tensor *const *inputs, const tensor *longer);
/* Pads the inputs, runs a session that was compiled for that, and crops its outputs. */
linnet_status *padding_run(const padding *p, linnet_session *session, const run_request *r,
                           const tensor *longer);

#endif
