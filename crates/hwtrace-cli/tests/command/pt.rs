use hwtrace_testkit::pt::{self, Op, Program};

use crate::support::{Outcome, run};

#[test]
fn bare_trace_is_followed_through_the_given_binary() {
    let program = Program::random(1);
    let (bare, binary) = (program.run(1, 2_000), program.binary("/app"));
    let files =
        pt::demo().with_file("bare.pt", bare.trace()).with_file("app", binary.elf().bytes());
    let rows =
        run(&files.write(), "script --raw pt symfs/bare.pt --elf symfs/app --format jsonl").rows();
    let calls = rows.iter().filter(|row| row["type"] == "indirect-call" && row["symbol"] == "main");
    let is_call = |it: &&pt::Executed| it.ip == binary.address("main") && it.op != Op::Plain;
    assert_eq!(calls.count(), bare.executed().iter().filter(is_call).count());
    assert!(
        rows.len() > 100 && rows.iter().all(|row| row["counter"].is_u64() && row["time"].is_null())
    );
}

#[test]
fn the_debug_log_sets_the_side_band_and_the_estimates_beside_the_trace() {
    let outcome = run(&pt::demo().write(), "report --symfs symfs -v");
    let has = |phrases: &[&str]| {
        outcome.err.lines().any(|line| phrases.iter().all(|it| line.contains(it)))
    };
    assert!(has(&["side band", "maps /bin/odd"]), "{}", outcome.err);
    assert!(has(&["side band at 1.0000", "(counter 0x", "CPU 1", "switches out"]));
    assert!(has(&["start in user space: trace at TSC 0x", "estimate TSC 0x"]));
    assert!(has(&["buffer 0: at TSC", "thread 102 runs"]));
}

#[test]
fn a_function_s_instructions_are_printed_as_often_as_they_are_counted() {
    let disk = pt::demo().write();
    let ran = run(&disk, "script --instructions --symbol main --symfs symfs --format jsonl").rows();
    let listed = run(&disk, "annotate --symbol main --symfs symfs --format jsonl");
    assert!(listed.err.contains("/bin/even: there are no source lines"), "{}", listed.err);
    let listed = Outcome { err: String::new(), ..listed }.rows();
    let weights = listed.iter().map(|row| row["weight"].as_u64().unwrap());
    assert!(!ran.is_empty() && ran.iter().all(|row| row["text"].is_string()));
    assert_eq!(weights.sum::<u64>(), ran.len() as u64);
}
