//! Every row of a busy machine, against the truth.

use hwtrace::abi::Endian;
use hwtrace_testkit::{Clock, Container, Setup, Simulation};

use crate::support::*;

#[track_caller]
fn check(simulation: Simulation) {
    let (recorded, truths) = simulation.run();
    let recording = open(recorded);
    let rows = operations(&recording);
    assert_eq!(rows.len(), simulation.records);
    for (row, truth) in rows.iter().zip(&truths) {
        assert_eq!(*row.record(), truth.record);
        assert_eq!((row.time(), row.cpu()), (Some(truth.time), Some(truth.cpu)));
        assert_eq!(
            (row.pid(), row.tid(), recording.thread_name(row.thread())),
            (Some(truth.task.pid), Some(truth.task.tid), Some(truth.comm)),
            "{truth:?}"
        );
        let expected = format!("{} {}+{:#x}", truth.dso, truth.symbol, truth.offset);
        assert_eq!(place(&recording, row.ip()), expected, "{truth:?}");
    }
    let killed = usize::from(simulation.setup.container == Container::Killed);
    assert_eq!((gaps(&recording).len(), recording.warnings().len()), (killed, killed));
}

#[test]
fn with_threads_from_switches() {
    check(Simulation::default());
}

#[test]
fn with_threads_from_context_packets() {
    check(Simulation { seed: 2, context_packets: true, ..Simulation::default() });
}

#[test]
fn on_any_number_of_cpus() {
    for cpus in [1, 2, 3, 7, 64, 300] {
        check(Simulation { seed: cpus.into(), cpus, records: 2000, ..Simulation::default() });
    }
}

#[test]
fn in_every_container_and_byte_order() {
    for container in [Container::File, Container::Pipe, Container::Killed] {
        for endian in [Endian::Little, Endian::Big] {
            let setup = Setup { container, endian, ..Setup::default() };
            check(Simulation { records: 1500, setup, ..Simulation::default() });
        }
    }
}

#[test]
fn under_the_seven_word_header() {
    let setup = Setup { clock: Clock::InSpeHeader, ..Setup::default() };
    check(Simulation { records: 1000, setup, ..Simulation::default() });
}
