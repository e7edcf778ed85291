//! Intel PT's AUXTRACE_INFO.

use hwtrace_abi::PmuType;
use hwtrace_data::{PtInfo, PtSwitches};
use hwtrace_time::Conversion;

const WORDS: [u64; 18] =
    [8, 31, 900, 7, 1, 0x400, 0x800, 3, 0, 1, 0x200, 0x3c000, 200, 2, 2, 24, 0, 1];

#[test]
fn an_old_header_leaves_the_later_fields_unknown() {
    let newest = PtInfo::parse(&WORDS).unwrap();
    assert_eq!((newest.pmu, newest.switches), (PmuType(8), PtSwitches::CPU_WIDE));
    assert_eq!(newest.conversion, Some(Conversion::new(31, 900, 7)));
    assert_eq!((newest.tsc_mask, newest.noretcomp_mask, newest.cyc_mask), (0x400, 0x800, 2));
    assert_eq!(
        (newest.is_snapshot, newest.is_per_cpu, newest.has_event_trace),
        (false, true, true)
    );
    assert_eq!(newest.to_aux_info().words, WORDS);
    let rates = [10, 15, 16, 17].map(|length| {
        let info = PtInfo::parse(&WORDS[..length]).unwrap();
        (info.mtc_period_mask, info.tsc_per_crystal, info.nominal_ratio)
    });
    let all = (0x3c000, Some((200, 2)), Some(24));
    assert_eq!(rates, [(0, None, None), (all.0, all.1, None), all, all]);
    assert!(PtInfo::parse(&WORDS[..9]).is_err());
}

#[test]
fn filters_of_any_length_survive_and_give_their_ranges() {
    let mut info = PtInfo::parse(&WORDS).unwrap();
    let text = b"filter 0x10/0x8@/a b,start 0x1@/c,filter 0xffffffff81000000/0x20,filter junk";
    for length in 0..=text.len() {
        info.filter = text[..length].to_vec();
        assert_eq!(PtInfo::parse(&info.to_aux_info().words).as_ref(), Ok(&info));
    }
    let kernel = 0xffff_ffff_8100_0000;
    let expected = [(0x10..0x18, Some(&b"/a b"[..])), (kernel..kernel + 0x20, None)];
    assert_eq!(info.traced_ranges().collect::<Vec<_>>(), expected);
    assert!(PtInfo::parse(&[&WORDS[..16], &[u64::MAX, 0]].concat()).is_err());
}
