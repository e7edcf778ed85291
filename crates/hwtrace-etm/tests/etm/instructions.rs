//! What each instruction means to a tracer. The words are from LLVM's assembler, where it has them.

use hwtrace_etm::flow::{Edge, Edges, ErrorKind, Image};
use hwtrace_etm::{Address, Config, Context, Packet};

use crate::support::encoded;

/// A word, its assembly, and its kind of branch with `?` if it is conditional, and its distance.
type Case = (u32, &'static str, &'static str);

const A64: &[Case] = &[
    (0x1400_0040, "b .+0x100", "jump +256"),
    (0x1600_0000, "b .-0x8000000", "jump -134217728"),
    (0x97ff_fffe, "bl .-8", "call -8"),
    (0x5480_000b, "b.lt .-0x100000", "conditional? -1048576"),
    (0x5400_0070, "bc.eq .+12", "conditional? +12"),
    (0x347f_ffe0, "cbz w0, .+0xffffc", "conditional? +1048572"),
    (0xb5ff_ffe1, "cbnz x1, .-4", "conditional? -4"),
    (0x361b_ffe2, "tbz w2, #3, .+0x7ffc", "conditional? +32764"),
    (0xb7fc_0002, "tbnz x2, #63, .-0x8000", "conditional? -32768"),
    (0xd61f_0220, "br x17", "indirect-jump"),
    (0xd71f_0822, "braa x1, x2", "indirect-jump"),
    (0xd61f_0c3f, "brabz x1", "indirect-jump"),
    (0xd63f_0100, "blr x8", "indirect-call"),
    (0xd73f_0c3f, "blrab x1, sp", "indirect-call"),
    (0xd63f_083f, "blraaz x1", "indirect-call"),
    (0xd65f_03c0, "ret", "return"),
    (0xd65f_00a0, "ret x5", "return"),
    (0xd65f_0bff, "retaa", "return"),
    (0xd69f_03e0, "eret", "interrupt-return"),
    (0xd69f_0fff, "eretab", "interrupt-return"),
    (0xd503_3fdf, "isb", "atom"),
    (0xd523_3063, "tstart x3", "atom"),
    (0xd503_207f, "wfi", "wait"),
    (0xd503_205f, "wfe", "wait"),
    (0xd503_1022, "wfit x2", "wait"),
    (0xd503_1002, "wfet x2", "wait"),
    (0x0000_0007, "udf #7", "undefined"),
    (0xd400_0001, "svc #0", ""),
    (0xd420_0020, "brk #1", ""),
    (0xd503_3f9f, "dsb sy", ""),
    (0xd503_3bbf, "dmb ish", ""),
    (0xd503_209f, "sev", ""),
    (0xd503_203f, "yield", ""),
    (0xd503_245f, "bti c", ""),
    (0xd503_233f, "paciasp", ""),
    (0xd503_307f, "tcommit", ""),
    (0xd51b_d040, "msr tpidr_el0, x0", ""),
    (0x1000_0000, "adr x0, .", ""),
    (0x7400_3fe1, "cbgt w1, w0, .-4", "conditional? -4"),
    (0xf500_1fe1, "cbgt x1, #0, .+0x3fc", "conditional? +1020"),
    (0x5500_003f, "retaasppc .-4", "return"),
    (0xd65f_0be1, "retaasppcr x1", "return"),
];

