#include "platform/processor.h"
