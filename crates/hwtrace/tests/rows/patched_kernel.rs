//! A kernel that changes its own code, and adds to it, while it is traced.

use std::collections::HashSet;

use hwtrace::abi::{Body, CpuMode, Encoder, Endian, Ksymbol, Misc, Mmap, TextPoke};
use hwtrace::pt::Ip;
use hwtrace::pt::Packet::{self, *};
use hwtrace::{Recording, Time, Warning};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::pt::Options;
use hwtrace_testkit::{Container, Program, Setup, Story, Task};

use crate::pt_side_band::{SKEW, STOP, at, encode, outline, psb, setup, story};
use crate::regions::{SPIN, tnt, walked};
use crate::support::{SERVER, open};

const NOP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];
/// Over the `SYSRET` that follows it.
const JUMP: [u8; 5] = [0xe9, 3, 0, 0, 0];
const SYSRET: [u8; 3] = [0x48, 0x0f, 0x07];
const MODULE_AREA: u64 = 0xffff_ffff_c000_0000;

/// `key` begins a page with this instruction, which `lead` runs into. `spin` is pages away.
fn kernel(site: [u8; 5]) -> Program {
    let elf = ElfBuilder::new(Machine::X86_64).base(0xffff_ffff_8100_0000).label("_text");
    let elf = elf.code("spin", &[&SPIN[..], &SYSRET, &[0xcc; 0x1feb]].concat());
    let elf = elf.code("lead", &[0x90; 16]).code("key", &[&site[..], &SYSRET].concat());
    Program::from_elf("/vmlinux", 0, elf.code("slow", &[&SYSRET[..], &[0xcc; 0x3000]].concat()))
}

fn traced(kernel: &Program) -> Story {
    let mut story = story(setup(Options::default()));
    story.map_kernel(kernel);
    story
}

fn poke(story: &mut Story, time: u64, address: u64, old: &[u8], new: &[u8]) {
    story.at(time).record(
        SERVER,
        CpuMode::KERNEL.into(),
        Body::TextPoke(TextPoke { address, old, new }),
    );
}

fn add_function(story: &mut Story, time: u64, name: &str, length: u32) {
    let symbol = Ksymbol { address: MODULE_AREA, length, kind: 1, flags: 0, name: name.as_bytes() };
    story.at(time).record(SERVER, Misc::empty(), Body::Ksymbol(symbol));
}

fn run(story: &mut Story, time: u64, flow: &[Packet]) {
    story.trace(&psb(time)).trace(&encode(flow));
}

fn flow(recording: &Recording<'_>) -> String {
    outline(recording).replace("trace-start ", "")
}

#[test]
fn a_static_key_is_followed_both_ways_whenever_the_kernel_was_copied() {
    for copied in [NOP, JUMP] {
        let kernel = kernel(copied);
        let (mut story, key) = (traced(&kernel), kernel.address("key"));
        poke(&mut story, 20_000, key, &NOP, &JUMP);
        poke(&mut story, 40_000, key, &JUMP, &NOP);
        story.trace(&psb(5000));
        for time in [10_000, 30_000, 50_000] {
            story.trace(&encode(&[Tsc(SKEW + time), TipPge(at(&kernel, "lead", 0)), STOP]));
        }
        let recording = open(story.finish());
        assert_eq!(flow(&recording), "sysret:key jump:key sysret:slow sysret:key");
        let code = |time| recording.code(recording.timeline().kernel_address(Time(time), key));
        assert_eq!([19_999, 20_000].map(code), [Some(&NOP[..]), Some(&JUMP[..])]);
    }
}

#[test]
fn a_loop_that_is_running_takes_the_patch_at_its_time() {
    // The loop is `key` and a branch back to it. The patch jumps over that branch.
    let elf = ElfBuilder::new(Machine::X86_64).base(0xffff_ffff_8100_0000).label("_text");
    let elf = elf.code("key", &[&NOP[..], &[0x75, 0xf9, 0xcc], &SYSRET, &[0xcc; 0x200]].concat());
    let kernel = Program::from_elf("/vmlinux", 0, elf);
    let mut story = traced(&kernel);
    poke(&mut story, 20_000, kernel.address("key"), &NOP, &JUMP);
    run(
        &mut story,
        5000,
        &[TipPge(at(&kernel, "key", 0)), tnt("TT"), Tsc(SKEW + 25_000), tnt("T"), STOP],
    );
    assert_eq!(flow(&open(story.finish())).replace("conditional:key ", ""), "jump:key sysret:key");
}

#[test]
fn only_the_page_that_was_poked_is_decoded_again() {
    let kernel = kernel(NOP);
    let (mut story, key) = (traced(&kernel), kernel.address("key"));
    // More places than a mapping can have parts.
    for round in 1..=100 {
        poke(&mut story, 10_000 * round, key + 0x100 + 16 * round, &[0xcc], &[0x90]);
        run(&mut story, 10_000 * round + 5000, &[TipPge(at(&kernel, "spin", 0)), tnt("TTN"), STOP]);
    }
    poke(&mut story, 2_000_000, kernel.address("spin"), &SPIN, &[0x74, 0xfe]);
    run(&mut story, 2_005_000, &[TipPge(at(&kernel, "spin", 0)), tnt("TTN"), STOP]);
    let branches = walked(&open(story.finish()));
    let ids = |branches: &[(_, _)]| {
        HashSet::<hwtrace::BranchId>::from_iter(branches.iter().map(|it| it.0)).len()
    };
    assert_eq!((branches.len(), ids(&branches[..200]), ids(&branches)), (202, 1, 2));
}

