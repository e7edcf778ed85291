//! Whole made-up programs, under every liberty that a core may take.

use hwtrace_pt::flow::Event;
use hwtrace_pt::{BranchKind, ExecMode, Packet, Packets};
use hwtrace_testkit::pt::{Op, Options, Program};
use proptest::prelude::*;

use crate::case::*;
use crate::tnt;

pub(crate) fn options() -> impl Strategy<Value = Options> {
    let sizes = (prop::sample::select(&[1, 6, 6, 47][..]), 40..600usize);
    (any::<([bool; 5], [bool; 5])>(), sizes).prop_map(|((flags, real), (tnt_size, psb_bytes))| {
        let [pads, states_paging, is_in_guest, filters, repeats] = real;
        let [mtc, cyc, compresses_returns, defers_tips, locates_ptwrite] = flags;
        let tsc = true;
        Options {
            tsc,
            mtc,
            cyc,
            compresses_returns,
            defers_tips,
            tnt_size,
            psb_bytes,
            locates_ptwrite,
            pads,
            states_paging,
            is_in_guest,
            filters,
            repeats,
        }
    })
}

fn is_start(found: &Found) -> bool {
    matches!(found, Found::Edge(edge) if edge.kind() == Some(BranchKind::TraceStart))
}

#[test]
fn libipt_agrees_on_every_instruction() {
    for seed in 0..8 {
        let [cyc, defers_tips, compresses_returns] = [1, 2, 4].map(|bit| seed & bit != 0);
        let tnt_size = if seed % 3 == 0 { 47 } else { 6 };
        let usual = Options { psb_bytes: 200, ..Options::default() };
        let options = Options { cyc, defers_tips, compresses_returns, tnt_size, ..usual };
        let program = Program::random(seed);
        let run = program.run_with(options, seed, 20_000);
        let found = decode(options.config(), run.trace(), usize::MAX, &run.image());
        agree_with_libipt(0, run.trace(), run.code(), &found);
    }
}

/// Packets that may or may not fit the code in [`tangle`].
pub(crate) fn any_packet() -> impl Strategy<Value = Packet> {
    let mode = |mode| Packet::ModeExec { mode, interrupts: false };
    let rare = [Packet::Pad, Packet::Tip(at(12)), mode(ExecMode::Bits32), mode(ExecMode::Bits64)];
    prop_oneof![
        "[TN]{1,3}".prop_map(|outcomes| tnt(&outcomes)),
        prop::sample::select(&[0, 4, 9, 10]).prop_map(|offset| Packet::Tip(at(offset))),
        prop::sample::select(rare.to_vec()),
    ]
}

/// Each kind of near branch, an endless loop, and a NOP that is two instructions in 32-bit code.
pub(crate) fn tangle(packets: &[Packet]) -> Case {
    case(&[&[0x48, NOP], &jnz(-4), &call(1), &[RET], &JMP_RAX, &jmp(-2)], packets)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn the_flow_is_what_ran(seed: u64, options in options(), size in 1..40usize) {
        let program = Program::random(seed);
        let run = program.run_with(options, seed, 5_000);
        let found = decode(options.config(), run.trace(), usize::MAX, &run.image());
        let (mut executed, mut writes) = (run.executed(), 0);
        for found in &found {
            match found {
                Found::Edge(edge) => {
                    let ran = executed.split_off(..edge.instructions() as usize).unwrap();
                    let Some((last, others)) = ran.split_last() else { continue };
                    prop_assert_eq!(ran[0].ip..last.end, edge.block());
                    prop_assert!(others.iter().all(|other| !other.is_taken));
                    let kind = edge.kind().filter(|kind| !kind.is_asynchronous());
                    prop_assert_eq!(kind.map(Op::Branch), last.is_taken.then_some(last.op));
                }
                Found::Other(Event::PtWrite { ip, payload, .. }) => {
                    prop_assert_eq!(*ip, Some(payload.value()));
                    writes += 1;
                }
                Found::Other(event) => prop_assert!(matches!(event, Event::Sync { .. }), "{event:?}"),
            }
        }
        prop_assert!(executed.is_empty());
        prop_assert_eq!(writes, run.executed().iter().filter(|it| it.op == Op::PtWrite).count());
        // Small pieces keep the decoder off its fast path.
        prop_assert_eq!(decode(options.config(), run.trace(), size, &run.image()), found);
    }

    #[test]
    fn the_fast_walk_does_as_the_slow_one_on_any_packets(packets in prop::collection::vec(any_packet(), 200)) {
        // The fast walk takes no TIP from single bytes.
        let case = tangle(&packets);
        let (fast, slow) = (case.found(usize::MAX), case.found(1));
        prop_assert_eq!(fast.iter().zip(&slow).find(|(fast, slow)| fast != slow), None);
        prop_assert_eq!(fast.len(), slow.len());
    }

    #[test]
    fn a_decoder_that_starts_at_a_psb_finds_the_rest(seed: u64, options in options(), pick: prop::sample::Index) {
        let program = Program::random(seed);
        let run = program.run_with(options, seed, 5_000);
        let psbs: Vec<_> = Packets::new(run.trace()).filter(|it| it.packet() == Some(Packet::Psb)).collect();
        let edges = |trace| {
            let mut found = decode(options.config(), trace, usize::MAX, &run.image());
            found.retain(|it| !matches!(it, Found::Other(Event::Sync { .. })));
            found
        };
        let rest = edges(&run.trace()[pick.get(&psbs).offset() as usize..]);
        prop_assert!(is_start(&rest[0]) && edges(run.trace()).ends_with(&rest[1..]));
    }

    #[test]
    fn damage_costs_no_more_than_the_way_to_the_next_psb(
        seed: u64,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
        size in 1..40usize,
    ) {
        let (program, options) = (Program::random(seed), Options { psb_bytes: 60, ..Options::default() });
        let run = program.run_with(options, seed, 8_000);
        let (mut trace, half) = (run.trace().to_vec(), run.trace().len() / 2);
        damage.iter().for_each(|(place, byte)| trace[place.index(half)] = *byte);
        let sound = decode(options.config(), run.trace(), usize::MAX, &run.image());
        for size in [size, usize::MAX] {
            let found = decode(options.config(), &trace, size, &run.image());
            prop_assert!(found.ends_with(&sound[sound.len() * 9 / 10..]));
        }
    }
}
