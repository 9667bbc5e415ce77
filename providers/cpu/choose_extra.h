/* The families of tuned steps in this folder. */
#ifndef LINNET_CPU_CHOOSE_EXTRA_H
#define LINNET_CPU_CHOOSE_EXTRA_H

#include "cpu/cpu.h"
#include "cpu/microkernels/lanes.h"

family_chooser choose_deform, choose_folds, choose_sampling;

#endif