#[test]
fn a_trampoline_has_code_from_its_poke_until_it_is_freed() {
    let (mut story, code) = (traced(&kernel(NOP)), [&NOP[..], &SYSRET].concat());
    add_function(&mut story, 19_000, "ftrace_trampoline", 8);
    poke(&mut story, 20_000, MODULE_AREA, &[], &code);
    poke(&mut story, 40_000, MODULE_AREA, &NOP, &JUMP.map(|it| if it == 3 { 0 } else { it }));
    poke(&mut story, 60_000, MODULE_AREA, &code, &[]);
    // What is loaded there later owes nothing to those pokes.
    poke(&mut story, 75_000, MODULE_AREA, &[], &code);
    add_function(&mut story, 80_000, "bpf_prog_0123456789abcdef", 8);
    for time in [10_000, 30_000, 50_000, 70_000, 90_000] {
        run(&mut story, time, &[TipPge(Ip::Full(MODULE_AREA)), STOP]);
    }
    assert_eq!(
        flow(&open(story.finish())).replace("ftrace_trampoline", "t"),
        "missing-code sysret:t jump:t sysret:t missing-code:t missing-code:bpf_prog_0123456789abcdef"
    );
}

#[test]
fn a_copy_of_the_kernel_lends_code_only_to_the_function_that_it_lists() {
    let kernel = kernel(NOP);
    let (mut story, address) = (traced(&kernel), kernel.address("key"));
    for (time, name) in [(10_000, "key"), (20_000, "another")] {
        let symbol = Ksymbol { address, length: 8, kind: 2, flags: 0, name: name.as_bytes() };
        story.at(time).record(SERVER, Misc::empty(), Body::Ksymbol(symbol));
        run(&mut story, time + 1000, &[TipPge(Ip::Full(address)), STOP]);
    }
    assert_eq!(flow(&open(story.finish())), "sysret:key missing-code:another");
}

#[test]
fn pokes_past_the_limit_give_a_warning() {
    let (mut story, code) = (traced(&kernel(NOP)), vec![0x90; 32_000]);
    (1..=132).for_each(|time| poke(&mut story, time, MODULE_AREA + (time << 15), &code, &code));
    let warnings = open(story.finish()).warnings();
    assert!(matches!(warnings[..], [Warning::TooManyPokes]), "{warnings:?}");
}

#[test]
fn an_entry_trampoline_has_the_code_that_it_is_an_alias_of() {
    let (kernel, start) = (kernel(NOP), 0xffff_fe00_0000_6000);
    let (Task { pid, tid }, path) = (Task::NONE, b"__entry_SYSCALL_64_trampoline");
    let offset = kernel.address("key");
    let mmap = Mmap { pid, tid, start, length: 0x1000, offset, details: None, path };
    let mut story = traced(&kernel);
    story.record(Task::NONE, CpuMode::KERNEL.into(), Body::Mmap(mmap));
    run(&mut story, 5000, &[TipPge(Ip::Full(start)), STOP]);
    let recording = open(story.finish());
    assert_eq!(flow(&recording), "sysret:__entry_SYSCALL_64_trampoline");
    assert!(recording.warnings().is_empty());
}

/// A BPF_PROG_INFO section of one program, whose second function is this.
fn prog_info(tag: u64, code: &[u8]) -> Vec<u8> {
    let (mut section, mut data) = (Vec::new(), Vec::new());
    let mut out = Encoder::new(&mut data, Endian::Little);
    out.words([MODULE_AREA + 0x1000, MODULE_AREA]).u32(1).u32(code.len() as u32);
    out.u64(0).bytes(&tag.to_be_bytes()).bytes(&[0xc3]).bytes(code);
    let mut out = Encoder::new(&mut section, Endian::Little);
    out.u32(1).u32(192).u32(data.len() as u32).u64(0x119);
    out.padded(&[], 16).u32(1 + code.len() as u32).u32(0).u64(40).padded(&[], 72);
    out.u32(2).u32(2).words([0, 16]).padded(&[], 52).u32(2).u64(24).bytes(&data);
    section.resize(section.len().next_multiple_of(8), 0);
    section
}

#[test]
fn a_bpf_program_has_the_code_that_perf_saved_under_its_tag() {
    const HEADER_FEATURE: u32 = 80;
    const BPF_PROG_INFO: u64 = 25;
    let mut story = story(Setup { container: Container::Pipe, ..setup(Options::default()) });
    add_function(&mut story, 10, "bpf_prog_0123456789abcdef_filter", 8);
    add_function(&mut story, 20, "bpf_prog_00000000000000ff_other", 8);
    poke(&mut story, 30, MODULE_AREA + 5, &[1], &[2]);
    add_function(&mut story, 40, "bpf_prog_00000000000000ee_last", 8);
    let (recorded, code) = (story.finish(), [&NOP[..], &SYSRET].concat());
    let section = prog_info(0x0123_4567_89ab_cdef, &code);
    for length in (0..=section.len()).step_by(8) {
        let mut bytes = recorded.bytes();
        let mut out = Encoder::new(&mut bytes, Endian::Little);
        out.u32(HEADER_FEATURE).u16(0).u16(16 + length as u16).u64(BPF_PROG_INFO);
        out.bytes(&section[..length]);
        let recording = Recording::from_bytes(&bytes).unwrap();
        let at =
            |time| recording.code(recording.timeline().kernel_address(Time(time), MODULE_AREA + 5));
        assert_eq!([10, 40].map(at), [(length == section.len()).then_some(&SYSRET[..]), None]);
    }
}
