use hwtrace_testkit::elf::CfiOp;
use hwtrace_unwind::Unwinder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

/// Words that lead somewhere, among others.
fn word() -> impl Strategy<Value = u64> {
    let code = select(vec![SUBJECT + 16, CALLER, FP_CALLER, ROOT, GENERATED, MISSING_VDSO]);
    prop_oneof![8 => code, 4 => (0..140u64).prop_map(|slot| SP - 32 + 8 * slot), 1 => any::<u64>()]
}

fn filled(target: Target, pc: u64, words: &[u64]) -> Sample {
    let sample = target.sample(pc).register(target.fp, words[0]).register(target.ra, words[1]);
    (0..).zip(words).fold(sample, |sample, (slot, &word)| sample.word(slot * target.word(), word))
}

proptest! {
    /// An expression at the top keeps a stack from the fast walk.
    #[test]
    fn the_quick_and_the_general_walk_agree(
        target in select(ALL.to_vec()),
        words in vec(word(), 128),
        (from_fp, size, fp_slot) in (any::<bool>(), 0..8, -9..0),
        // With no copy at all, the caller is told by the frame's size, which an expression hides.
        length in 1..=1024usize,
    ) {
        let (base, size) = (if from_fp { target.fp } else { target.sp }, 8 * size);
        let mut ops = target.frame(base, size);
        ops.push((4, CfiOp::Offset(target.fp, 8 * fp_slot - target.gap())));
        let cfa = (size + target.gap()) as u8;
        let same = CfiOp::CfaExpression(vec![0x70 + base as u8, cfa | 0x80, cfa >> 7]);
        let general = target.described([ops.clone(), vec![(8, same), (12, ops[0].1.clone())]].concat());
        let mut sample = filled(target, SUBJECT + 8, &words);
        sample.stack.truncate(length);
        prop_assert_eq!(sample.frames(&target.described(ops)), sample.frames(&general));
    }

    #[test]
    fn any_tables_and_code_give_a_bounded_stack_whatever_came_before(
        target in select(ALL.to_vec()),
        words in vec(word(), 128),
        code in vec(any::<u8>(), 256),
        damage in vec((any::<usize>(), any::<u8>()), 0..6),
    ) {
        let damaged = |mut bytes: Vec<u8>| {
            let length = bytes.len();
            damage.iter().for_each(|&(at, byte)| bytes[at % length] = byte);
            bytes
        };
        let (cfi, index) = (target.callers(), [&0x7fff_b000u32.to_le_bytes(), &code[..4]].concat());
        let module = (target.builder().segment(SUBJECT, code).arm_exidx(0x6000, index))
            .eh_frame(0x8000, damaged(cfi.eh_frame(0x8000)))
            .eh_frame_hdr(0x7000, damaged(cfi.eh_frame_hdr(0x7000, 0x8000)))
            .debug_frame(damaged(cfi.debug_frame()))
            .build();
        let samples = (SUBJECT..SUBJECT + 256).step_by(2).chain([CALLER - 4, FP_CALLER]);
        let samples: Vec<_> = samples.map(|pc| filled(target, pc, &words)).collect();
        let mut unwinder = Unwinder::new(target.order);
        let mut unwind = |sample: &Sample| {
            let backtrace = unwinder.unwind(&sample.registers(), &sample.stack, &process(&module));
            (backtrace.frames().to_vec(), backtrace.end())
        };
        for sample in &samples {
            prop_assert!((1..=2 * sample.stack.len() + 3).contains(&unwind(sample).0.len()));
        }
        prop_assert_eq!(unwind(&samples[8]), samples[8].frames(&module));
    }
}
