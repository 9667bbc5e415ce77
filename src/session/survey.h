/* Counts what a model holds, and lists all of it that Linnet cannot run. */
#ifndef LINNET_SESSION_SURVEY_H
#define LINNET_SESSION_SURVEY_H

#include "onnx/read_model.h"

/* Fills in the rest of `file->info`. Only a model that is invalid gives an error. */
linnet_status *survey_model(model_file *file);

#endif
