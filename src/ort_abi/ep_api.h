/* The functions behind the slots of the tables that OrtApi leads to. */
#ifndef LINNET_PLUGIN_API_H
#define LINNET_PLUGIN_API_H

#include "ort/api.h"
#include "plugin/abi.h"

#define SLOT(name, type, parameters) type ort_##name parameters;
#include "plugin/compile_slots.def"
#include "plugin/editor_slots.def"
#include "plugin/ep_slots.def"
#include "plugin/interop_slots.def"
#undef SLOT

#endif
