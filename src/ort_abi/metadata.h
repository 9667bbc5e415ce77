/* What a model says of itself. */
#ifndef LINNET_ORT_ABI_METADATA_H
#define LINNET_ORT_ABI_METADATA_H

#include "ort_abi/api.h"

/* A copy, which ort_ReleaseModelMetadata releases. */
OrtStatus *metadata_create(const linnet_info *info, OrtModelMetadata **out);

#endif
