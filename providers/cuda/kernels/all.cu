/* The device code is one module. args.h lists its kernels. */
#include "attention.cuh"
#include "elementwise.cuh"
#include "move.cuh"
#include "rows.cuh"
#include "window.cuh"
