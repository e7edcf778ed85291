//! Sets of flags.

use hwtrace_abi::{AuxFlags, CpuMode, Misc};

#[test]
fn operators_keep_the_bits_that_have_no_name() {
    let (one, other) = (AuxFlags::from_bits_retain(0x103), AuxFlags::from_bits_retain(0x6));
    let results = [one | other, one & other, one - other, one & !AuxFlags::TRUNCATED];
    assert_eq!(results.map(AuxFlags::bits), [0x107, 0x2, 0x101, 0x102]);
    assert!(one.intersects(other) && !one.contains(other) && one.contains(AuxFlags::OVERWRITE));

    let mut flags = one;
    flags.set(AuxFlags::PARTIAL, true);
    flags.set(AuxFlags::TRUNCATED, false);
    flags -= AuxFlags::OVERWRITE;
    assert_eq!(format!("{flags:#x}"), "0x104");
}

#[test]
fn a_set_prints_each_bit_once() {
    let misc = Misc::COMM_EXEC | Misc::EXACT_IP | CpuMode::USER.into();
    assert_eq!(format!("{misc:?}"), "Misc(MMAP_DATA | EXACT_IP | 0x2)");
    assert_eq!(format!("{:?}", Misc::empty()), "Misc(0x0)");
}
