#include "ort/stubs.h"

#include "ort/slots.def"

#include "ort/plugin/compile_slots.def"
#include "ort/plugin/editor_slots.def"
#include "ort/plugin/ep_slots.def"
#include "ort/plugin/interop_slots.def"
