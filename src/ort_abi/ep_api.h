/* The functions behind the slots of the tables that OrtApi leads to. */
#ifndef LINNET_ORT_ABI_EP_API_H
#define LINNET_ORT_ABI_EP_API_H

#include "ort_abi/api.h"
#include "ort_abi/ep_abi.h"

#define SLOT(name, type, parameters) type ort_##name parameters;
#include "ort_abi/compile_slots.def"
#include "ort_abi/editor_slots.def"
#include "ort_abi/ep_slots.def"
#include "ort_abi/interop_slots.def"
#undef SLOT

#endif
