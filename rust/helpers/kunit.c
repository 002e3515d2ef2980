// SPDX-License-Identifier: GPL-2.0

#include <kunit/test-bug.h>
#include <kunit/test.h>

void rdma_helper_kunit_skip(const char *reason)
{
	struct kunit *test = kunit_get_current_test();

	if (test)
		kunit_mark_skipped(test, "%s", reason);
}
