/* The families of tuned steps in this folder. */
#ifndef LINNET_CPU_EXTRA_CHOOSE_H
#define LINNET_CPU_EXTRA_CHOOSE_H

#include "cpu/cpu.h"
#include "cpu/kernels/lanes.h"

family_chooser choose_deform, choose_folds, choose_sampling;

#endif
