/* What the test driver exports to tests. */
#ifndef LINNET_TESTS_NPU_CONTROL_H
#define LINNET_TESTS_NPU_CONTROL_H

#include <linnet/linnet.h>

/* How often this has happened since the driver was loaded. "live" counts the objects that exist. */
LINNET_EXPORT int test_npu_count(const char *event);
/* Loses the device, and every context that exists. */
LINNET_EXPORT void test_npu_lose(void);
/* As an MMU fault does: every context that exists fails each job from now on, with an unknown
 * error. The device's status stays good. */
LINNET_EXPORT void test_npu_fault(void);
/* Makes the call of this number fail, among the next that can. 0 for none. */
LINNET_EXPORT void test_npu_fail_call(int number);

#endif
