/* The reasons for finding no driver, with a folder in place of /dev/accel. */
#include "absence.h"
#include "support.h"

#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static void the_reason_follows_the_device_node(void **state) {
    char folder[] = "/tmp/linnet-accel-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_fails(explain_absence(folder), LINNET_NOT_FOUND, "this machine has no Intel NPU");
    strbuf file = {0};
    strbuf_printf(&file, "%s/accel0", folder);
    assert_int_equal(close(creat(file.text, S_IRUSR | S_IWUSR)), 0);
    assert_fails(explain_absence(folder), LINNET_NOT_FOUND, "install Intel's");
    assert_int_equal(chmod(file.text, S_IRUSR), 0);
    assert_fails(explain_absence(folder), LINNET_NOT_FOUND, "no permission to use");
    assert_int_equal(unlink(file.text) || rmdir(folder), 0);
    assert_fails(explain_absence(folder), LINNET_NOT_FOUND, "intel_vpu module");
    (void)state;
}

int main(void) {
    enum { SKIPPED = 77 };
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reason_follows_the_device_node)};
    uid_t user = geteuid();
    if (user == 0 && seteuid(NOBODY) != 0) {
        print_message("root may use any file, and cannot become another user here\n");
        return SKIPPED;
    }
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return seteuid(user) || failed;
}
