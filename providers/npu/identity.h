/* Which build of the compiler a blob comes from. */
#ifndef LINNET_NPU_IDENTITY_H
#define LINNET_NPU_IDENTITY_H

#include "cache.h"
#include "driver.h"

digest add_compiler_identity(digest key, const npu_driver *d);

#endif
