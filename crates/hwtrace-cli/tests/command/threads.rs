//! A system that refuses threads, or the memory for them.

use hwtrace_testkit::Simulation;

use crate::support::*;

#[test]
fn the_output_is_the_same_when_no_thread_can_start() {
    let spe = Simulation { records: 20_000, ..Simulation::default() }.run().0;
    for disk in [spe.write(), hwtrace_testkit::pt::demo().write()] {
        for words in ["script", "report", "export --to folded -o -"] {
            let words = format!("{words} --symfs symfs -j 4");
            let usual = run(&disk, &words);
            assert!(usual.code == Some(0) && !usual.out.is_empty(), "{words}: {}", usual.err);
            // No address space has room for such a stack.
            let mut refused = command(&disk, &words);
            refused.env("RUST_MIN_STACK", (usize::MAX / 2).to_string());
            assert!(Outcome::from(refused.output().unwrap()) == usual, "{words}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn stacks_leave_memory_to_work_in() {
    if std::env::var_os("HWTRACE_RUNNER").is_some() {
        return eprintln!(
            "skipped stacks_leave_memory_to_work_in: the limit would be the emulator's"
        );
    }
    let disk = Simulation { records: 200_000, ..Simulation::default() }.run().0.write();
    let words = "script --symfs symfs --format jsonl -j 64";
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", &format!("ulimit -d 100000 && exec \"$0\" {words}")]);
    limited.arg(env!("CARGO_BIN_EXE_hwtrace")).current_dir(disk.directory());
    assert!(Outcome::from(limited.output().unwrap()).quiet() == run(&disk, words).quiet());
}
