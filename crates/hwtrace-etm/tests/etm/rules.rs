//! Packets made by hand over a few instructions, for what no simulated tracer does.

use hwtrace_etm::Packet::{self, *};
use hwtrace_etm::flow::{Decoder, Event, Image};
use hwtrace_etm::{Address as Place, Config, Context as State, Exception as Cause};

use crate::support::{Found, decode, encoded};

const CODE: [u32; 10] = [
    0xd503_201f, // 100: nop
    0x5400_0041, // 104: b.ne 10c
    0x9400_0004, // 108: bl 118
    0xd63f_0060, // 10c: blr x3
    0xd400_0001, // 110: svc #0
    0x17ff_fffb, // 114: b 100
    0xd503_201f, // 118: nop
    0xd65f_03c0, // 11c: ret
    0xd69f_03e0, // 120: eret
    0x0000_0000, // 124: udf
];

fn with_return_stack() -> Config {
    Config::new().register("TRCCONFIGR", 1 << 12)
}

fn speculating() -> Config {
    Config::new().register("TRCIDR8", 4)
}

fn atoms(text: &str) -> Packet {
    Atoms(text.chars().map(|atom| atom == 'E').collect())
}

fn at(address: u64) -> Packet {
    Address(Place::new(address, false), None)
}

fn start(address: u64) -> Packet {
    Address(Place::new(address, false), Some(State::new(0, true)))
}

fn info(speculation_depth: u32) -> Packet {
    let mut info = hwtrace_etm::TraceInfo::default();
    info.speculation_depth = speculation_depth;
    TraceInfo(info)
}

fn cancel(count: u32, mispredicts: bool) -> Packet {
    Cancel { atoms: hwtrace_etm::Atoms::NONE, count, mispredicts }
}

/// The events of packets that follow a sync. Both walks must give the same.
fn events(config: Config, packets: &[Packet]) -> Vec<Found> {
    let trace = encoded(config, &[&[Async, info(0), TraceOn], packets].concat());
    let (code, mut image) = (CODE.map(u32::to_le_bytes).concat(), Image::new());
    image.add(0x100, &code);
    let found = decode(Decoder::new(config), &trace, usize::MAX, &image);
    assert_eq!(found, decode(Decoder::new(config).without_fast_walk(), &trace, 1, &image));
    found
}

/// Its taken branches, as in `108>118`, and its errors. `!` marks a stop.
fn flow(config: Config, packets: &[Packet]) -> String {
    let hex = |address: Option<u64>| address.map_or(String::new(), |it| format!("{it:x}"));
    let words = events(config, packets).into_iter().filter_map(|found| match found {
        Found::Edge(edge) => edge.kind().map(|_| {
            format!(
                "{}>{}{}",
                hex(edge.ip()),
                hex(edge.target()),
                if edge.stops() { "!" } else { "" }
            )
        }),
        Found::Other(Event::Error(error)) => Some(format!("{:?}", error.kind())),
        Found::Other(_) => None,
    });
    Vec::from_iter(words).join(" ")
}

#[test]
fn a_return_that_is_pending_at_a_sync_or_a_stop_is_settled_first() {
    let call = [start(0x108), atoms("EE")];
    let after = |rest: &[Packet]| flow(with_return_stack(), &[&call, rest].concat());
    assert_eq!(after(&[TraceOn]), ">108 108>118 11c>10c!");
    assert_eq!(after(&[Async, info(0), atoms("E"), at(0x118)]), ">108 108>118 11c>10c 10c>118!");
    // At the end of a buffer, an address may have been cut off.
    assert_eq!(after(&[]), ">108 108>118 11c>!");
}

#[test]
fn only_a_return_is_given_a_target_from_the_stack_as_tracing_stops() {
    assert_eq!(flow(with_return_stack(), &[start(0x10c), atoms("E"), TraceOn]), ">10c 10c>!");
    let packets = [start(0x10c), atoms("E"), at(0x120), atoms("E"), TraceOn];
    assert_eq!(flow(with_return_stack(), &packets), ">10c 10c>120 120>!");
}

#[test]
fn an_address_pops_nothing_and_missing_code_empties_the_stack() {
    let packets = [start(0x108), atoms("EE"), at(0x118), atoms("EE"), at(0x114)];
    assert_eq!(flow(with_return_stack(), &packets), ">108 108>118 11c>118 11c>10c 10c>114!");
    let packets = [start(0x10c), atoms("E"), at(0x900), atoms("E"), at(0x118), atoms("EE")];
    assert_eq!(flow(with_return_stack(), &packets), ">10c 10c>900 MissingCode >118 UnknownReturn");
}

#[test]
fn a_target_outside_the_filter_is_no_missing_code() {
    assert_eq!(
        flow(Config::new(), &[start(0x118), atoms("E"), at(0x900), TraceOn]),
        ">118 11c>900!"
    );
}

#[test]
fn a_sync_whose_address_comes_late_is_settled_at_any_speed() {
    let lap = [atoms("EE"), at(0x114), atoms("E")];
    let sync = [Async, info(0), Context(Some(State::new(0, true)))];
    let found =
        events(with_return_stack(), &[&[start(0x100)], &lap[..], &lap, &sync, &lap, &lap].concat());
    assert_eq!(found.iter().filter(|it| matches!(it, Found::Other(Event::Sync { .. }))).count(), 2);
}

