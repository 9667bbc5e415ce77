/* What a small build holds. CMake writes built_operators.h from the list in LINNET_OPERATORS and
 * the rules in cmake/operator_needs.txt. */
#ifndef LINNET_OPS_BUILT_H
#define LINNET_OPS_BUILT_H

#include "platform/files.h"

#ifdef SMALL_BUILD
#include "built_operators.h"
#define IS_BUILT(name) BUILT_##name
#else
#define IS_BUILT(name) 1
/* Names, with a space before and after each. */
#define OPERATORS_LEFT_OUT ""
#endif

/* Without it, no session has a pool of weights. */
#define SHARES_WEIGHTS IS_BUILT(feature_shared_weights)

/* Without it, a device that needs fixed shapes gets only models that have them. */
#define COMPILES_FOR_SIZES (HAS_FILES && IS_BUILT(feature_npu_sizes))

#define HAS_OFFLINE_DEVICES (HAS_FILES && IS_BUILT(feature_npu_ir))

/* Rewrites need Cast in every build, but not for strings. */
#ifdef __wasm__
#define CASTS_STRINGS IS_BUILT(Cast_tuned)
#else
#define CASTS_STRINGS 1
#endif

/* Null for an operator, family or pass that is left out. The linker then drops its code. */
#define IF_BUILT(name, address) (IS_BUILT(name) ? (address) : NULL)

#endif
