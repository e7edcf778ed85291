//! What an SPE row makes of its record.

use hwtrace::data::{AuxKind, BareTrace};
use hwtrace::spe::{DataAddress, DataSource, Events, Midr, OperationKind, Source};
use hwtrace::{Address, Counter, Recording};
use hwtrace_testkit::{Setup, Story, op};

use crate::support::*;

/// L2 on Neoverse cores, L1 on AmpereOne, and DRAM on HIP12.
const CODE: DataSource = DataSource(8);

/// The source of one load on each of three CPUs.
fn sources(setup: Setup) -> Vec<Option<Source>> {
    let mut story = Story::new(setup);
    (0..3).for_each(|cpu| _ = story.on(cpu).at(100).spe(numbered(1).with_data_source(CODE)));
    let rows = operations(&open(story.finish()));
    assert!(rows.iter().all(|row| row.record().data_source() == Some(CODE)));
    rows.iter().map(|row| row.source()).collect()
}

#[test]
fn each_cpus_sources_are_read_in_its_own_cores_codes() {
    let cores = vec![Midr::NEOVERSE_V2, Midr::AMPERE_ONE, Midr::new(0x7f, 0x123)];
    let setup = Setup { cores, cpu_id: Some(Midr::HIP12), ..Setup::default() };
    assert_eq!(sources(setup), [Some(Source::L2), Some(Source::L1), None]);
}

#[test]
fn under_the_two_word_header_the_cpuid_section_names_the_core() {
    let setup = Setup { cpu_id: Some(Midr::HIP12), ..Setup::default() };
    assert_eq!(sources(setup), [Some(Source::Dram); 3]);
    assert_eq!(sources(Setup::default()), [None; 3]);
}

#[test]
fn a_per_thread_buffer_has_sources_only_if_all_cores_are_alike() {
    for (second, source) in [(Midr::NEOVERSE_N1, Some(Source::L2)), (Midr::AMPERE_ONE, None)] {
        let cores = vec![Midr::NEOVERSE_N1, second];
        let mut story = Story::new(Setup { cores, ..Setup::default() });
        story.following(SERVER).at(100).spe(numbered(1).with_data_source(CODE));
        assert_eq!(operations(&open(story.finish()))[0].source(), source);
    }
}

#[test]
fn a_store_and_an_undefined_code_have_no_source() {
    let mut story = Story::new(Setup { cores: vec![Midr::NEOVERSE_N1], ..Setup::default() });
    story.at(100).spe(op::store(0x1000, 0x2000).with_data_source(CODE));
    story.spe(numbered(1).with_data_source(DataSource(5)));
    let sources: Vec<_> =
        operations(&open(story.finish())).iter().map(|row| row.source()).collect();
    assert_eq!(sources, [None, None]);
}

#[test]
fn addresses_lose_their_tags_and_regain_their_top_byte() {
    let mut story = Story::default();
    story.at(100).spe(numbered(1).with_data_address(DataAddress::new(0x2a00_ffff_1234_5678)));
    story.spe(op::load(0xffff_8000_8000_1000, 0xf3ff_0000_1234_5678));
    let describe = |address: Option<Address>| address.map(|it| (it.value(), it.is_kernel()));
    let rows = operations(&open(story.finish()));
    assert_eq!(describe(rows[0].data_address()), Some((0xffff_1234_5678, false)));
    assert_eq!(describe(rows[1].data_address()), Some((0xffff_0000_1234_5678, true)));
    assert_eq!(describe(rows[1].ip()), Some((0xffff_8000_8000_1000, true)));
    assert_eq!(describe(rows[1].target()), None);
}

#[test]
fn bare_trace_in_a_cores_own_layout_gives_rows_with_nothing_added() {
    let trace = [
        &[0, 0, 0][..],
        &[0x49, 0x00],                                     // a load, before its PC
        &[0x20, 0xb0, 0x40, 0x10, 0x40, 0, 0, 0, 0, 0x80], // an extended header
        &[0, 0],
        &[0x62, 0x0e, 0, 0, 0], // events, wider than they need be
        &[0x9e, 0x07, 0x00],    // a counter of the core's own
        &[0x98, 0x2c, 0x01],    // total latency
        &[0x71, 0x10, 0x27, 0, 0, 0, 0, 0, 0], // timestamp
        &[0; 30],
    ]
    .concat();
    let data = BareTrace::from_bytes(&trace).into_perf_data(AuxKind::ARM_SPE).unwrap();
    let recording = Recording::new(data);
    assert_eq!(outline(recording.rows()), "300");
    let row = operations(&recording)[0];
    assert_eq!(
        (row.ip().map(Address::value), row.op()),
        (Some(0x40_1040), Some(OperationKind::Load))
    );
    assert_eq!(row.events(), Some(Events::RETIRED | Events::L1D_ACCESS | Events::L1D_REFILL));
    assert_eq!(row.record().counter(), Some(Counter(10_000)));
    assert_eq!((row.time(), row.cpu(), row.thread(), row.data_address()), (None, None, None, None));
    assert!(recording.warnings().is_empty());
}
