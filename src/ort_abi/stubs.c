#include "ort/stubs.h"

#include "ort/slots.def"

#include "plugin/compile_slots.def"
#include "plugin/editor_slots.def"
#include "plugin/ep_slots.def"
#include "plugin/interop_slots.def"
