//! The text of every packet, and how a buffer divides into lines.

use hwtrace_spe::{Events, Midr, Packet, Packets};

fn lines(bytes: &[u8]) -> Vec<(u64, usize, String)> {
    Packets::new(bytes).map(|span| (span.offset(), span.bytes().len(), span.to_string())).collect()
}

#[track_caller]
fn check(cases: &[(&[u8], &str)]) {
    for &(bytes, text) in cases {
        assert_eq!(lines(bytes), [(0, bytes.len(), text.to_owned())], "{bytes:02x?}");
    }
}

#[track_caller]
fn check_operations(header: u8, cases: &[(u8, &str)]) {
    cases.iter().for_each(|&(payload, text)| check(&[(&[header, payload], text)]));
}

#[test]
fn plain_packets() {
    check(&[
        (&[0x00], "PAD"),
        (&[0x01], "END"),
        (&[0x71, 0x10, 0x27, 0, 0, 0, 0, 0, 0], "TS 10000"),
        (&[0x71, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], "TS -2"),
        (&[0x43, 14], "DATA-SOURCE 14"),
        (&[0x53, 0, 1], "DATA-SOURCE 256"),
        (&[0x63, 0, 0, 1, 0], "DATA-SOURCE 65536"),
        (&[0x73, 0, 0, 0, 0, 1, 0, 0, 0], "DATA-SOURCE 4294967296"),
        (&[0x64, 0, 0, 0, 0], "CONTEXT 0x0 el1"),
        (&[0x65, 0x34, 0x12, 0, 0], "CONTEXT 0x1234 el2"),
        (&[0x67, 1, 0, 0, 0], "CONTEXT 0x1 el4"),
        (&[0x98, 0xff, 0xff], "LAT 65535 TOT"),
        (&[0x99, 5, 0], "LAT 5 ISSUE"),
        (&[0x9a, 0, 1], "LAT 256 XLAT"),
        (&[0x9e, 5, 0], "LAT 5 "),
        (&[0x20, 0x98, 5, 0], "LAT 5 TOT"),
        (&[0x21, 0x98, 5, 0], "LAT 5 "),
    ]);
}

#[test]
fn addresses() {
    check(&[
        (&[0xb0, 0, 0x10, 0x40, 0, 0, 0, 0, 0x80], "PC 0x401000 el0 ns=1"),
        (&[0xb1, 4, 0, 0, 0, 0, 0x80, 0xff, 0xc0], "TGT 0xff800000000004 el2 ns=1"),
        (&[0xb4, 8, 0, 0, 0, 0, 0, 0, 0x60], "PBT 0x8 el3 ns=0"),
        (&[0xb2, 8, 0, 0, 0, 0, 0, 0, 0x2a], "VA 0x2a00000000000008"),
        (&[0xb3, 0, 0x20, 0, 0, 0, 0, 0, 0x4b], "PA 0x2000 ns=0 ch=1 pat=b"),
        (&[0xb3, 0, 0x20, 0, 0, 0, 0, 0, 0x80], "PA 0x2000 ns=1 ch=0 pat=0"),
        (&[0xb5, 1, 0, 0, 0, 0, 0, 0, 0x80], "ADDR 0x8000000000000001 (5)"),
        (&[0x20, 0xb0, 4, 0, 0, 0, 0, 0, 0, 0xa0], "PC 0x4 el1 ns=1"),
        (&[0x23, 0xb7, 4, 0, 0, 0, 0, 0, 0, 0], "ADDR 0x4 (31)"),
    ]);
}

#[test]
fn events() {
    check(&[
        (&[0x42, 0], "EV"),
        (&[0x42, 0x0f], "EV EXCEPTION-GEN RETIRED L1D-ACCESS L1D-REFILL"),
        (&[0x42, 0xf0], "EV TLB-ACCESS TLB-REFILL NOT-TAKEN MISPRED"),
        (&[0x52, 0, 0x0f], "EV LLC-ACCESS LLC-REFILL REMOTE-ACCESS ALIGNMENT"),
        (&[0x62, 0, 0, 0x0f, 0], "EV TXN SVE-PARTIAL-PRED SVE-EMPTY-PRED L2D-ACCESS"),
        (&[0x62, 0, 0, 0xf0, 3], "EV L2D-MISS HITM LFB SNOOPED STREAMING-SVE SMCU"),
        (&[0x72, 2, 0x20, 0, 0, 0, 0, 1, 0x80], "EV RETIRED IMPDEF:13,48,63"),
    ]);
}

