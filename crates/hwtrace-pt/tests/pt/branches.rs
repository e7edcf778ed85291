//! What each kind of packet and instruction does to the flow.

use std::cell::Cell;

use hwtrace_pt::Packet::*;
use hwtrace_pt::flow::{Cache, Code, Decoder, Event, Image};
use hwtrace_pt::{Config, ExecMode, Ip, Payload, PowerEntry, PowerExit, Transaction, WaitRequest};

use crate::case::*;
use crate::{encode, tnt};

const PTWRITE: [u8; 4] = [0xf3, 0x0f, 0xae, 0xe0];

#[test]
fn every_conditional_instruction_takes_an_outcome() {
    let (jrcxz, r#loop, near) = ([0xe3, 0], [0xe2, 0], [0x0f, 0x84, 0, 0, 0, 0]);
    case(&[&jnz(0), &jrcxz, &r#loop, &near, &jnz(0), &SYSCALL], &[tnt("TTTTN"), STOP])
        .gives_as_libipt(
            "start>0 0:conditional>2 2:conditional>4 4:conditional>6 6:conditional>12 14:syscall.",
        );
}

#[test]
fn a_return_is_an_outcome_or_a_target() {
    let code: &[&[u8]] = &[&call(7), &call(2), &SYSCALL, &[RET]];
    let flow = "start>0 0:call>12 12:return>5 5:call>12 12:return>10 10:syscall.";
    case(code, &[tnt("TT"), STOP]).gives_as_libipt(flow);
    case(code, &[Tip(at(5)), tnt("T"), STOP]).gives_as_libipt(flow);
    let spelt_out = Config::new().return_compression(false);
    case(code, &[Tip(at(5)), Tip(at(10)), STOP]).with(spelt_out).gives_as_libipt(flow);
}

#[test]
fn a_call_to_the_next_instruction_is_never_returned_from() {
    case(&[&call(2), &SYSCALL, &call(0), &[0x58, RET]], &[tnt("T"), STOP])
        .gives_as_libipt("start>0 0:call>7 7:call>12 13:return>5 5:syscall.");
}

#[test]
fn a_deferred_target_comes_after_the_outcomes_that_follow_it() {
    let code: &[&[u8]] = &[&jnz(0), &JMP_RAX, &jnz(0), &[0xff, 0xd0], &SYSCALL, &jnz(0), &[RET]];
    case(code, &[tnt("NTNT"), Mtc(1), Tip(at(4)), Tip(at(10)), STOP]).gives_as_libipt(
        "start>0 2:indirect-jump>4 4:conditional>6 6:indirect-call>10 12:return>8 8:syscall.",
    );
}

#[test]
fn addresses_come_in_every_form() {
    let forms = [Ip::Low16(0x1002), Ip::Low32(0x1004), Ip::Low48(0x1006), Ip::Full(0x1008), at(10)];
    case(&[&JMP_RAX.repeat(5), &SYSCALL], &forms.map(Tip)).then(&[STOP]).gives_as_libipt(
        "start>0 0:indirect-jump>2 2:indirect-jump>4 4:indirect-jump>6 6:indirect-jump>8 \
         8:indirect-jump>10 10:syscall.",
    );
}

#[test]
fn an_interrupt_comes_before_its_instruction() {
    let code: &[&[u8]] = &[&[NOP, NOP], &jmp(0), &[NOP], &SYSCALL, &[0x48, 0xcf]];
    case(code, &[Fup(at(1)), Tip(at(7)), Tip(at(1)), Fup(at(4)), STOP])
        .gives_as_libipt("start>0 1:interrupt>7 7:interrupt-return>1 2:jump>4 4:interrupt.");
}

#[test]
fn a_page_fault_needs_no_code_at_its_address() {
    case(&[&JMP_RAX], &[Tip(at(900)), Fup(at(900)), STOP])
        .gives_as_libipt("start>0 0:indirect-jump>900 900:interrupt.");
}

#[test]
fn far_instructions_have_their_kinds() {
    let kinds: [(&[u8], _); 10] = [
        (&[0x0f, 0x34], "syscall"),
        (&[0x48, 0x0f, 0x07], "sysret"),
        (&[0x0f, 0x35], "sysret"),
        (&[0xcd, 0x80], "software-interrupt"),
        (&[0xcc], "software-interrupt"),
        (&[0xff, 0x28], "far-jump"),
        (&[0xff, 0x18], "far-call"),
        (&[0xcb], "far-return"),
        (&[0x0f, 0x01, 0xc2], "vm-entry"),
        (&[0xcf], "interrupt-return"),
    ];
    for (instruction, kind) in kinds {
        case(&[instruction], &[Tip(at(0)), STOP])
            .gives_as_libipt(&format!("start>0 0:{kind}>0 0:{kind}."));
    }
    case(&[&[0xf3, 0x0f, 0x01, 0xca]], &[STOP]).gives("start>0 0:interrupt-return.");
}

#[test]
fn the_same_bytes_are_other_instructions_in_another_mode() {
    // A MOV of 8, 4 or 2 bytes, so that each mode comes upon another far return.
    let code = [0x48, 0xb8, 0, 0, 0xcb, 0, 0xcb, 0, 0, 0, 0xcb].repeat(3);
    let [narrow, narrowest] =
        [ExecMode::Bits32, ExecMode::Bits16].map(|mode| ModeExec { mode, interrupts: false });
    case(&[&code], &[narrow, Tip(at(0)), narrowest, Tip(at(0)), STOP])
        .gives("start>0 10:far-return>0 6:far-return>0 4:far-return.");
    case(&[&code], &[narrow, Tip(at(11)), narrowest, Tip(at(22)), STOP])
        .gives_as_libipt("start>0 10:far-return>11 17:far-return>22 26:far-return.");
}

#[test]
fn transactions_begin_commit_and_abort() {
    let (xbegin, xend) = ([0xc7, 0xf8, 4, 0, 0, 0], [0x0f, 0x01, 0xd5]);
    let code: &[&[u8]] = &[&xbegin, &[NOP], &xend, &SYSCALL];
    let begin = [ModeTsx(Transaction::Inside), Fup(at(0))];
    case(code, &begin)
        .then(&[ModeTsx(Transaction::Outside), Fup(at(7)), STOP])
        .gives_as_libipt("start>0 0:Inside 7:Outside 10:syscall.");
    case(code, &begin)
        .then(&[ModeTsx(Transaction::Aborted), Fup(at(7)), Tip(at(10)), STOP])
        .gives_as_libipt("start>0 0:Inside 7:abort>10 10:syscall.");
}

#[test]
fn ptwrite_is_placed_by_its_fup_or_else_by_the_code() {
    let write = |value, has_ip| PtWrite { payload: Payload::U32(value), has_ip };
    let code: &[&[u8]] = &[&PTWRITE, &jmp(0), &PTWRITE, &SYSCALL];
    let flow = "start>0 0:ptwrite=1 4:jump>6 6:ptwrite=2 10:syscall.";
    case(code, &[write(1, false), write(2, false), STOP]).gives_as_libipt(flow);
    case(code, &[write(1, true), Fup(at(0)), write(2, true), Fup(at(6)), STOP])
        .gives_as_libipt(flow);
    // With branch tracing off there is nothing else.
    bare_case(&[], &[Psb, PsbEnd, write(1, true), Fup(at(6)), write(2, false)])
        .gives("6:ptwrite=1 :ptwrite=2");
}

#[test]
fn power_events_blocks_and_event_trace_leave_the_flow_alone() {
    let (code, flow): (&[&[u8]], _) =
        (&[&[NOP], &jnz(0), &SYSCALL], "start>0 1:conditional>3 3:syscall.");
    let sleep = [
        Mwait(WaitRequest(1)),
        Pwre(PowerEntry(0x1000)),
        ExStop { has_ip: true },
        Fup(at(1)),
        Pwrx(PowerExit(0x111)),
        Mnt(5),
    ];
    case(code, &sleep).then(&[tnt("T"), STOP]).gives_as_libipt(flow);
    let item = Bip { id: 1, payload: Payload::U64(u64::MAX) };
    let block = [Bbp { kind: 1, is_narrow: false }, item, Bep { has_ip: true }, Fup(at(1))];
    let event = [Evd { kind: 0, payload: 9 }, Cfe { kind: 2, vector: 0, has_ip: true }, Fup(at(1))];
    for packets in [&block[..], &event, &[LONG_MODE, Fup(at(1))]] {
        case(code, packets).then(&[tnt("T"), STOP]).gives(flow);
    }
}

#[test]
fn status_packets_need_no_instruction_to_belong_to() {
    let (pip, data) = (Pip { cr3: 0x1000, is_guest: false }, Evd { kind: 0, payload: 9 });
    case(&[&[NOP], &SYSCALL], &[pip, pip, data, data, STOP]).gives("start>0 1:syscall.");
}

#[test]
fn a_psb_clears_the_return_stack_only_once_the_walk_reaches_it() {
    let code: &[&[u8]] = &[&call(2), &SYSCALL, &call(1), &[RET], &[NOP, RET]];
    let psb = [Psb, LONG_MODE, Fup(at(14)), PsbEnd];
    case(code, &psb)
        .then(&[Tip(Ip::Low16(0x100c)), Tip(at(5)), STOP])
        .gives_as_libipt("start>0 0:call>7 7:call>13 14:return>12 12:return>5 5:syscall.");
    case(code, &psb).then(&[tnt("T")]).gives("start>0 0:call>7 7:call>13 UnknownReturn@14");
}

#[test]
fn any_branch_may_leave_an_address_filter() {
    let code: &[&[u8]] = &[&jmp(0), &call(90), &jnz(70), &JMP_RAX];
    let stretches = [TipPgd(at(97)), TipPge(at(7)), TipPgd(at(79)), TipPge(at(9)), TipPgd(at(60))];
    case(code, &stretches).gives_as_libipt(
        "start>0 0:jump>2 2:call>97. start>7 7:conditional>79. start>9 9:indirect-jump>60.",
    );
    case(code, &[TipPgd(at(2)), TraceStop]).gives_as_libipt("start>0 0:jump>2.");
}

#[test]
fn a_call_out_of_the_filter_leaves_no_return_behind() {
    case(
        &[&call(2), &SYSCALL, &call(90), &[RET]],
        &[TipPgd(at(102)), TipPge(at(12)), tnt("T"), STOP],
    )
    .gives("start>0 0:call>7 7:call>102. start>12 12:return>5 5:syscall.");
}

#[test]
fn a_write_to_cr3_stops_tracing_only_under_a_cr3_filter() {
    let case = case(&[&[0x0f, 0x22, 0xd8], &[0x48, 0x0f, 0x07]], &[STOP]);
    case.gives("start>0 3:sysret.");
    case.with(Config::new().cr3_filter(true)).gives_as_libipt("start>0 0:address-space.");
}

#[test]
fn a_guest_is_entered_and_left_and_does_not_set_the_clock() {
    let pip = |is_guest| Pip { cr3: 0x1000, is_guest };
    let code: &[&[u8]] = &[&[0x0f, 0x01, 0xc3], &[NOP, NOP], &SYSCALL];
    let enter = [Vmcs(7), pip(true), Tip(at(3))];
    let leave = [Fup(at(4)), pip(false), Tip(at(5)), STOP];
    case(code, &enter).then(&leave).gives_as_libipt("start>0 0:vm-entry>3 4:vm-exit>5 5:syscall.");

    let guests_psb = [Psb, Tsc(9999), pip(true), Fup(at(3)), PsbEnd, Tsc(9999)];
    let trace =
        encode(&[&[Psb, Tsc(50), PsbEnd, TipPge(at(0))], &enter[..], &guests_psb, &leave].concat());
    let (code, mut image) = (code.concat(), Image::new());
    image.add(BASE, &code);
    let (mut decoder, mut cache, mut input) =
        (Decoder::new(Config::new()), Cache::new(), &trace[..]);
    let mut guests = Vec::new();
    while decoder.decode(&mut input, &mut cache, &image).is_some() {
        assert_eq!(decoder.counter().unwrap().0, 50);
        guests.push(decoder.is_guest());
    }
    assert_eq!(guests, [false, false, true, true, false, false]);
}

#[test]
fn direct_branches_keep_the_time_before_the_packet_that_ends_them() {
    let code = [&jmp(0)[..], &jnz(0), &jmp(0), &SYSCALL].concat();
    let trace = encode(&[Psb, Tsc(10), PsbEnd, TipPge(at(0)), Tsc(100), tnt("T"), Tsc(200), STOP]);
    let (mut decoder, mut cache, mut input) =
        (Decoder::new(Config::new()), Cache::new(), &trace[..]);
    let mut times = Vec::new();
    while decoder.decode(&mut input, &mut cache, Image::new().add(BASE, &code)).is_some() {
        times.push((
            decoder.walk().len(),
            decoder.counter().unwrap().0,
            decoder.estimate().unwrap().0,
        ));
    }
    assert_eq!(times, [(0, 10, 10), (0, 10, 10), (1, 10, 12), (2, 100, 106), (0, 200, 204)]);
}

/// Two programs at one address.
#[derive(Default)]
struct Remapped {
    generation: Cell<u32>,
    reads: Cell<usize>,
}

impl Code for Remapped {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.reads.set(self.reads.get() + 1);
        let code = [&vec![NOP; self.generation.get() as usize][..], &jmp(0), &SYSCALL].concat();
        Image::new().add(BASE, &code).read(address, buffer)
    }

    fn space(&self, _: u64) -> u32 {
        self.generation.get()
    }
}

#[test]
fn code_is_decoded_once_for_each_space() {
    let (mut decoder, mut cache, code) =
        (Decoder::new(Config::new()), Cache::new(), Remapped::default());
    let mut run = |generation| {
        let (trace, mut ends) = (encode(&[Psb, PsbEnd, TipPge(at(0)), STOP]), Vec::new());
        let mut input = &trace[..];
        code.generation.set(generation);
        while let Some(event) = decoder.decode(&mut input, &mut cache, &code) {
            if let Event::Edge(edge) = event {
                ends.extend(edge.ip().map(|ip| ip - BASE));
            }
        }
        (ends, code.reads.take() > 0)
    };
    let expected = [(2, true), (2, false), (3, true), (2, false)];
    assert_eq!([0, 0, 1, 0].map(&mut run), expected.map(|(end, reads)| (vec![end], reads)));
}

#[test]
fn an_instruction_may_lie_across_two_sections_and_later_ones_hide_earlier() {
    let mut image = Image::new();
    image.add(BASE, &[0x0f, RET, RET]).add(BASE + 1, &[0x05]);
    let trace = encode(&[Psb, PsbEnd, TipPge(at(0)), STOP]);
    assert_eq!(words(&decode(Config::new(), &trace, 99, &image)), "start>0 0:syscall.");
}
