/* Sessions of models that were built or changed with OrtModelEditorApi. */
#ifndef LINNET_ORT_EDITING_H
#define LINNET_ORT_EDITING_H

#include "ort/session.h"
#include "plugin/editor.h"

/* As session_finish. */
OrtStatus *session_finish_built(OrtSession *session, const OrtModel *model,
                                const OrtSessionOptions *given);
/* Accepts null. */
void draft_destroy(struct draft *d);

#endif
