use hwtrace_pt::Packet::{Cbr, Cyc, Mtc, Pad, Psb, Tma, Tsc};
use hwtrace_pt::{Clock, Config, CoreRatio, Packet};
use hwtrace_time::Counter;

/// The time after each packet, with 0 for none.
fn times(mut clock: Clock, packets: &[Packet]) -> Vec<u64> {
    let time = |packet| {
        clock.update(packet);
        clock.reading().map_or(0, |reading| reading.counter().0)
    };
    packets.iter().map(time).collect()
}

fn crystal(period: u8) -> Clock {
    Clock::new(Config::new().mtc(period, 200, 2))
}

#[test]
fn the_top_byte_is_the_one_nearest_the_reference_or_the_time() {
    const WRAP: u64 = 1 << 56;
    let near = |reference| {
        let mut clock = Clock::new(Config::new());
        clock.set_reference(Counter(reference));
        clock
    };
    assert_eq!(times(near(3 * WRAP + 900), &[Tsc(500)]), [3 * WRAP + 500]);
    assert_eq!(times(near(3 * WRAP - 900), &[Tsc(500)]), [3 * WRAP + 500]);
    assert_eq!(times(near(3 * WRAP + 9), &[Tsc(WRAP - 5), Tsc(4)]), [3 * WRAP - 5, 3 * WRAP + 4]);
    assert_eq!(times(near(9), &[Tsc(WRAP - 5)]), [WRAP - 5]);
}

#[test]
fn only_a_psb_lets_it_run_back() {
    assert_eq!(times(crystal(0), &[Tsc(900), Tsc(500), Psb, Tsc(600)]), [900, 900, 0, 600]);
}

#[test]
fn mtc_counts_from_the_tma_over_wraps_and_dropped_packets() {
    // The last period began 3 crystal ticks and 7 TSC ticks before the TSC packet.
    let start = [Mtc(1), Tsc(100_307), Mtc(2), Tma { crystal: 0xfe << 3 | 3, fast: 7 }];
    let packets = [&start[..], &[Mtc(0xff), Mtc(0), Mtc(5), Mtc(5), Tsc(400_000), Mtc(6)]].concat();
    let after = [100_800, 101_600, 105_600, 105_600 + 256 * 800, 400_000, 400_000];
    assert_eq!(times(crystal(3), &packets), [&[0, 100_307, 100_307, 100_307], &after[..]].concat());
    assert_eq!(times(Clock::new(Config::new().mtc(3, 0, 2)), &packets)[7], 100_307);
}

#[test]
fn a_long_period_takes_the_bits_that_the_tma_lacks_from_the_first_mtc() {
    let after = |mtc| {
        let packets = [Tsc(1000), Tma { crystal: 0xf000, fast: 0 }, Mtc(mtc), Mtc(mtc + 20)];
        times(crystal(12), &packets)[2..].iter().map(|it| (it - 1000) / 409_600).collect::<Vec<_>>()
    };
    assert_eq!([after(0x70), after(0x72), after(0x7f)], [[1, 21], [3, 23], [16, 36]]);
}

#[test]
fn cycles_run_at_the_cores_ratio_and_do_not_drift_from_the_crystal() {
    let clock = Clock::new(Config::new().mtc(3, 100, 1).nominal_ratio(24));
    let start = [Tsc(8000), Tma { crystal: 80, fast: 0 }, Cbr(CoreRatio(48))];
    let packets =
        [Cyc(100), Cbr(CoreRatio(12)), Cyc(100), Cyc(300), Pad, Mtc(11), Cyc(10), Cyc(20)];
    let all = times(clock, &[&start[..], &packets].concat());
    assert_eq!(all[3..], [8050, 8050, 8250, 8850, 8850, 8850, 8850, 8860]);
}

#[test]
fn cycles_count_on_past_an_mtc_that_had_no_cyc_and_there_is_no_time_before_a_tsc() {
    let clock = Clock::new(Config::new().mtc(3, 100, 1).nominal_ratio(24));
    let packets =
        [Cbr(CoreRatio(24)), Cyc(5), Tsc(8000), Tma { crystal: 80, fast: 0 }, Mtc(11), Cyc(850)];
    assert_eq!(times(clock, &packets), [0, 0, 8000, 8000, 8800, 8850]);
}

#[test]
fn without_a_ratio_the_rate_of_cycles_is_measured() {
    let packets = [Tsc(8000), Tma { crystal: 80, fast: 0 }, Cyc(400), Mtc(11), Cyc(50)];
    assert_eq!(times(crystal(3), &packets), [8000, 8000, 8000, 8800, 8900]);
}

#[test]
fn the_estimate_allows_two_cycles_for_each_instruction() {
    let mut clock = Clock::new(Config::new().nominal_ratio(24));
    clock.update(&Tsc(1000));
    assert_eq!(clock.reading().unwrap().estimate(50), Counter(1100));
    clock.update(&Cbr(CoreRatio(36)));
    assert_eq!(clock.reading().unwrap().estimate(50), Counter(1066));
}
