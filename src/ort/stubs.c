#include "ort/stubs.h"

#include "ort/slots.def"
