//! Conversions against known values and against plain 128-bit arithmetic.

use hwtrace_time::{Conversion, Counter, InvalidConversion, Time};
use proptest::prelude::*;

#[test]
fn matches_readings_from_an_arm_server() {
    let conversion = Conversion::new(21, 41_943_040, 0xffff_fff8_f8c6_6628).unwrap();
    for (counter, time) in [
        (113_097_053_477, 2_231_755_083_020),
        (113_097_053_699, 2_231_755_087_460),
        (113_097_053_860, 2_231_755_090_680),
    ] {
        assert_eq!(conversion.time(Counter(counter)), Time(time));
        assert_eq!(conversion.counter(Time(time)), Counter(counter));
    }
    assert_eq!(conversion.frequency(), 50_000_000);
    assert_eq!(conversion.short_counter(), None);
}

#[test]
fn time_keeps_rising_when_a_short_counter_wraps() {
    let mask = (1 << 56) - 1;
    let plain = Conversion::new(21, 41_943_040, 0).unwrap();
    let short = plain.with_short_counter(Counter(mask - 1000), mask).unwrap();
    assert_eq!(short.time(Counter(4)).0 - short.time(Counter(mask)).0, 100);
    assert_eq!(plain.time(Counter(4)), Time(80));
    assert_eq!(short.short_counter(), Some((Counter(mask - 1000), mask)));
}

#[test]
fn refuses_invalid_parameters() {
    assert_eq!(Conversion::new(33, 1, 0), Err(InvalidConversion::Shift(33)));
    assert_eq!(Conversion::new(1 << 32, 1, 0), Err(InvalidConversion::Shift(1 << 32)));
    assert_eq!(Conversion::new(0, 0, 0), Err(InvalidConversion::Mult(0)));
    assert_eq!(Conversion::new(0, 1 << 32, 0), Err(InvalidConversion::Mult(1 << 32)));
    let plain = Conversion::new(32, u32::MAX.into(), 0).unwrap();
    for mask in [0, 0b101, u64::MAX - 1] {
        assert_eq!(plain.with_short_counter(Counter(0), mask), Err(InvalidConversion::Mask(mask)));
    }
}

#[test]
fn parses_seconds() {
    assert_eq!("12".parse(), Ok(Time(12_000_000_000)));
    assert_eq!("12.5".parse(), Ok(Time(12_500_000_000)));
    assert_eq!(".000000001".parse(), Ok(Time(1)));
    for text in ["", ".", "-1", "1,5", "1.2.3", "1e3", "0.0000000001", "18446744074"] {
        assert!(text.parse::<Time>().is_err(), "{text:?}");
    }
}

proptest! {
    #[test]
    fn counter_to_time(
        shift in 0..=32u64, mult in 1..1u64 << 32, zero: u64, cycles: u64, bits in 1..=64u32, raw: u64,
    ) {
        let conversion = Conversion::new(shift, mult, zero).unwrap()
            .with_short_counter(Counter(cycles), u64::MAX >> (64 - bits)).unwrap();
        let ahead = (i128::from(raw) - i128::from(cycles)).rem_euclid(1 << bits);
        let count = (i128::from(cycles) + ahead) % (1 << 64);
        let time = (i128::from(zero) + count * i128::from(mult) / (1 << shift)) % (1 << 64);
        prop_assert_eq!(i128::from(conversion.time(Counter(raw)).0), time);
    }

    #[test]
    fn time_to_counter(shift in 0..=32u64, mult in 1..1u64 << 32, zero: u64, time: u64) {
        let elapsed = (i128::from(time) - i128::from(zero)).rem_euclid(1 << 64);
        let count = elapsed * (1 << shift) / i128::from(mult) % (1 << 64);
        let conversion = Conversion::new(shift, mult, zero).unwrap();
        prop_assert_eq!(i128::from(conversion.counter(Time(time)).0), count);
    }

    #[test]
    fn time_prints_as_it_parses(nanos: u64) {
        prop_assert_eq!(Time(nanos).to_string().parse(), Ok(Time(nanos)));
    }
}
