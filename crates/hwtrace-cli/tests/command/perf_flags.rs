//! What perf's users will type.

use hwtrace_testkit::demo;

use crate::support::*;

#[test]
fn a_flag_of_perfs_is_answered_with_our_way() {
    let disk = demo().write();
    let mut cases = vec![
        ("report --stdio", "leave it out"),
        ("report --sort=dso,sym", "--by dso"),
        ("report -s dso", "--by dso"),
        ("report --children", "`inclusive`"),
        ("report --no-children --stdio", "`--no-children`"),
        ("script --itrace=i1i", "always decoded"),
        ("script -Fcomm,ip", "--format jsonl"),
        ("script -i perf.data -F +pid", "--format jsonl"),
        ("script --stitch-lbr", "no such option"),
        ("c2c report", "--by sharing"),
    ];
    if cfg!(target_os = "linux") {
        cases.push(("record -z3 --all-user true", "cycles:u"));
        cases.push(("record -agz19 --all-user true", "cycles:u"));
        cases.push(("record -z 3 -- true", "`3` is the command to run; write `-z3`"));
        cases.push(("record -a --switch-output 30s", "write `--switch-output=30s`"));
    }
    for (words, way) in cases {
        let Outcome { code, out, err } = run(&disk, words);
        assert_eq!((code, out.as_str(), err.lines().count()), (Some(2), "", 1), "{words}: {err}");
        assert!(err.contains(way), "{words}: {err}");
    }
}

#[test]
fn a_slip_in_a_flag_of_ours_still_gets_a_guess() {
    let outcome = run(&demo().write(), "report --symf x");
    assert!(outcome.err.contains("similar argument exists: '--symfs'"), "{outcome:?}");
}
