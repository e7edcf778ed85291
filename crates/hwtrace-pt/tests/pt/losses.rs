//! Each way to lose the flow is one error, and decoding goes on.

use hwtrace_pt::Packet::*;
use hwtrace_pt::flow::{Cache, Code, Decoder, Event, Image};
use hwtrace_pt::{Config, Ip};

use crate::case::*;
use crate::{encode, tnt};

const LOOP: &[&[u8]] = &[&[NOP, 0x75, 0xfd], &SYSCALL];

#[test]
fn an_overflow_ends_at_a_fup_or_at_the_next_start() {
    let flow = "start>0 1:conditional>0 Overflow@0 start>1 1:conditional>0 3:syscall.";
    for resume in [Fup(at(1)), TipPge(at(1))] {
        case(LOOP, &[tnt("T"), Ovf, Mtc(1), LONG_MODE, resume, tnt("TN"), STOP]).gives(flow);
    }
    bare_case(LOOP, &[Psb, Fup(at(0)), Ovf, Fup(at(3)), STOP])
        .gives("Overflow@ start>3 3:syscall.");
}

#[test]
fn decoding_starts_at_the_first_psb() {
    bare_case(LOOP, &[tnt("TT"), Tip(Ip::Low16(0x8202)), Psb, LONG_MODE, Fup(at(1)), PsbEnd])
        .then(&[tnt("TN"), STOP])
        .gives_as_libipt("start>1 1:conditional>0 3:syscall.");
}

#[test]
fn a_bad_packet_costs_all_up_to_the_next_psb() {
    let rest = [tnt("T"), Tip(at(3)), Psb, Fup(at(3)), PsbEnd, STOP];
    let flow = "start>0 BadPacket@0 start>3 3:syscall.";
    case(LOOP, &[]).then_bytes(&[0x05]).then(&rest).gives(flow);
    case(LOOP, &[]).then_bytes(&[0x02, 0x82, 0x02, 0x00]).then(&rest).gives(flow);
    case(LOOP, &[Psb, tnt("T")]).then(&rest).gives(flow);
}

#[test]
fn a_cut_packet_does_not_cost_the_psb_after_it() {
    for cut in [&[0x19, 1][..], &[0x19], &[0x02, 0x53]] {
        let case =
            case(LOOP, &[tnt("N"), STOP]).then_bytes(cut).then(&[Psb, Fup(at(3)), PsbEnd, STOP]);
        // An odd number of bytes leaves one that reads as a TNT.
        let stray = if cut == [0x19, 1] { "" } else { "Mismatch@ " };
        case.gives(&format!("start>0 3:syscall. {stray}BadPacket@ start>3 3:syscall."));
    }
}

#[test]
fn a_mismatch_resumes_at_the_packet_that_showed_it() {
    case(LOOP, &[Tip(at(3)), STOP]).gives("start>0 Mismatch@1 start>3 3:syscall.");
    case(LOOP, &[TipPge(at(3)), STOP]).gives("start>0 Mismatch@0 start>3 3:syscall.");
    case(LOOP, &[Fup(at(2)), Tip(at(3)), STOP]).gives("start>0 Mismatch@2 start>3 3:syscall.");
    case(LOOP, &[tnt("NT"), tnt("T"), Tip(at(3)), STOP])
        .gives("start>0 Mismatch@3 start>3 3:syscall.");
    case(&[&call(0), &call(1), &[NOP, RET]], &[tnt("N")])
        .gives("start>0 0:call>5 5:call>11 Mismatch@11");
    bare_case(LOOP, &[Psb, PsbEnd, tnt("T"), tnt("T"), Tip(at(3)), STOP])
        .gives("Mismatch@ start>3 3:syscall.");
}

#[test]
fn a_stay_in_missing_code_is_one_error() {
    let inside = [tnt("TNT"), Tip(at(600)), Fup(at(610)), Tip(at(700)), tnt("T")];
    case(&[&JMP_RAX, &SYSCALL], &[Tip(at(500))])
        .then(&inside)
        .then(&[Tip(at(2)), STOP])
        .gives("start>0 0:indirect-jump>500 MissingCode@500 start>2 2:syscall.");
    case(&[&[NOP, 0x0f]], &[STOP]).gives("start>0 MissingCode@1");
    case(&[&[NOP, 0x06, NOP, NOP]], &[STOP]).gives("start>0 BadInstruction@1");
}

