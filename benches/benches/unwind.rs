//! Unwinding alone, beside framehop, on made-up x86-64 stacks in a program of 2,000 functions.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Unwinder as _};
use hwtrace::regs::{Arch, Registers, Width};
use hwtrace::unwind::{ByteOrder, Code, Mappings, Module, Unwinder};
use hwtrace_testkit::elf::{Cfi, CfiOp, Machine};

const FUNCTIONS: u64 = 2000;
/// Few enough for their stacks to stay in the processor's cache.
const SAMPLES: u64 = 64;
const TEXT: u64 = 0x1_0000;
const EH_FRAME_HDR: u64 = 0x20_0000;
const EH_FRAME: u64 = 0x21_0000;
const SP: u64 = 0x7ffc_0000_0000;
const RBP: u16 = 6;

fn scatter(seed: u64) -> u64 {
    let mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

fn start(function: u64) -> u64 {
    TEXT + 0x130 * function
}

fn frame_size(function: u64) -> u64 {
    16 + 16 * (scatter(function) % 12)
}

/// Function 0 is the root. Of the others, a third count from rbp, a third only save it.
fn tables() -> Cfi {
    (0..FUNCTIONS).fold(Cfi::new(Machine::X86_64), |cfi, function| {
        let (size, saved) =
            (CfiOp::CfaOffset(frame_size(function) as i32), CfiOp::Offset(RBP, -16));
        let ops = match function % 3 {
            _ if function == 0 => vec![CfiOp::Undefined(16)],
            0 => vec![CfiOp::Cfa(RBP, 16), saved],
            1 => vec![size, saved],
            _ => vec![size],
        };
        cfi.function(start(function)..start(function + 1), ops.into_iter().map(|op| (4, op)))
    })
}

/// A stack of 10 to 40 frames, all but the root among the first `functions`.
fn sample(seed: u64, functions: u64) -> (Registers, Vec<u8>) {
    let calls =
        (0..10 + scatter(seed) % 31).map(|depth| 1 + scatter(seed << 8 | depth) % (functions - 1));
    let calls: Vec<_> = calls.collect();
    let mut words = vec![0; calls.iter().map(|&it| frame_size(it) as usize / 8).sum()];
    let (mut end, mut pc, mut bp) = (words.len(), start(0) + 0x25, 0);
    for function in calls {
        (words[end - 1], words[end - 2]) = (pc, bp);
        bp = if function % 3 == 0 { SP + 8 * (end as u64 - 2) } else { bp };
        (end, pc) = (end - frame_size(function) as usize / 8, start(function) + 0x25);
    }
    let values = [0, 0, 0, 0, 0, 0, bp, SP, pc].into_iter().chain([0; 11]);
    let registers = Registers::new(Arch::X86_64, Arch::X86_64.unwind_mask(), Width::Bits64, values);
    (registers, words.iter().flat_map(|word| word.to_le_bytes()).collect())
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let (frames, header) =
        (tables().eh_frame(EH_FRAME), tables().eh_frame_hdr(EH_FRAME_HDR, EH_FRAME));

    let module = Module::builder(Arch::X86_64, ByteOrder::Little);
    let module = module.eh_frame(EH_FRAME, &frames).eh_frame_hdr(EH_FRAME_HDR, &header).build();
    let space =
        Mappings::new(0).with(TEXT..EH_FRAME_HDR, Code::Module { module: &module, bias: 0 });
    let mut unwinder = Unwinder::new(ByteOrder::Little);

    let sections = ExplicitModuleSectionInfo {
        eh_frame_svma: Some(EH_FRAME..EH_FRAME + frames.len() as u64),
        eh_frame: Some(&frames[..]),
        eh_frame_hdr_svma: Some(EH_FRAME_HDR..EH_FRAME_HDR + header.len() as u64),
        eh_frame_hdr: Some(&header[..]),
        ..Default::default()
    };
    let (mut peer, mut cache) = (UnwinderX86_64::<&[u8]>::new(), CacheX86_64::new());
    peer.add_module(framehop::Module::new("program".into(), 0..EH_FRAME_HDR, 0, sections));
    let (bp, mut found) = (Arch::X86_64.fp().unwrap(), Vec::new());

    // The first fits framehop's cache of 509 rules with no clash, and the second does not.
    for functions in [64, FUNCTIONS] {
        let samples: Vec<_> = (0..SAMPLES).map(|seed| sample(seed, functions)).collect();
        let mut ours = |visit: &mut dyn FnMut(&[hwtrace::unwind::Frame])| {
            samples.iter().for_each(|(registers, stack)| {
                visit(unwinder.unwind(registers, stack, &space).frames())
            });
        };
        let mut theirs = |visit: &mut dyn FnMut(&[framehop::FrameAddress])| {
            for (registers, stack) in &samples {
                let (pc, sp) = (registers.pc().unwrap(), registers.sp().unwrap());
                let mut read = |address: u64| {
                    let bytes = stack
                        .get(address.wrapping_sub(sp) as usize..)
                        .and_then(<[u8]>::first_chunk);
                    bytes.map(|&bytes| u64::from_le_bytes(bytes)).ok_or(())
                };
                let start = UnwindRegsX86_64::new(pc, sp, registers.get(bp).unwrap());
                let mut walk = peer.iter_frames(pc, start, &mut cache, &mut read);
                found.clear();
                while let Ok(Some(frame)) = walk.next() {
                    found.push(frame);
                }
                visit(&found);
            }
        };
        let (mut our_addresses, mut their_addresses) = (Vec::new(), Vec::new());
        ours(&mut |frames| our_addresses.extend(frames.iter().map(|it| it.address())));
        theirs(&mut |frames| their_addresses.extend(frames.iter().map(|it| it.address())));
        assert!(our_addresses == their_addresses && our_addresses.len() as u64 > 10 * SAMPLES);

        let mut group = criterion.benchmark_group(format!("frames in {functions} functions"));
        group.throughput(Throughput::Elements(our_addresses.len() as u64));
        group.bench_function("hwtrace", |bencher| {
            bencher.iter(|| ours(&mut |it| _ = black_box(it)))
        });
        group.bench_function("framehop", |bencher| {
            bencher.iter(|| theirs(&mut |it| _ = black_box(it)))
        });
        group.finish();
    }
    criterion.final_summary();
}
