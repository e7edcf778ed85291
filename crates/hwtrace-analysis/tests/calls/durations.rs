use std::collections::BTreeMap;
use std::time::Duration;

use hwtrace::Tid;
use hwtrace::pt::BranchKind;
use hwtrace_analysis::calls::{Durations, Tracker};
use hwtrace_testkit::pt::{Options, Scope, Simulation};

use crate::walk::Instruction::*;
use crate::walk::{Code, Opened, Walk, both_ways, open};

/// The simulated MTC period, in ns.
const CLOCK_STEP: u64 = 320;

#[test]
fn the_slowest_call_is_the_busiest_and_not_the_one_that_slept() {
    const CODE: Code =
        &[("main", &[Call("serve"), IndirectJump, Syscall]), ("serve", &[Syscall, Return])];
    let (mut walk, mut began) = (Walk::from(CODE, "main", 0), Vec::new());
    for request in 0..100 {
        began.push(walk.now());
        let (busy, asleep) = match request {
            40 => (2000, 900_000),
            70 => (50_000, 0),
            _ => (2000, 0),
        };
        let next = if request == 99 { 2 } else { 0 };
        walk = walk.trap(busy, asleep).resume("serve", 1).to("main", 1).to("main", next);
    }
    let Opened(recording, _on_disk) = walk.finish();
    let durations = Durations::of(&recording.query());
    let [serve] = durations.functions() else { panic!("{durations:?}") };
    let is_near = |found: Duration, nanos| (found.as_nanos() as u64).abs_diff(nanos) <= CLOCK_STEP;
    assert_eq!((serve.function().symbol(), serve.calls()), (Some("serve"), 100));
    assert!(is_near(serve.percentile(50.0), 2000) && is_near(serve.percentile(99.0), 2000));
    assert!(is_near(serve.slowest().duration, 50_000), "{serve:?}");
    assert!(is_near(serve.off_cpu(), 900_000), "{serve:?}");
    assert!(serve.slowest().times.start().0.abs_diff(began[70].0) <= CLOCK_STEP);
    assert_eq!(serve.slowest().thread.map(|it| it.tid()), Some(Tid(10)));
    assert_eq!(durations.partial_calls(), 1);
}

#[test]
fn each_call_lasts_as_long_as_in_the_simulator() {
    for (scope, cyc) in [(Scope::Tasks, false), (Scope::Tasks, true), (Scope::Cpus, false)] {
        let options = Options { cyc, ..Simulation::default().options };
        let outcome = Simulation { scope, options, ..Simulation::default() }.run();
        let mut branches = outcome.branches.concat();
        branches.sort_by_key(|&(time, _)| time);
        // Each thread's calls, in the order that they return.
        let (mut open_calls, mut expected) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (time, branch) in branches {
            let stack = open_calls.entry(branch.tid).or_default();
            if branch.kind.is_call() {
                stack.push(time);
            } else if branch.kind == BranchKind::Return {
                expected.entry(branch.tid).or_default().push(time.0 - stack.pop().unwrap().0);
            }
        }

        let Opened(recording, _on_disk) = open(outcome.recorded);
        for query in both_ways(&recording.query()) {
            let (mut found, mut off_cpu) = (BTreeMap::<_, Vec<_>>::new(), Duration::ZERO);
            Tracker::new(&query).for_each(|call, exit| {
                if call.function().is_some() && call.is_whole(exit) {
                    let elapsed = (call.duration().unwrap() + call.off_cpu()).as_nanos() as u64;
                    found.entry(call.stack().thread().unwrap().tid()).or_default().push(elapsed);
                    off_cpu += call.off_cpu();
                }
            });
            assert!(!off_cpu.is_zero() && expected.values().all(|calls| calls.len() > 100));
            for (tid, expected) in &expected {
                assert_eq!(found[tid].len(), expected.len());
                let errors =
                    found[tid].iter().zip(expected).map(|(one, other)| one.abs_diff(*other));
                let worst = errors.max().unwrap();
                assert!(worst <= CLOCK_STEP, "{scope:?}, cyc {cyc}: off by {worst} ns");
            }
        }
    }
}
