//! The CPU's counter against the times of real records.

#![cfg(target_os = "linux")]

mod common;

use std::io::{self, Write};

use common::{open, rename};
use hwtrace_abi::{AttrFlags, Record, SampleType};
use hwtrace_event::{AttrBuilder, ErrorKind, raw_counter};
use hwtrace_testkit::live::{Need, or_skip};

const ROUNDS: usize = 1000;

#[test]
fn a_counter_read_between_two_renames_lies_between_their_records() {
    let attr = AttrBuilder::dummy().flags(AttrFlags::COMM).sample(SampleType::TIME);
    let Some(event) = open(attr) else { return };
    let mut ring = event.map_data(4096).unwrap();
    let Some(_) = or_skip(Need::Conversion, ring.page().now()) else { return };

    let in_order = (0..ROUNDS).filter(|_| {
        let conversion = ring.page().conversion().unwrap();
        rename("before");
        let (counter, now) = (raw_counter().unwrap(), ring.page().now().unwrap());
        rename("after");

        let batch = ring.read().unwrap();
        let records = batch.records().map(|raw| Record::parse(&raw, event.attr()).unwrap());
        let times: Vec<_> = records.map(|record| record.origin.time.unwrap()).collect();
        let [before, after] = times.try_into().unwrap();
        let counts = conversion.counter(before)..=conversion.counter(after);
        [before, conversion.time(counter), now, after].is_sorted()
            && counts.contains(&conversion.extend(counter))
    });
    let in_order = in_order.count();
    // The harness hides what `println!` writes in a test that passes.
    writeln!(io::stderr(), "the counter lay between the records {in_order} times of {ROUNDS}")
        .unwrap();
    assert_eq!(in_order, ROUNDS);
}

#[test]
fn an_event_on_another_clock_has_no_conversion() {
    let Some(event) = open(AttrBuilder::dummy().flags(AttrFlags::USE_CLOCKID)) else { return };
    assert_eq!(event.page().unwrap().conversion().unwrap_err().kind(), ErrorKind::NoConversion);
}
