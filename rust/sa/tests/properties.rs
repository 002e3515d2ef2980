// SPDX-License-Identifier: GPL-2.0

//! Each parser on noise, and on valid input that is damaged in a few places.

use crate::{damage::damaged, fabric::path_to, lookup::node, parsers};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use sa::record::Record;
use zerocopy::IntoBytes;

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_are_a_record_that_survives_the_wire(bytes in vec(any::<u8>(), 0..160)) {
        parsers::record(&bytes);
    }

    #[test]
    fn only_a_matching_reply_is_accepted(request: u8, changes in damaged(vec![0; 248])) {
        parsers::reply(&[vec![request], changes].concat());
    }

    #[test]
    fn a_report_counts_once_and_only_from_the_sa(changes in damaged(vec![0; 256])) {
        parsers::report(&changes);
    }

    #[test]
    fn only_a_whole_question_of_the_kernel_is_served(changes in damaged(vec![0; 152])) {
        parsers::kernel_message(&changes);
    }

    #[test]
    fn a_search_ends_whatever_the_sa_says(
        choices: [u8; 2],
        paths in damaged([3, 3, 4].map(|host| path_to(host).emit()).as_bytes().to_vec()),
    ) {
        parsers::multipath(&[&choices[..], &paths].concat());
    }

    #[test]
    fn no_identity_has_an_impossible_lid(bytes in damaged([node(8).emit().as_bytes(), &[0; 4]].concat())) {
        parsers::identity(&bytes);
    }
}