#[test]
fn what_cannot_have_run_is_a_mismatch() {
    let irq = Exception(Cause::new(Cause::IRQ));
    for packets in [
        &[atoms("NN")][..],
        &[atoms("EEE")],
        &[atoms("E"), at(0x118)],
        &[irq, at(0x108)],
        &[irq, at(0xfc)],
        &[Q { instructions: Some(1), address: None }, at(0x118)],
    ] {
        assert_eq!(
            flow(Config::new(), &[&[start(0x100)], packets].concat()),
            ">100 Mismatch",
            "{packets:?}"
        );
    }
}

#[test]
fn an_undefined_instruction_may_trap_but_not_run() {
    let trap = [start(0x124), Exception(Cause::new(3)), at(0x124), at(0x114), atoms("E")];
    assert_eq!(flow(Config::new(), &trap), ">124 124>114 114>100!");
    assert_eq!(flow(Config::new(), &[start(0x124), atoms("E")]), ">124 BadInstruction");
}

#[test]
fn a_q_across_a_branch_is_an_unknown_path() {
    for instructions in [Some(3), None] {
        let packets = [start(0x100), Q { instructions, address: None }, at(0x114), atoms("E")];
        assert_eq!(flow(Config::new(), &packets), ">100 UnknownPath >114 114>100!");
    }
}

#[test]
fn only_committed_elements_are_followed() {
    let after =
        |rest: &[Packet]| flow(speculating(), &[&[start(0x114), atoms("EE")], rest].concat());
    assert_eq!(after(&[Commit(1)]), ">114 114>100!");
    assert_eq!(after(&[cancel(0, true), atoms("E"), Commit(3)]), ">114 114>100 108>118!");
    assert_eq!(
        after(&[Commit(1), Discard, at(0x108), atoms("E"), Commit(1)]),
        ">114 114>100! >108 108>118!"
    );
    assert_eq!(after(&[Commit(1), Overflow]), ">114 114>100 Overflow");
    assert_eq!(after(&[Commit(3)]), "BadPacket");
    assert_eq!(after(&[cancel(3, false)]), "BadPacket");
}

#[test]
fn elements_from_before_a_sync_use_up_commits() {
    let packets = [Overflow, Async, info(2), start(0x114), atoms("EE"), Commit(3)];
    assert_eq!(flow(speculating(), &packets), "Overflow >114 114>100!");
}

#[test]
fn timestamps_cycles_and_events_survive_a_cancel() {
    let notes = [
        Timestamp { value: 7, cycles: None },
        CycleCount { cycles: Some(9), commits: 0 },
        Event(2),
    ];
    let packets =
        [&[start(0x114), atoms("N")], &notes[..], &[cancel(1, false), atoms("E"), Commit(1)]];
    let found = events(speculating(), &packets.concat());
    let notes = found.iter().filter_map(|found| match *found {
        Found::Other(Event::Cycles(cycles)) => Some(cycles.into()),
        Found::Other(Event::Events(events)) => Some(events.into()),
        Found::Other(Event::Time(counter)) => Some(counter.0),
        _ => None,
    });
    assert_eq!(Vec::from_iter(notes), [9, 2, 7]);
}

#[test]
fn an_exception_needs_its_address() {
    let call = Exception(Cause::new(Cause::CALL));
    assert_eq!(flow(Config::new(), &[start(0x110), call, at(0x114)]), ">110 110>!");
    assert_eq!(flow(Config::new(), &[start(0x110), call]), "CutPacket");
    assert_eq!(flow(Config::new(), &[start(0x110), call, atoms("E")]), "BadPacket");
    let packets = [start(0x110), call, TraceOn, start(0x114), atoms("E")];
    assert_eq!(flow(Config::new(), &packets), "BadPacket");
}

#[test]
fn data_trace_is_named_and_not_followed() {
    assert_eq!(
        flow(Config::new().register("TRCCONFIGR", 6), &[start(0x114), atoms("E")]),
        "DataTrace"
    );
}

#[test]
fn atoms_that_no_address_or_context_places_are_an_error() {
    assert_eq!(
        flow(Config::new(), &[at(0x114), atoms("E"), start(0x114), atoms("E")]),
        "BadPacket >114 114>100!"
    );
}

#[test]
fn a_long_loop_counts_only_if_the_address_after_it_fits() {
    // `b .`
    let (code, mut image) = (0x1400_0000u32.to_le_bytes(), hwtrace_etm::flow::Image::new());
    image.add(0x100, &code);
    let jumps = |laps: usize, end: u64| {
        let (mut encoder, mut trace) = (hwtrace_etm::Encoder::new(Config::new()), Vec::new());
        let packets = [Async, TraceInfo(Default::default()), start(0x100)].into_iter();
        let packets = packets.chain(vec![atoms(&"E".repeat(20)); laps / 20]).chain([at(end)]);
        packets.for_each(|packet| encoder.encode(packet, &mut trace));
        let edges = hwtrace_etm::flow::Edges::new(Config::new(), &trace, &image);
        edges.flatten().filter(|edge| edge.is_branch()).count()
    };
    assert_eq!([jumps(3000, 0x100), jumps(3000, 0x200)], [3000, 0]);
    assert_eq!(jumps(100_000, 0x100), 100_000);
}
