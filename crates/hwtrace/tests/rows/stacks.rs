//! Copied stacks, unwound through a recording's mappings.

use hwtrace::abi::{
    Body, CpuMode, Endian, Misc, Mmap, RegisterAbi, Registers, SampleType, UserStack, Words,
};
use hwtrace::regs::Arch;
use hwtrace::unwind::End;
use hwtrace::{Finder, Recording, StackEnd, StackFrame};
use hwtrace_testkit::elf::{Cfi, CfiOp, ElfBuilder, Machine};
use hwtrace_testkit::{Container, Program, Setup, Story};

use crate::support::*;

const MAIN: u64 = BIAS + 0x1000;
const LEAF: u64 = BIAS + 0x1040;

/// `main` is the root if `has_tables`, and calls `leaf`, which is only a `ret`.
fn app(has_tables: bool) -> Program {
    let elf = ElfBuilder::new(Machine::Aarch64).pie(true).function("main", 0x40);
    let elf = elf.code("leaf", &0xd65f_03c0u32.to_le_bytes());
    let cfi = Cfi::new(Machine::Aarch64).function(0x1000..0x1040, [(0, CfiOp::Undefined(30))]);
    let name = if has_tables { ".debug_frame" } else { ".comment" };
    Program::from_elf(
        &format!("/bin/app-{has_tables}"),
        BIAS,
        elf.section(name, &cfi.debug_frame()),
    )
}

fn story(container: Container) -> Story {
    let fields = SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
    let mut setup = Setup { container, ..Setup::without_trace() }.sampling("cycles", 100, fields);
    (setup.sampled[0].attr.sample_regs_user, setup.sampled[0].attr.sample_stack_user) =
        (0xf << 29, 8);
    let mut story = Story::new(setup);
    story.at(1).map(SERVER, &app(true));
    story
}

fn words(values: &[u64]) -> Words<'static> {
    let bytes: Vec<_> = values.iter().flat_map(|it| it.to_le_bytes()).collect();
    Words::new(bytes.leak(), Endian::Little)
}

fn sample(story: &mut Story, time: u64, chain: &[u64], valid: u64) {
    story.at(time).sample_with("cycles", SERVER, LEAF, |sample| {
        sample.callchain = Some(words(chain));
        let values = words(&[0, MAIN + 8, 0xffff_f000_0000, LEAF]);
        sample.user_registers = Some(Registers::new(RegisterAbi::BITS_64, values));
        sample.user_stack = Some(UserStack { bytes: &[0; 8], valid });
    });
}

fn stacks(recording: &Recording<'_>) -> Vec<(Vec<StackFrame>, StackEnd)> {
    let mut stacks = recording.stacks();
    let of =
        |row: hwtrace::Row| stacks.of(row.as_sample()?).map(|it| (it.frames().to_vec(), it.end()));
    recording.rows().filter_map(of).collect()
}

#[test]
fn frames_stay_equal_while_only_data_is_mapped_and_follow_new_code() {
    let mut story = story(Container::File);
    sample(&mut story, 10, &[], 8);
    let (pid, tid, path) = (SERVER.pid, SERVER.tid, b"[heap]");
    let heap = Mmap { pid, tid, start: 0x10_0000, length: 0x1000, offset: 0, details: None, path };
    for time in [20, 30] {
        story.at(time).record(
            SERVER,
            Misc::from(CpuMode::USER) | Misc::MMAP_DATA,
            Body::Mmap(heap),
        );
        sample(&mut story, time + 1, &[], 8);
    }
    story.at(40).map(SERVER, &app(false));
    sample(&mut story, 50, &[], 8);

    let stacks = stacks(&open(story.finish()));
    let addresses: Vec<_> = stacks[0].0.iter().map(|frame| frame.ip().value()).collect();
    assert_eq!((addresses, stacks[0].1), (vec![LEAF, MAIN + 8], StackEnd::Unwound(End::Root)));
    assert_eq!([&stacks[1], &stacks[2]], [&stacks[0]; 2]);
    assert_eq!(stacks[3].1.name(), "no-tables");
}

#[test]
fn a_chain_is_kept_where_the_recorder_left_no_copy() {
    let mut story = story(Container::File);
    sample(&mut story, 10, &[LEAF, MAIN + 4, MAIN + 12], 0);
    let (frames, end) = stacks(&open(story.finish())).remove(0);
    assert_eq!((frames.len(), end), (3, StackEnd::CallChain));
}

#[test]
fn a_chain_of_frame_pointers_gains_a_leafs_caller_from_the_link_register() {
    let fields = SampleType::CALLCHAIN | SampleType::REGS_USER;
    let mut setup = Setup::without_trace().sampling("cycles", 100, fields);
    setup.sampled[0].attr.sample_regs_user = 1 << 30;
    let mut story = Story::new(setup);
    story.at(1).map(SERVER, &app(true)).at(10).sample_with("cycles", SERVER, LEAF, |sample| {
        sample.callchain = Some(words(&[LEAF, MAIN + 12]));
        sample.user_registers = Some(Registers::new(RegisterAbi::BITS_64, words(&[MAIN + 8])));
    });
    let (frames, _) = stacks(&open(story.finish())).remove(0);
    let addresses: Vec<_> = frames.iter().map(|frame| frame.ip().value()).collect();
    assert_eq!(addresses, [LEAF, MAIN + 8, MAIN + 12]);
}

#[test]
fn binaries_give_the_architecture_that_a_killed_recorder_did_not() {
    let mut story = story(Container::Killed);
    sample(&mut story, 10, &[], 8);
    let (disk, nothing) = (story.finish().write(), tempfile::tempdir().unwrap());
    let recording =
        Recording::open(&disk).unwrap().with_finder(Finder::new().symfs(nothing.path()));
    assert_eq!((recording.arch(), stacks(&recording)[0].1), (None, StackEnd::UnknownArch));
    let recording = recording.with_finder(Finder::new().symfs(disk.symfs()));
    assert_eq!((recording.arch(), stacks(&recording)[0].1.name()), (Some(Arch::Aarch64), "root"));
}
