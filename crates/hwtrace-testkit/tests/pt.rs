//! The simulated trace of a fuzzer is sound, and has a real one's mix of packets.

use std::collections::HashSet;

use hwtrace_pt::{Packet, Packets};
use hwtrace_testkit::live::{self, Need};
use hwtrace_testkit::pt::{Libipt, Options, Program};

#[test]
fn libipt_finds_what_ran_within_the_filter() {
    let Some(libipt) = live::or_skip(Need::Libipt, Libipt::build()) else { return };
    for (seed, compresses_returns) in [(1, false), (2, true), (3, true)] {
        let program = Program::random(seed);
        let run =
            program.run_with(Options { compresses_returns, ..Options::fuzzer() }, seed, 20_000);
        let ran: Vec<_> = run.executed().iter().map(|step| step.ip).collect();
        assert!(libipt.instructions(0, run.trace(), run.code()).unwrap() == ran);
    }
}

#[test]
fn it_is_padded_leaves_the_filter_often_and_repeats_itself() {
    let program = Program::with_functions(1, 200);
    let run = program.run_with(Options::fuzzer(), 1, 200_000);
    let packets: Vec<_> = Packets::new(run.trace()).map(|span| span.packet().unwrap()).collect();
    let count = |is_kind: fn(&Packet) -> bool| packets.iter().filter(|it| is_kind(it)).count();
    let (tips, stops) =
        (count(|it| matches!(it, Packet::Tip(_))), count(|it| matches!(it, Packet::TipPgd(_))));
    assert!((tips / 8..tips).contains(&stops), "{stops} of {tips}");
    assert!(count(|it| *it == Packet::Pad) > stops);
    assert_eq!(count(|it| matches!(it, Packet::Vmcs(_))), count(|it| *it == Packet::Psb));

    let paths = |repeats| {
        let run = program.run_with(Options { repeats, ..Options::fuzzer() }, 1, 200_000);
        let ips: Vec<_> = run.executed().iter().map(|step| step.ip).collect();
        ips.split(|&ip| ip == ips[0]).collect::<HashSet<_>>().len()
    };
    assert!(paths(true) <= 257 && paths(false) > 2 * paths(true));
}
