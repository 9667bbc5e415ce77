#ifndef LINNET_CPU_LAYERS_CHOOSE_H
#define LINNET_CPU_LAYERS_CHOOSE_H

#include "cpu/cpu.h"

family_chooser choose_recurrent;

#endif
