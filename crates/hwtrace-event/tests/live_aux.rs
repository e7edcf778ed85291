//! The kernel's AUX rings, filled by the stand-in SPE driver.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use common::{pin, spin, until};
use hwtrace_abi::{Cpu, SampleType};
use hwtrace_event::{AttrBuilder, AuxRing, DataRing, ErrorKind, Event, Spec, Sysfs, Target};
use hwtrace_event::{current_thread, page_size, poll};
use hwtrace_testkit::live::{Need, or_skip};

const WRITTEN: &str = "/sys/module/spe_standin/parameters/written";
const RECORD_SIZE: usize = 64;
const PC: u8 = 0xb0;
const DATA_ADDRESS: u8 = 0xb2;

/// The stand-in, on the CPU that this thread is pinned to.
struct StandIn {
    cpu: Cpu,
    event: Event,
    data: DataRing,
    _only_user: MutexGuard<'static, ()>,
}

impl StandIn {
    fn open(target: fn(Cpu) -> Target) -> Option<Self> {
        static PMU: Mutex<()> = Mutex::new(());
        let exists = fs::metadata(WRITTEN).map_err(|_| "the stand-in SPE driver is not loaded");
        or_skip(Need::Spe, exists)?;
        let (_only_user, cpu) = (PMU.lock().unwrap_or_else(PoisonError::into_inner), pin());
        let specs = Spec::parse_list("arm_spe/ts_enable,period=1024/", &Sysfs::new()).unwrap();
        assert!(specs[0].cpus().unwrap().contains(&cpu));
        let attr = AttrBuilder::from(specs[0].attr().clone()).disabled().sample(SampleType::TIME);
        let event = Event::open(&attr.build(), target(cpu)).unwrap();
        Some(Self { cpu, data: event.map_data(64 << 10).unwrap(), event, _only_user })
    }

    /// The serial number of the CPU's next record.
    fn written(&self) -> u32 {
        let counts = fs::read_to_string(WRITTEN).unwrap();
        counts.trim().split(',').nth(self.cpu.0 as usize).unwrap().parse().unwrap()
    }

    /// Appends new trace to the stream, and says whether the event was truncated.
    fn drain(&mut self, aux: &mut AuxRing, stream: &mut Vec<u8>) -> bool {
        let is_truncated = self.data.read().unwrap().is_truncated();
        let bytes = aux.read().unwrap();
        assert_eq!(bytes.offset(), stream.len() as u64);
        stream.extend(bytes.slices().concat());
        is_truncated
    }

    /// Follows the trace for three more laps, then checks that it is all that the driver wrote.
    fn stream_and_check(&mut self, aux: &mut AuxRing, mut stream: Vec<u8>, first: u32) {
        let goal = stream.len() + 3 * aux.size();
        until(|| {
            spin(2);
            let state = poll([self.event.as_fd()], Some(Duration::ZERO)).unwrap()[0];
            if state.is_readable() && self.drain(aux, &mut stream) {
                self.event.resume().unwrap();
            }
            stream.len() > goal
        });
        self.event.disable().unwrap();
        self.drain(aux, &mut stream);
        assert_eq!(serial_numbers(&stream), Vec::from_iter(first..self.written()));
    }
}

/// Each record has its number in the low half of its data address. Padding is zeros.
fn serial_numbers(trace: &[u8]) -> Vec<u32> {
    let number = |mut record: &[u8]| {
        assert_eq!(record[0], PC);
        while record[0] != DATA_ADDRESS {
            record = &record[1 + (1 << (record[0] >> 4 & 3))..];
        }
        u32::from_le_bytes(record[1..5].try_into().unwrap())
    };
    trace.chunks(RECORD_SIZE).filter(|record| record[0] != 0).map(number).collect()
}

#[test]
fn a_stream_holds_all_that_was_written() {
    for target in [Target::Cpu, |cpu| Target::ThreadOnCpu(current_thread(), cpu)] {
        let Some(mut spe) = StandIn::open(target) else { return };
        let (mut aux, first) = (spe.event.map_aux(4 * page_size()).unwrap(), spe.written());
        spe.event.enable().unwrap();
        spe.stream_and_check(&mut aux, Vec::new(), first);
    }
}

#[test]
fn a_cpu_wide_event_resumes_after_an_overflow() {
    let Some(mut spe) = StandIn::open(Target::Cpu) else { return };
    let (mut aux, first) = (spe.event.map_aux(4 * page_size()).unwrap(), spe.written());
    spe.event.enable().unwrap();
    until(|| {
        spin(5);
        spe.data.read().unwrap().is_truncated()
    });
    let (mut stream, stopped_at) = (Vec::new(), spe.written());
    spe.drain(&mut aux, &mut stream);
    spin(20);
    assert_eq!((stream.len(), spe.written()), (aux.size() - 1, stopped_at));

    spe.event.resume().unwrap();
    spe.stream_and_check(&mut aux, stream, first);
}

#[test]
fn a_snapshot_holds_the_newest_records() {
    let Some(spe) = StandIn::open(Target::Cpu) else { return };
    let (mut ring, first) = (spe.event.map_snapshot(4 * page_size()).unwrap(), spe.written());
    let capacity = (ring.size() / RECORD_SIZE) as u32;
    for goal in [0, 10, capacity + 10, 3 * capacity] {
        if goal > 0 {
            spe.event.enable().unwrap();
            until(|| spe.written() - first >= goal);
            spe.event.disable().unwrap();
        }
        let (snapshot, end) = (ring.read(), spe.written());
        let start = first.max(end.saturating_sub(capacity));
        assert_eq!(serial_numbers(snapshot.bytes()), Vec::from_iter(start..end));
        assert_eq!(snapshot.has_wrapped(), end - first >= capacity);
    }
}

#[test]
fn the_pmu_has_one_user_and_its_ring_one_reader() {
    let Some(spe) = StandIn::open(Target::Cpu) else { return };
    let second = Event::open(spe.event.attr(), spe.event.target());
    assert_eq!(second.unwrap_err().kind(), ErrorKind::Busy);
    // The driver takes no fewer than two pages.
    assert_eq!(spe.event.map_aux(1).unwrap_err().kind(), ErrorKind::OutOfMemory);
    let aux = spe.event.map_aux(2 * page_size()).unwrap();
    assert_eq!(spe.event.map_aux(aux.size()).unwrap_err().kind(), ErrorKind::Invalid);
}