const A32: &[Case] = &[
    (0xea00_003e, "b .+0x100", "jump +256"),
    (0x1a80_0000, "bne .-0x1fffff8", "conditional? -33554424"),
    (0xebff_fffc, "bl .-8", "call -8"),
    (0xcb00_0000, "blgt .+8", "call? +8"),
    (0xe12f_ff1e, "bx lr", "return"),
    (0x012f_ff1e, "bxeq lr", "return?"),
    (0xe12f_ff13, "bx r3", "indirect-jump"),
    (0xe12f_ff23, "bxj r3", "indirect-jump"),
    (0xe12f_ff33, "blx r3", "indirect-call"),
    (0xe1a0_f00e, "mov pc, lr", "return"),
    (0xe1a0_f002, "mov pc, r2", "indirect-jump"),
    (0x908f_f100, "addls pc, pc, r0, lsl #2", "indirect-jump?"),
    (0xe240_f01f, "sub pc, r0, #31", "indirect-jump"),
    (0xe5bc_f008, "ldr pc, [r12, #8]!", "indirect-jump"),
    (0xe79f_f100, "ldr pc, [pc, r0, lsl #2]", "indirect-jump"),
    (0xe49d_f004, "ldr pc, [sp], #4", "return"),
    (0xe8bd_8010, "pop {r4, pc}", "return"),
    (0xe91b_a800, "ldmdb r11, {r11, sp, pc}", "return"),
    (0xe890_8002, "ldm r0, {r1, pc}", "indirect-jump"),
    (0xe8fd_8001, "ldm sp!, {r0, pc}^", "interrupt-return"),
    (0xe1b0_f00e, "movs pc, lr", "interrupt-return"),
    (0xe25e_f004, "subs pc, lr, #4", "interrupt-return"),
    (0xf8bd_0a00, "rfeia sp!", "interrupt-return"),
    (0xe160_006e, "eret", "interrupt-return"),
    (0xf57f_f06f, "isb", "atom"),
    (0xee07_0f95, "mcr p15, #0, r0, c7, c5, #4", "atom"),
    (0xe320_f003, "wfi", "wait"),
    (0xe320_f002, "wfe", "wait"),
    (0xe7f0_00f7, "udf #7", "undefined"),
    (0xef00_0000, "svc #0", ""),
    (0xf57f_f05b, "dmb ish", ""),
    (0xe320_f000, "nop", ""),
    (0xe92d_8010, "push {r4, pc}", ""),
    (0xe580_f000, "str pc, [r0]", ""),
    (0xe1a0_000f, "mov r0, pc", ""),
    (0xf5d0_f000, "pld [r0]", ""),
    (0xf590_f004, "pldw [r0, #4]", ""),
    (0xe128_f000, "msr apsr_nzcvq, r0", ""),
    (0xe16f_0f11, "clz r0, r1", ""),
    (0xe710_f211, "sdiv r0, r1, r2", ""),
    (0xe750_f211, "smmul r0, r1, r2", ""),
    (0xee17_ff7e, "mrc p15, #0, apsr_nzcv, c7, c14, #3", ""),
    (0xfb00_0001, "blx .+14", "call +14"),
];

/// A wide instruction has its first halfword on top.
const T32: &[Case] = &[
    (0xf7ff_bc00, "b.n .-0x7fc", "jump -2044"),
    (0xf2bc_9ef5, "b.w .+0xabcdee", "jump +11259374"),
    (0xf6bc_b6f6, "b.w .-0x543210", "jump -5517840"),
    (0xd07f, "beq.n #0xfe", "conditional? +258"),
    (0xf04a_a5e5, "bne.w #0x4abca", "conditional? +306126"),
    (0xf475_8a17, "bne.w #-0x4abd2", "conditional? -306126"),
    (0xb3f8, "cbz r0, #0x7e", "conditional? +130"),
    (0xb90f, "cbnz r7, #2", "conditional? +6"),
    (0xf6dc_fdd3, "bl .-0x123456", "call -1193046"),
    (0x4770, "bx lr", "return"),
    (0x46f7, "mov pc, lr", "return"),
    (0xbd10, "pop {r4, pc}", "return"),
    (0xe8bd_8110, "pop.w {r4, r8, pc}", "return"),
    (0xf85d_fb04, "ldr pc, [sp], #4", "return"),
    (0x4718, "bx r3", "indirect-jump"),
    (0xf3c3_8f00, "bxj r3", "indirect-jump"),
    (0x4697, "mov pc, r2", "indirect-jump"),
    (0x4497, "add pc, r2", "indirect-jump"),
    (0xe8df_f000, "tbb [pc, r0]", "indirect-jump"),
    (0xe8df_f010, "tbh [pc, r0, lsl #1]", "indirect-jump"),
    (0xf8d1_f008, "ldr.w pc, [r1, #8]", "indirect-jump"),
    (0xf851_f022, "ldr.w pc, [r1, r2, lsl #2]", "indirect-jump"),
    (0xe910_8002, "ldmdb r0, {r1, pc}", "indirect-jump"),
    (0x4798, "blx r3", "indirect-call"),
    (0xf3de_8f04, "subs pc, lr, #4", "interrupt-return"),
    (0xe9bd_c000, "rfeia sp!", "interrupt-return"),
    (0xe810_c000, "rfedb r0", "interrupt-return"),
    (0xf3bf_8f6f, "isb", "atom"),
    (0xbf30, "wfi", "wait"),
    (0xf3af_8002, "wfe.w", "wait"),
    (0xde07, "udf #7", "undefined"),
    (0xf7f0_a007, "udf.w #7", "undefined"),
    (0xdf00, "svc #0", ""),
    (0xf7e0_8000, "hvc #0", ""),
    (0xf3bf_8f5b, "dmb ish", ""),
    (0xbc10, "pop {r4}", ""),
    (0xb510, "push {r4, lr}", ""),
    (0x4678, "mov r0, pc", ""),
    (0x45b8, "cmp r8, r7", ""),
    (0xf890_f000, "pld [r0]", ""),
    (0xf990_f004, "pli [r0, #4]", ""),
    (0xe8d1_0f4f, "ldrexb r0, [r1]", ""),
    (0xf3ef_8000, "mrs r0, apsr", ""),
    (0xfb01_f002, "mul r0, r1, r2", ""),
    (0xf00f_c80b, "le lr, #-0x16", "conditional? -18"),
    (0xf01f_c203, "letp lr, #-0x404", "conditional? -1024"),
    (0xf041_c811, "wls lr, r1, #0x22", "conditional? +38"),
    (0xf011_c201, "wlstp.16 lr, r1, #0x400", "conditional? +1028"),
    (0xf041_e001, "dls lr, r1", ""),
    (0xf001_e001, "dlstp.8 lr, r1", ""),
    (0xf000_e802, "blx .+8", "call +8"),
];