#[test]
fn an_endless_loop_ends_after_one_lap_unless_an_interrupt_ends_it() {
    let circle: &[&[u8]] = &[&jmp(0), &jmp(0), &jmp(-4), &SYSCALL];
    case(circle, &[tnt("T"), Tip(at(6)), STOP])
        .gives("start>0 0:jump>2 2:jump>4 4:jump>2 EndlessLoop@2 start>6 6:syscall.");
    case(circle, &[Fup(at(4)), STOP]).gives_as_libipt("start>0 0:jump>2 2:jump>4 4:interrupt.");
    case(&[&[0xe8, 0xfb, 0xff, 0xff, 0xff]], &[STOP]).gives("start>0 0:call>0 EndlessLoop@0");
}

#[test]
fn a_loop_through_two_spaces_ends_too() {
    struct Halves([u8; 4]);
    impl Code for Halves {
        fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
            Image::new().add(BASE, &self.0).read(address, buffer)
        }

        fn space(&self, address: u64) -> u32 {
            (address / 2) as u32
        }
    }
    let trace = encode(&[Psb, PsbEnd, TipPge(at(0)), tnt("T")]);
    let found = decode(Config::new(), &trace, usize::MAX, &Halves([0xeb, 0, 0xeb, 0xfc]));
    assert_eq!(words(&found), "start>0 0:jump>2 2:jump>0 0:jump>2 2:jump>0 EndlessLoop@0");
}

#[test]
fn a_loop_longer_than_a_walk_ends_too() {
    let code = [jmp(0).repeat(1000), [0xe9].into(), (-2005i32).to_le_bytes().into()].concat();
    let trace = encode(&[Psb, PsbEnd, TipPge(at(0)), STOP]);
    let found = decode(Config::new(), &trace, usize::MAX, Image::new().add(BASE, &code));
    assert!(words(&found[found.len() - 1..]).starts_with("EndlessLoop") && found.len() < 110_000);
}

#[test]
fn after_a_loss_only_a_whole_address_will_do() {
    let code = LOOP.concat();
    let after = |lose: fn(&mut Decoder)| {
        let (mut decoder, mut cache, mut starts) =
            (Decoder::new(Config::new()), Cache::new(), vec![]);
        let before = [encode(&[Psb, PsbEnd, TipPge(at(0))]), vec![0x19, 1, 2]].concat();
        let rest = encode(&[
            Tip(Ip::Low16(0x1000)),
            Tip(at(1)),
            tnt("N"),
            STOP,
            Psb,
            Fup(at(3)),
            PsbEnd,
            STOP,
        ]);
        for mut input in [&before[..], &rest[..]] {
            while let Some(event) =
                decoder.decode(&mut input, &mut cache, Image::new().add(BASE, &code))
            {
                match event {
                    Event::Edge(edge) if edge.ip().is_none() => starts.extend(edge.target()),
                    Event::Error(error) => panic!("{error}"),
                    _ => {}
                }
            }
            lose(&mut decoder);
        }
        starts.iter().map(|start| start - BASE).collect::<Vec<_>>()
    };
    assert_eq!(after(Decoder::skip_loss), [0, 1, 3]);
    assert_eq!(after(Decoder::seek_psb), [0, 3]);
}

#[test]
fn a_target_is_never_deferred_past_two_packets_however_well_its_code_is_known() {
    let code: &[&[u8]] = &[&jnz(0), &JMP_RAX];
    let lap = [tnt("N"), Tip(at(0))];
    let flow = format!("start>0 {}Mismatch@2 start>0", "2:indirect-jump>0 ".repeat(3));
    let late = [tnt("NN"), tnt("N"), Tip(at(0)), Ovf, Tsc(1)];
    case(code, &lap.repeat(3)).then(&late).gives(&format!("{flow} Overflow@0"));
}

#[test]
fn an_error_after_a_deferred_target_is_at_that_packet_however_well_its_code_is_known() {
    let code: &[&[u8]] = &[&jnz(0), &JMP_RAX, &jnz(3), &[NOP, NOP, RET]];
    let error_after = |laps: &[_]| {
        let lead = case(code, laps).then(&[tnt("NNN"), Tip(at(4))]).then_bytes(&[0; 8]);
        let found = lead.found(usize::MAX);
        let Some(Found::Other(Event::Error(error))) = found.last() else { panic!("{found:?}") };
        error.offset() as usize - encode(laps).len()
    };
    let lap = [tnt("N"), Tip(at(4)), tnt("N"), Tip(at(0))];
    assert_eq!(error_after(&lap.repeat(3)), error_after(&[]));
}
