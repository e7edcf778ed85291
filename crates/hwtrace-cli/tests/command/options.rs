//! Each option reaches the libraries.

use hwtrace::abi::SampleType;
use hwtrace::spe::{Events, OperationKind};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Simulation, Story, Task, Truth, demo, op};

use crate::support::*;

#[test]
fn each_filter_keeps_just_its_rows() {
    let (recorded, truths) = Simulation { records: 1000, ..Simulation::default() }.run();
    let disk = recorded.write();
    let check = |filter: &str, keeps: &dyn Fn(&Truth) -> bool| {
        let rows = run(&disk, &format!("script --symfs symfs --format jsonl {filter}")).rows();
        let times: Vec<_> = rows.iter().map(|row| row["time"].as_u64().unwrap()).collect();
        let expected: Vec<_> = truths.iter().filter(|it| keeps(it)).map(|it| it.time.0).collect();
        assert!((1..truths.len()).contains(&expected.len()), "{filter} chooses nothing");
        assert_eq!(times, expected, "{filter}");
    };
    let kind = |truth: &Truth| truth.record.operation().unwrap().kind();
    check("--pid 1000,1010", &|it| [1000, 1010].contains(&it.task.pid.0));
    check("--tid 1001 --tid 1020", &|it| [1001, 1020].contains(&it.task.tid.0));
    check("--cpu 0,2-3", &|it| it.cpu.0 != 1);
    check("--comm server,shell", &|it| it.comm != "indexer");
    check("--dso libpack.so,/bin/shell", &|it| ["/lib/libpack.so", "/bin/shell"].contains(&it.dso));
    check("--event llc-miss,mispredicted", &|it| {
        it.record.events().unwrap().intersects(Events::LLC_MISS | Events::MISPREDICTED)
    });
    check("--op store", &|it| kind(it) == OperationKind::Store);
    check("--min-latency 75", &|it| it.record.total_latency() >= Some(75));
    check("--op load --cpu 1", &|it| kind(it) == OperationKind::Load && it.cpu.0 == 1);
    let (start, end) = (truths[100].time, truths[200].time);
    check(&format!("--time {start},{end}"), &|it| (start..=end).contains(&it.time));
    check(&format!("--time ,{end}"), &|it| it.time <= end);
    check(&format!("--time {start},"), &|it| it.time >= start);
}

#[test]
fn lists_may_be_typed_with_spaces_or_come_from_pgrep() {
    let disk = Simulation { records: 200, ..Simulation::default() }.run().0.write();
    let script = |filter| {
        Outcome::from(command(&disk, "script --symfs symfs").arg(filter).output().unwrap())
    };
    for (plain, typed) in [
        ("--pid=1000,1010", "--pid=1000\n1010\n"),
        ("--tid=1001,1020", "--tid=1001 1020"),
        ("--cpu=0,2-3", "--cpu=0, 2-3\r"),
    ] {
        assert_eq!(script(typed).quiet(), script(plain).quiet());
    }
    assert_eq!(script("--pid= ").code, Some(2));
}

#[test]
fn a_filter_that_can_have_no_effect_or_no_match_is_pointed_out() {
    let disk = demo().write();
    for (words, warning) in [
        ("script --comm sevrer", "no thread named `sevrer`"),
        ("report --event cpu/event=1,umask=2/", "no event named `cpu/event=1,umask=2/`"),
        ("info --pid 1000", "no effect on `info`"),
        ("dump --op load", "only --cpu and --tid"),
        ("dump --cpu 99", "no trace buffer is of these CPUs"),
        ("export --to folded -o out --min-duration 1s", "only on `perfetto`"),
    ] {
        let outcome = run(&disk, &format!("{words} --symfs symfs"));
        // A name that nothing has is followed by the names that there are.
        let lines = 1 + usize::from(warning.contains("named"));
        assert_eq!((outcome.code, outcome.err.lines().count()), (Some(0), lines), "{outcome:?}");
        assert!(outcome.err.contains(warning), "{}", outcome.err);
    }
}

#[test]
fn dump_says_why_a_recording_without_trace_gives_nothing() {
    let outcome = run(
        &Story::new(Setup::without_trace().sampling("cycles", 9, SampleType::IP)).finish().write(),
        "dump",
    );
    assert_eq!((outcome.code, outcome.out.as_str()), (Some(0), ""));
    assert!(outcome.err.contains("no hardware trace"), "{}", outcome.err);
}

#[test]
fn dump_keeps_the_chosen_cpus() {
    let dump = run(&demo().write(), "dump --cpu 1").quiet();
    assert!(dump.contains(", CPU 1\n") && !dump.contains(", CPU 0\n"));
}

#[test]
fn a_report_has_25_rows_as_text_and_all_otherwise_unless_top_says() {
    let mut story = Story::default();
    for tid in 1..=30 {
        (0..tid).for_each(|_| _ = story.at(100).spe(op::other(0x1000).with_context_el1(tid)));
    }
    let disk = story.finish().write();
    let report = |options| run(&disk, &format!("report --by thread {options}"));
    assert_eq!(report("").quiet().matches('%').count(), 25);
    assert!(report("").quiet().ends_with("... and 5 more\n"));
    assert_eq!(report("--top 99").quiet().matches('%').count(), 30);
    assert_eq!(report("--format csv").quiet().lines().count(), 31);
    assert_eq!(report("--format jsonl").rows().len(), 30);
    let top = report("--format jsonl --top 2").rows();
    assert_eq!(top.iter().map(|row| &row["tid"]).collect::<Vec<_>>(), [30, 29]);
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let disk = Simulation { records: 10_000, ..Simulation::default() }.run().0.write();
    for command in ["script", "report"] {
        let [one, eight] =
            [1, 8].map(|j| run(&disk, &format!("{command} -j {j} --symfs symfs")).quiet());
        assert!(one == eight && one.contains("handle"), "{command}");
    }
}

#[test]
fn the_kernels_symbols_come_from_vmlinux_or_kallsyms_and_never_from_this_host() {
    let kernel = Program::kernel(0x20_0000, &["idle", "schedule"]);
    let mut story = Story::default();
    story.map_kernel(&kernel).at(100).spe(op::other(kernel.address("schedule") + 8));
    let disk = story.finish().write();
    let [text, function] = ["_text", "schedule"].map(|symbol| kernel.address(symbol));
    let end = function + 0x100;
    put(&disk, "kallsyms", format!("{text:x} T _text\n{function:x} T listed\n{end:x} T _etext\n"));

    assert!(run(&disk, "script --vmlinux symfs/vmlinux").quiet().contains(" schedule+0x8 "));
    assert!(run(&disk, "script --kallsyms kallsyms").quiet().contains(" listed+0x8 "));
    let unnamed = run(&disk, "script").out;
    assert!(
        unnamed.lines().any(|it| it.contains("[unknown]+0x") && it.contains("([kernel.kallsyms])"))
    );
}

#[test]
fn lines_adds_the_source_line() {
    let elf = ElfBuilder::new(Machine::Aarch64).function("main", 8).line("main", 0, "/src/a.c", 3);
    let (app, task) = (Program::from_elf("/bin/app", 0, elf), Task::process(10));
    let mut story = Story::default();
    story.map(task, &app).at(100).switch_in(task).spe(op::other(app.address("main")));
    let disk = story.finish().write();
    assert!(run(&disk, "script --symfs symfs --lines").quiet().contains("/src/a.c:3"));
    assert!(!run(&disk, "script --symfs symfs").quiet().contains("/src/a.c"));
}