const START: u64 = 0x1000_0000;

#[derive(Clone, Copy, PartialEq)]
enum Isa {
    A64,
    A32,
    T32,
}

/// The first edge of one atom over these instructions, which start at [`START`].
fn first_edge(
    isa: Isa,
    words: &[u32],
    is_taken: bool,
    waits_are_p0: bool,
) -> Result<Edge, ErrorKind> {
    let code = Vec::from_iter(words.iter().flat_map(|&word| match isa {
        Isa::T32 if word >> 16 == 0 => (word as u16).to_le_bytes().to_vec(),
        Isa::T32 => word.rotate_left(16).to_le_bytes().to_vec(),
        _ => word.to_le_bytes().to_vec(),
    }));
    let config = Config::new().register("TRCIDR2", u64::from(waits_are_p0) << 31);
    let (address, context) =
        (Address::new(START, isa == Isa::T32), Context::new(0, isa == Isa::A64));
    let trace = encoded(
        config,
        &[
            Packet::Async,
            Packet::TraceInfo(Default::default()),
            Packet::Address(address, Some(context)),
            Packet::Atoms([is_taken].into_iter().collect()),
        ],
    );
    let edge = Edges::new(config, &trace, Image::new().add(START, &code)).nth(1);
    edge.unwrap().map_err(|error| error.kind())
}

fn describe(isa: Isa, word: u32) -> String {
    // No IT before the start can govern what follows four instructions.
    let [nop, stop] = match isa {
        Isa::A64 => [0xd503_201f, 0xd65f_03c0],
        Isa::A32 => [0xe320_f000, 0xe12f_ff1e],
        Isa::T32 => [0xbf00, 0x4770],
    };
    let edge =
        |is_taken, waits| first_edge(isa, &[nop, nop, nop, nop, word, stop], is_taken, waits);
    let ends_block = |waits| edge(true, waits).is_ok_and(|edge| edge.instructions() == 5);
    if first_edge(isa, &[word, stop], true, false) == Err(ErrorKind::BadInstruction) {
        return "undefined".into();
    } else if !ends_block(false) {
        return if ends_block(true) { "wait" } else { "" }.into();
    }
    let taken = edge(true, false).unwrap();
    let Some(kind) = taken.kind() else { return "atom".into() };
    let distance =
        taken.target().map(|it| format!(" {:+}", it as i64 - taken.ip().unwrap() as i64));
    format!(
        "{kind}{}{}",
        if edge(false, false).is_ok() { "?" } else { "" },
        distance.unwrap_or_default()
    )
}

#[test]
fn each_has_its_kind_and_its_target() {
    for (isa, cases) in [(Isa::A64, A64), (Isa::A32, A32), (Isa::T32, T32)] {
        for &(word, assembly, expected) in cases {
            assert_eq!(describe(isa, word), expected, "{assembly} ({word:#x})");
        }
    }
}

#[test]
fn an_it_makes_only_the_branches_that_it_governs_conditional() {
    const NOP: u32 = 0xbf00;
    let [itt, branch] = [0xbf04, 0xe010];
    let edge = |words: &[u32], is_taken| {
        let edge = first_edge(Isa::T32, &[&[NOP; 4], words].concat(), is_taken, false)?;
        Ok(edge.kind().map(|kind| kind.name()))
    };
    assert_eq!(edge(&[itt, NOP, branch], true), Ok(Some("conditional")));
    assert_eq!(edge(&[itt, NOP, branch], false), Ok(None));
    assert_eq!(edge(&[itt, NOP, NOP, branch], true), Ok(Some("jump")));
    assert_eq!(edge(&[itt, NOP, NOP, branch], false), Err(ErrorKind::Mismatch));
    // After an interrupt, flow may resume in the middle of an IT block.
    assert!(first_edge(Isa::T32, &[NOP, branch], false, false).is_ok());
}

#[test]
fn blx_in_t32_aligns_its_own_address_first() {
    let edge = first_edge(Isa::T32, &[0xbf00, 0xf000_e802], true, false);
    assert_eq!(edge.unwrap().target(), Some(START + 8));
}