#[test]
fn late_prefetch_is_named_on_neoverse_n1_alone() {
    let packet = Packet::Events(Events::from_bits_retain(0x1_3000));
    let n1_r3p1 = Midr(0x413f_d0c1);
    assert_eq!(packet.display_for(n1_r3p1).to_string(), "EV TXN LATE-PREFETCH IMPDEF:13");
    assert_eq!(packet.display_for(Midr::NEOVERSE_V1).to_string(), "EV TXN IMPDEF:12,13");
    assert_eq!(packet.to_string(), "EV TXN IMPDEF:12,13");
}

#[test]
fn other_operations() {
    let cases = [
        (0x00, "OTHER INSN-OTHER"),
        (0x01, "OTHER COND-SELECT"),
        (0x02, "OTHER FP INSN-OTHER"),
        (0x07, "OTHER ASE FP COND-SELECT"),
        (0x08, "SVE-OTHER EVLEN 32"),
        (0x3c, "SVE-OTHER EVLEN 256 PRED"),
        (0x7e, "SVE-OTHER EVLEN 4096 FP PRED"),
        (0x88, "SME-OTHER ETS 128"),
        (0x9e, "SME-OTHER ETS 1024 FP"),
        (0xfc, "SME-OTHER ETS 4194304"),
        (0x0b, "OP-TYPE 0xb (0)"),
        (0x12, "OP-TYPE 0x12 (0)"),
    ];
    check_operations(0x48, &cases);
    check_operations(0x4b, &[(0x2a, "OP-TYPE 0x2a (3)")]);
}

#[test]
fn loads_and_stores() {
    let cases = [
        (0x00, "LD GP-REG"),
        (0x01, "ST GP-REG"),
        (0x02, "LD"),
        (0x06, "LD AT"),
        (0x0b, "ST EXCL"),
        (0x12, "LD AR"),
        (0x1f, "ST AT EXCL AR"),
        (0x05, "ST SIMD-FP"),
        (0x10, "LD UNSPEC-REG"),
        (0x14, "LD MTE-TAG"),
        (0x20, "LD MEMCPY"),
        (0x21, "ST MEMCPY"),
        (0x24, "LD"),
        (0x25, "ST MEMSET"),
        (0x31, "ST NV-SYSREG"),
        (0x28, "LD SVE-SME-REG EVLEN 128"),
        (0xbd, "ST SVE-SME-REG EVLEN 256 PRED SG"),
        (0x40, "LD GCS"),
        (0x45, "ST GCS COMM"),
    ];
    check_operations(0x49, &cases);
}

#[test]
fn branches() {
    let cases = [
        (0x00, "B"),
        (0x01, "B COND"),
        (0x02, "B IND"),
        (0x08, "B CR-BL"),
        (0x16, "B IND GCS CR-RET"),
        (0x19, "B COND CR-NON-BL-RET"),
    ];
    check_operations(0x4a, &cases);
}

fn line(offset: u64, len: usize, text: &str) -> (u64, usize, String) {
    (offset, len, text.to_owned())
}

#[test]
fn padding_takes_up_to_sixteen_zeros() {
    assert_eq!(lines(&[0; 19]), [line(0, 16, "PAD"), line(16, 3, "PAD")]);
}

#[test]
fn alignment_skips_to_a_multiple_of_the_offset() {
    let to_eight = [0x01, 0x22, 0, 9, 9, 9, 9, 9, 0, 0x01];
    assert_eq!(lines(&to_eight), [line(0, 1, "END"), line(1, 8, "PAD"), line(9, 1, "END")]);
    let straddling = [0x01, 0x20, 0, 0x01];
    assert_eq!(lines(&straddling), [line(0, 1, "END"), line(1, 2, "PAD"), line(3, 1, "END")]);
}

#[test]
fn a_bad_or_cut_packet_costs_one_byte() {
    let bad = |offset| line(offset, 1, "Bad packet!");
    assert_eq!(lines(&[0xff, 0x20, 0x01]), [bad(0), bad(1), line(2, 1, "END")]);
    assert_eq!(lines(&[0xb0, 0x4a, 0x00]), [bad(0), line(1, 2, "B")]);
    assert_eq!(lines(&[0x20]), [bad(0)]);
}
