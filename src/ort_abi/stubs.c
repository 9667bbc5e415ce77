#include "ort_abi/stubs.h"

#include "ort_abi/slots.def"

#include "ort_abi/compile_slots.def"
#include "ort_abi/editor_slots.def"
#include "ort_abi/ep_slots.def"
#include "ort_abi/interop_slots.def"
