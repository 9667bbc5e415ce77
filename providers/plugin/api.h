/* The functions behind the slots of the tables that OrtApi leads to. */
#ifndef LINNET_ORT_PLUGIN_API_H
#define LINNET_ORT_PLUGIN_API_H

#include "ort/api.h"
#include "ort/plugin/abi.h"

#define SLOT(name, type, parameters) type ort_##name parameters;
#include "ort/plugin/compile_slots.def"
#include "ort/plugin/editor_slots.def"
#include "ort/plugin/ep_slots.def"
#include "ort/plugin/interop_slots.def"
#undef SLOT

#endif
