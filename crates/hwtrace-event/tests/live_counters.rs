//! Opening, switching and reading real events.

#![cfg(target_os = "linux")]

mod common;

use common::{Setting, dummy, has_events, open, pin, spin, until};
use hwtrace_abi::{Cpu, PmuType, ReadFormat, Tid};
use hwtrace_event::{AttrBuilder, ErrorKind, Event, Limits, Target, ThreadCounter, current_thread};
use hwtrace_testkit::live::{Need, is_promised, or_skip, skip};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

fn value(event: &Event) -> u64 {
    event.read().unwrap().value()
}

#[test]
fn an_event_counts_only_while_enabled() {
    let Some(event) = open(AttrBuilder::cpu_clock().disabled().read_times()) else { return };
    spin(2);
    assert_eq!((value(&event), event.read().unwrap().scaled()), (0, None));
    event.enable().unwrap();
    spin(2);
    event.disable().unwrap();
    let reading = event.read().unwrap();
    assert!(reading.value() > 0);
    assert_eq!((reading.scaled(), reading.id()), (Some(reading.value()), None));
    spin(2);
    assert_eq!(event.read().unwrap(), reading);
    event.reset().unwrap();
    assert_eq!(value(&event), 0);
}

#[test]
fn a_group_is_switched_and_read_as_one() {
    let format = ReadFormat::GROUP | ReadFormat::ID;
    let Some(leader) = open(AttrBuilder::cpu_clock().disabled().read(format)) else { return };
    let faults = leader.open_member(&AttrBuilder::page_faults().user_only().disabled().build());
    let (faults, idle) = (faults.unwrap(), leader.open_member(&dummy()).unwrap());

    leader.enable_group().unwrap();
    until(|| {
        std::hint::black_box(vec![1u8; 40 << 20]);
        value(&faults) > 0
    });
    leader.disable_group().unwrap();

    let readings = leader.read_group().unwrap();
    let ids = [&leader, &faults, &idle].map(|event| event.id().ok());
    assert!(readings.iter().map(|reading| reading.id()).eq(ids));
    assert!(readings[0].value() > 0);
    assert!(readings.iter().map(|reading| reading.value()).eq([value(&leader), value(&faults), 0]));
    leader.reset_group().unwrap();
    assert!(leader.read_group().unwrap().iter().all(|reading| reading.value() == 0));
}

#[test]
fn each_kind_of_target_counts() {
    if !has_events() {
        return;
    }
    let (thread, cpu, attr) =
        (current_thread(), pin(), AttrBuilder::cpu_clock().user_only().build());
    let counts = |event: Event| {
        spin(1);
        assert!(value(&event) > 0, "{:?}", event.target());
    };
    counts(Event::open(&attr, Target::Thread(thread)).unwrap());
    counts(Event::open(&attr, Target::ThreadOnCpu(thread, cpu)).unwrap());
    or_skip(Need::System, Event::open(&attr, Target::Cpu(cpu))).map(counts);
}

#[test]
fn no_exec_inherits_an_event() {
    let Some(event) = open(AttrBuilder::dummy()) else { return };
    assert_eq!(fcntl(&event, FcntlArg::F_GETFD), Ok(FdFlag::FD_CLOEXEC.bits()));
}

#[test]
fn the_kernels_refusals_have_their_kinds() {
    let Some(event) = open(AttrBuilder::dummy()) else { return };
    let kind = |attr, target| Event::open(&attr, target).unwrap_err().kind();
    assert_eq!(kind(dummy(), Target::Thread(Tid::NONE)), ErrorKind::NoSuchProcess);
    let nowhere = Target::ThreadOnCpu(current_thread(), Cpu::NONE);
    assert_eq!(kind(dummy(), nowhere), ErrorKind::NoSuchCpu);
    let unknown = AttrBuilder::new(PmuType(0x7fff), 0).user_only().build();
    assert_eq!(kind(unknown, Target::ThisThread), ErrorKind::NoSuchPmu);
    let too_fast = Limits::read().max_sample_rate().unwrap() + 1;
    let too_fast = AttrBuilder::cpu_clock().user_only().frequency(too_fast).build();
    assert_eq!(kind(too_fast, Target::ThisThread), ErrorKind::Frequency);
    // A request that the kernel did not know would be ENOTTY.
    assert_eq!(event.set_filter("x").unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_software_counter_is_read_by_a_system_call() {
    if !has_events() {
        return;
    }
    let clock = ThreadCounter::open(&AttrBuilder::cpu_clock().user_only().build()).unwrap();
    assert_eq!(clock.read_directly(), None);
    assert!(clock.read().unwrap().value() < clock.read().unwrap().value());
}

#[test]
fn a_direct_read_lies_between_two_system_calls() {
    let can_allow = cfg!(any(target_arch = "aarch64", target_arch = "riscv64"));
    let _allowed =
        (can_allow && is_promised(Need::Guest)).then(|| Setting::change("perf_user_access", "1"));
    // A RISC-V PMU without Sscofpmf cannot leave the kernel out.
    let cycles = ThreadCounter::open(&AttrBuilder::cycles().user_only().build())
        .or_else(|_| ThreadCounter::open(&AttrBuilder::cycles().build()));
    let Some(cycles) = or_skip(Need::Counters, cycles) else { return };
    if cycles.read_directly().is_none() {
        return skip(Need::Counters, "the kernel keeps the PMU's registers from user space");
    }
    let first = value(cycles.event());
    for _ in 0..1000 {
        let (before, direct) = (cycles.event().read().unwrap(), cycles.read_directly());
        let after = cycles.event().read().unwrap();
        // Another user of the PMU may have pushed the event off it.
        let Some(direct) = direct else { continue };
        let readings = [before, direct, after];
        assert!(readings.is_sorted_by_key(|reading| reading.value()), "{readings:?}");
        let times = readings.iter().filter_map(|reading| reading.time_enabled());
        assert!(times.is_sorted(), "{readings:?}");
    }
    assert!(cycles.read().unwrap().value() > first);
    cycles.event().disable().unwrap();
    assert_eq!((cycles.read_directly(), cycles.read()), (None, cycles.event().read()));
}
