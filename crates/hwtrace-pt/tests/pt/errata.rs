use hwtrace_pt::Packet::*;
use hwtrace_pt::flow::{Code, Image};
use hwtrace_pt::{Config, Transaction};

use crate::case::*;
use crate::{encode, tnt};

const BROADWELL: u32 = 0x3d;
const SKYLAKE: u32 = 0x4e;
const SKYLAKE_SERVER: u32 = 0x55;
const APOLLO_LAKE: u32 = 0x5c;
const CODE: &[&[u8]] = &[&[NOP], &SYSCALL];

#[test]
fn bdm64_gives_the_branch_before_an_abort_a_wrong_target() {
    let abort = [Tip(at(2)), ModeTsx(Transaction::Aborted), Fup(at(4)), Tip(at(5)), STOP];
    let case = case(&[&JMP_RAX, &jnz(0), &[NOP], &SYSCALL], &abort);
    case.gives("start>0 0:indirect-jump>2 Mismatch@2 start>5 5:syscall.");
    case.on_model(BROADWELL).gives_as_libipt("start>0 0:indirect-jump>2 4:abort>5 5:syscall.");
}

#[test]
fn bdm70_puts_a_fup_in_the_psb_before_tracing_starts() {
    bare_case(CODE, &[Psb, LONG_MODE, Fup(at(0)), PsbEnd, LONG_MODE, TipPge(at(0)), STOP])
        .on_model(BROADWELL)
        .gives_as_libipt("start>0 1:syscall.");
}

#[test]
fn skd007_lets_an_overflow_cut_a_cyc_short() {
    let case = case(CODE, &[]).then_bytes(&[0x07]).then(&[Ovf, Fup(at(1)), STOP]);
    case.gives("start>0 1:interrupt.");
    case.clone().on_model(SKYLAKE).gives_as_libipt("start>0 Overflow@0 start>1 1:syscall.");
    crate::case::case(CODE, &[Cyc(32), STOP]).on_model(SKYLAKE).gives("start>0 1:syscall.");
}

#[test]
fn skd010_drops_the_fup_after_an_overflow() {
    case(CODE, &[Ovf, tnt("TN"), Tip(at(1)), STOP])
        .on_model(SKYLAKE)
        .gives("start>0 Overflow@0 start>1 1:syscall.");
}

#[test]
fn skd022_makes_a_vm_entry_look_like_an_interrupt() {
    let case = case(&[&[NOP, 0x0f, 0x01, 0xc2]], &[Fup(at(1)), STOP]);
    case.gives("start>0 1:interrupt.");
    case.on_model(SKYLAKE).gives_as_libipt("start>0 1:vm-entry.");
}

#[test]
fn skz84_garbles_a_tma() {
    let case = case(CODE, &[]).then_bytes(&[0x02, 0x73, 1, 2, 3, 4, 5, 5]).then(&[STOP]);
    case.gives("start>0 BadPacket@0");
    case.on_model(SKYLAKE_SERVER).gives("start>0 1:syscall.");
}

#[test]
fn apl11_and_apl12_put_a_stray_packet_after_an_overflow() {
    for stray in [&[STOP][..], &[Fup(at(0))], &[Fup(at(0)), Psb, PsbEnd]] {
        case(CODE, &[Ovf])
            .then(stray)
            .then(&[TipPge(at(1)), STOP])
            .on_model(APOLLO_LAKE)
            .gives("start>0 Overflow@0 start>1 1:syscall.");
    }
}

#[test]
fn skl014_hides_the_target_of_a_jump_out_of_a_filter() {
    struct Filtered<'a>(Image<'a>);
    impl Code for Filtered<'_> {
        fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
            self.0.read(address, buffer)
        }

        fn is_traced(&self, address: u64) -> bool {
            address < BASE + 4
        }
    }
    let code = [jmp(0), jmp(0), SYSCALL].concat();
    let filtered = Filtered(Image::new().add(BASE, &code).clone());
    let found = decode(Config::new(), &encode(&[Psb, PsbEnd, TipPge(at(0)), STOP]), 99, &filtered);
    assert_eq!(words(&found), "start>0 0:jump>2 2:jump>4.");
}
