//! Attrs of every size.

#[macro_use]
mod common;

use common::BOTH;
use hwtrace_abi::*;

const SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];

/// An attr with every field in use, cut or padded to `size`.
fn laid_out(e: Endian, size: usize) -> Vec<u8> {
    // disabled, precise_ip = 2, sample_id_all and sigtrap; then aux_pause.
    let (flags, aux_action) = match e {
        Endian::Little => (1u64 | 2 << 15 | 1 << 18 | 1 << 37, 2u32),
        Endian::Big => (1 << 63 | 2 << 47 | 1 << 45 | 1 << 26, 1 << 30),
    };
    let mut bytes = bytes![e;
        8u32, size as u32, [11u64, 12, 7, 5], flags, [13u32, 14], [15u64, 16, 9, 17],
        [18u32, 4], 19u64, 20u32, [21u16, 0], 22u32, aux_action, [23u64, 24, 25],
    ];
    bytes.resize(size, 0xee);
    bytes
}

fn expected(size: usize) -> Attr {
    let mut a = Attr::new(PmuType(8), 11);
    (a.sample_period, a.precise_ip, a.wakeup, a.bp_type, a.config1) = (12, 2, 13, 14, 15);
    a.sample_type = SampleType::IP | SampleType::TID | SampleType::TIME;
    a.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::ID;
    a.flags = AttrFlags::DISABLED | AttrFlags::SAMPLE_ID_ALL | AttrFlags::SIGTRAP;
    for version in SIZES.into_iter().filter(|&version| version <= size) {
        match version {
            72 => a.config2 = 16,
            80 => a.branch_sample_type = BranchSampleType::USER | BranchSampleType::ANY,
            96 => (a.sample_regs_user, a.sample_stack_user, a.clockid) = (17, 18, 4),
            104 => a.sample_regs_intr = 19,
            112 => (a.aux_watermark, a.sample_max_stack) = (20, 21),
            120 => (a.aux_sample_size, a.aux_action) = (22, 2),
            128 => a.sig_data = 23,
            136 => a.config3 = 24,
            144 => a.config4 = 25,
            _ => {}
        }
    }
    a
}

#[test]
fn every_size_parses_and_encodes() {
    for (e, size) in BOTH.into_iter().flat_map(|e| SIZES.map(|size| (e, size))) {
        let bytes = laid_out(e, size);
        let attr = Attr::parse(&mut Reader::new(&bytes, e)).unwrap();
        assert_eq!((&attr, attr.size()), (&expected(size), size), "{e:?}");
        let mut out = Vec::new();
        attr.encode(0, &mut Encoder::new(&mut out, e));
        assert_eq!(out, bytes, "{e:?}");
    }
}

#[test]
fn an_unknown_tail_is_skipped() {
    for e in BOTH {
        let bytes = bytes![e; laid_out(e, 200), b"next"];
        let mut reader = Reader::new(&bytes, e);
        assert_eq!(Attr::parse(&mut reader), Ok(expected(144)));
        assert_eq!(reader.rest(), b"next");
    }
}

#[test]
fn a_size_of_zero_is_the_first_version() {
    let mut bytes = laid_out(Endian::Big, 144);
    bytes[4..8].fill(0);
    assert_eq!(Attr::parse(&mut Reader::new(&bytes, Endian::Big)), Ok(expected(64)));
}

#[test]
fn a_small_attr_is_padded_on_request() {
    let (e, mut out) = (Endian::Big, Vec::new());
    expected(64).encode(160, &mut Encoder::new(&mut out, e));
    assert_eq!(out, bytes![e; &laid_out(e, 160)[..64], [0u8; 96]]);
}

#[test]
fn short_attrs_are_refused() {
    let parse = |bytes: &[u8]| Attr::parse(&mut Reader::new(bytes, Endian::Little));
    let invalid = Error::Invalid { field: "attr size", value: 56 };
    assert_eq!(parse(&laid_out(Endian::Little, 56)), Err(invalid));
    assert_eq!(parse(&laid_out(Endian::Little, 128)[..127]), Err(Error::Cut("attr")));
}
