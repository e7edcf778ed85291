//! Damaged recordings may give errors and gaps, but no panic, hang or malformed output.

use std::cell::Cell;

use hwtrace::abi::{AuxFlags, Endian, SampleType};
use hwtrace::{Finder, Recording};
use hwtrace_testkit::etm::Sink;
use hwtrace_testkit::pt::Scope;
use hwtrace_testkit::{Clock, Container, Recorded, Setup, Simulation, Story, op, specimen};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::invariants::{self, Output};
use crate::support::*;

const CASES: u32 = 400;
/// Each case makes some of the outputs, which take turns.
const OUTPUTS_PER_CASE: usize = 3;

#[derive(Clone, Debug)]
enum Damage {
    Flip(Index, u8),
    /// Sizes, counts, offsets and times are aligned words, and fail at their extremes.
    Word(Index, u64),
    Remove(Index, usize),
    Repeat(Index, usize),
    Cut(Index),
}

fn damage() -> impl Strategy<Value = Damage> {
    let at = any::<Index>;
    let extremes =
        select(&[0, 1, 8, u32::MAX as u64, 1 << 32, 1 << 63, u64::MAX - 7, u64::MAX][..]);
    prop_oneof![
        6 => (at(), 0..8u8).prop_map(|(at, bit)| Damage::Flip(at, bit)),
        8 => (at(), extremes).prop_map(|(at, word)| Damage::Word(at, word)),
        1 => (at(), 1..64usize).prop_map(|(at, length)| Damage::Remove(at, length)),
        1 => (at(), 1..256usize).prop_map(|(at, length)| Damage::Repeat(at, length)),
        1 => at().prop_map(Damage::Cut),
    ]
}

impl Damage {
    fn apply(&self, bytes: &mut Vec<u8>) {
        let size = bytes.len();
        let span = |start: usize, length: usize| start..size.min(start + length);
        match *self {
            _ if size < 8 => {}
            Self::Flip(at, bit) => bytes[at.index(size)] ^= 1 << bit,
            Self::Word(at, word) => {
                bytes[span(8 * at.index(size / 8), 8)].copy_from_slice(&word.to_le_bytes());
            }
            Self::Remove(at, length) => drop(bytes.drain(span(at.index(size), length))),
            Self::Repeat(at, length) => {
                let span = span(at.index(size), length);
                let copy = bytes[span.clone()].to_vec();
                bytes.splice(span.end..span.end, copy);
            }
            Self::Cut(at) => bytes.truncate(at.index(size)),
        }
    }
}

fn survives_damage(recorded: Recorded) {
    let (sound, disk, opened) = (recorded.bytes(), recorded.write(), Cell::new(0));
    let outputs = Output::all();
    let turns = Vec::from_iter(outputs.chunks(OUTPUTS_PER_CASE));
    invariants::check(&open(recorded), sound.len(), &outputs);
    let config = Config { cases: CASES, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&prop::collection::vec(damage(), 1..8), |damages| {
        let mut bytes = sound.clone();
        damages.iter().for_each(|damage| damage.apply(&mut bytes));
        if let Ok(recording) = Recording::from_bytes(&bytes) {
            opened.set(opened.get() + 1);
            let recording = recording.with_finder(Finder::new().symfs(disk.symfs()));
            let turn = turns[opened.get() as usize % turns.len()];
            invariants::check(&recording, bytes.len(), turn);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(opened.get() > CASES / 2, "too few cases got past the header");
}

#[test]
fn a_file_of_every_kind_of_row() {
    survives_damage(one_of_each(Setup::default()).0);
}

#[test]
fn a_big_endian_pipe_with_the_clock_in_its_spe_header() {
    let (container, endian, clock) = (Container::Pipe, Endian::Big, Clock::InSpeHeader);
    survives_damage(one_of_each(Setup { container, endian, clock, ..Setup::default() }).0);
}

#[test]
fn a_killed_recording_of_a_busy_machine() {
    let setup = Setup { container: Container::Killed, ..Setup::default() };
    survives_damage(Simulation { cpus: 2, records: 30, setup, ..Simulation::default() }.run().0);
}

#[test]
fn timeless_snapshots_and_chunks_of_threads() {
    let setup = Setup { timestamps: false, ..Setup::default() };
    let mut story = Story::new(setup.without_fields(SampleType::TIME | SampleType::CPU));
    for round in 0..5 {
        story.map_range(SERVER, format!("/lib/{round}.so"), 0x1000..0x2000).fork(SERVER, WORKER);
        let trace = op::encode((0..3).map(|step| op::load(0x1000 + 4 * step, round << 8)));
        story.following(SERVER).trace(&trace).snapshot(100);
        story.following(WORKER).trace(&trace).report(AuxFlags::empty()).copy(20).copy(usize::MAX);
    }
    survives_damage(story.finish());
}

#[test]
fn spe_of_threads_that_share_a_line() {
    survives_damage(specimen::spe(Setup::default()));
}

#[test]
fn pt_with_the_kernel() {
    survives_damage(specimen::pt(Scope::CpusAndKernel));
}

#[test]
fn pt_of_threads() {
    survives_damage(specimen::pt(Scope::Threads));
}

#[test]
fn dwarf_stacks() {
    survives_damage(specimen::dwarf_stacks());
}

#[test]
fn branch_stacks() {
    survives_damage(specimen::branch_stacks());
}

#[test]
fn coresight() {
    survives_damage(specimen::coresight());
}

#[test]
fn etm_in_frames() {
    survives_damage(specimen::etm(Sink::Shared));
}

#[test]
fn ete_in_trbes() {
    survives_damage(specimen::etm(Sink::Trbe));
}
