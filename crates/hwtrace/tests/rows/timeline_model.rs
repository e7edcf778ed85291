//! The timeline against a model that replays the records and copies every list.

use std::collections::BTreeMap;

use hwtrace::abi::{self, Body, Comm, Misc, Mmap, Record};
use hwtrace::{Cpu, Pid, Tid, Time, Timeline};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

const PROCESSES: u32 = 6;
const CPUS: u32 = 2;
const ADDRESSES: u64 = 48;

#[derive(Clone, Debug)]
enum Step {
    Map { pid: u32, start: u64, length: u64 },
    Fork { parent: u32, child: u32 },
    Name { pid: u32, exec: bool },
    Switch { cpu: u32, pid: u32 },
}

/// Most steps map, so that lists outgrow what is searched without an index.
fn step() -> impl Strategy<Value = Step> {
    let pid = || prop_oneof![2 => Just(1), 1 => 1..=PROCESSES];
    let length = prop_oneof![20 => 1..3u64, 1 => 1..ADDRESSES];
    prop_oneof![
        80 => (pid(), 0..ADDRESSES, length)
            .prop_map(|(pid, start, length)| Step::Map { pid, start, length }),
        8 => (pid(), 1..PROCESSES)
            .prop_map(|(parent, skip)| Step::Fork { parent, child: (parent + skip - 1) % PROCESSES + 1 }),
        4 => (1..=PROCESSES, any::<bool>()).prop_map(|(pid, exec)| Step::Name { pid, exec }),
        4 => (0..CPUS, pid()).prop_map(|(cpu, pid)| Step::Switch { cpu, pid }),
    ]
}

/// Each step has its own time, and names its file or thread after that.
fn time_of(index: usize) -> Time {
    Time(10 * (index as u64 + 1))
}

fn record<'a>(step: &Step, time: Time, name: &'a [u8]) -> Record<'a> {
    let mut record = Record::new(Body::Switch);
    record.origin.time = Some(time);
    match *step {
        Step::Map { pid, start, length } => {
            let (pid, tid) = (Pid(pid), Tid(pid));
            record.body =
                Body::Mmap(Mmap { pid, tid, start, length, offset: 0, details: None, path: name });
        }
        Step::Fork { parent, child } => {
            let (pid, tid, parent_pid, parent_tid) =
                (Pid(child), Tid(child), Pid(parent), Tid(parent));
            record.body = Body::Fork(abi::Task { pid, tid, parent_pid, parent_tid, time });
        }
        Step::Name { pid, exec } => {
            record.misc.set(Misc::COMM_EXEC, exec);
            record.body = Body::Comm(Comm { pid: Pid(pid), tid: Tid(pid), name });
        }
        Step::Switch { cpu, pid } => {
            let origin = &mut record.origin;
            (origin.cpu, origin.pid, origin.tid) = (Some(Cpu(cpu)), Some(Pid(pid)), Some(Tid(pid)));
        }
    }
    record
}

#[derive(Clone, Default)]
struct Process<'a> {
    name: Option<&'a str>,
    /// The file at each address.
    memory: BTreeMap<u64, &'a str>,
}

#[derive(Default)]
struct Model<'a> {
    processes: [Process<'a>; PROCESSES as usize + 1],
    cpus: [Option<Tid>; CPUS as usize],
}

impl<'a> Model<'a> {
    fn apply(&mut self, step: &Step, name: &'a str) {
        match *step {
            Step::Map { pid, start, length } => {
                let memory = &mut self.processes[pid as usize].memory;
                memory.extend((start..start + length).map(|address| (address, name)));
            }
            Step::Fork { parent, child } => {
                self.processes[child as usize] = self.processes[parent as usize].clone();
            }
            Step::Name { pid, exec } => {
                let process = &mut self.processes[pid as usize];
                process.name = Some(name);
                process.memory.retain(|_, _| !exec);
            }
            Step::Switch { cpu, pid } => self.cpus[cpu as usize] = Some(Tid(pid)),
        }
    }

    fn check(&self, timeline: &Timeline, time: Time) -> Result<(), TestCaseError> {
        for (cpu, &tid) in (0..).zip(&self.cpus) {
            prop_assert_eq!(timeline.thread_on(Cpu(cpu), time).map(|thread| thread.tid()), tid);
        }
        for (pid, process) in (0..).zip(&self.processes).skip(1) {
            prop_assert_eq!(timeline.thread_name(timeline.thread(Tid(pid), time)), process.name);
            for address in 0..=ADDRESSES {
                let mapping = timeline.mapping(timeline.user_address(Pid(pid), time, address));
                let file = mapping.map(|mapping| mapping.file().name());
                let expected = process.memory.get(&address).copied();
                prop_assert_eq!(file, expected, "process {} at {:#x}, {}", pid, address, time);
            }
        }
        Ok(())
    }
}

#[test]
fn the_timeline_agrees_with_a_replay_whatever_order_its_records_come_in() {
    let config = Config { cases: 48, failure_persistence: None, ..Config::default() };
    let random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let steps = prop::collection::vec((step(), any::<u16>()), 0..500);
    let outcome = TestRunner::new_with_rng(config, random).run(&steps, |steps| {
        let names: Vec<String> = (0..steps.len()).map(|index| index.to_string()).collect();
        let mut arrival: Vec<usize> = (0..steps.len()).collect();
        arrival.sort_by_key(|&index| steps[index].1);
        let mut builder = Timeline::builder();
        for index in arrival {
            builder.push(&record(&steps[index].0, time_of(index), names[index].as_bytes()));
        }
        let (timeline, mut model) = (builder.build(), Model::default());

        for (index, (step, lot)) in steps.iter().enumerate() {
            let (time, is_checked) = (time_of(index), lot % 32 == 0);
            if is_checked {
                model.check(&timeline, Time(time.0 - 1))?;
            }
            model.apply(step, &names[index]);
            if is_checked {
                model.check(&timeline, time)?;
            }
        }
        model.check(&timeline, Time::MAX)
    });
    outcome.unwrap();
}
