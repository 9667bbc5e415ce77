/* The device code is one module. args.h lists its kernels. */
#include "attention/attention.cuh"
#include "conv/conv.cuh"
#include "elementwise/elementwise.cuh"
#include "movement/move.cuh"
#include "norm/norm.cuh"
#include "pool/pool.cuh"
#include "reduce/reduce.cuh"
#include "resample/sample.cuh"
