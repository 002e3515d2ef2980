# SPDX-License-Identifier: GPL-2.0
# Before 0.70, bindgen checks a struct's size in a test, which nothing runs. Make the compiler check.
s/# \[test\] fn bindgen_test_layout_\w+ \(\) \{ (const UNINIT[^}]*as_ptr \(\) ; )?assert_eq ! \(([^,]*), ([0-9]+usize)/const _: () = assert!(\2 == \3); &/g
