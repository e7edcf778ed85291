//! Optimisers' profiles from plain samples, and from several recordings.

use hwtrace::abi::SampleType;
use hwtrace::spe::Events;
use hwtrace_report::{Export, ExportError, ExportFormat};
use hwtrace_testkit::elf::{Binding, ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story, op};

use crate::support::*;

const BIAS: u64 = 0x7000_0000;

/// Each sample is an offset into the first function, and a period.
fn sampled(event: &str, program: &Program, samples: &[(u64, u64)]) -> Opened {
    let mut story = Story::new(Setup::without_trace().sampling(event, 1, SampleType::PERIOD));
    story.map(SERVER, program).at(200);
    for &(offset, period) in samples {
        let ip = program.address("main") + offset;
        story.sample_with(event, SERVER, ip, |sample| sample.period = Some(period));
    }
    open(story.finish())
}

fn sum(format: ExportFormat, all: &[&Opened]) -> Result<(String, Vec<String>), ExportError> {
    let (export, mut text) = (Export::new(format).binary("app"), Vec::new());
    let remarks = export.write_sum(all.iter().map(|it| it.query()), &mut text)?;
    Ok((String::from_utf8(text).unwrap(), causes(&remarks.notes)))
}

#[test]
fn plain_samples_go_to_bolt_under_its_own_names_for_functions() {
    let mut elf = ElfBuilder::new(Machine::X86_64).function("main", 0x10);
    for name in ["step", "step", "_Z4workv", r"a b\c", "step"] {
        elf = elf.function(name, 0x10).binding(Binding::Local);
    }
    let elf = elf.function("spare", 0x10).binding(Binding::Weak);
    let samples = [4, 4, 0x21, 0x32, 0x43, 0x5f, 0x60].map(|offset| (offset, 100));
    let recording = sampled("cycles:u", &Program::from_elf("/bin/app", 0, elf), &samples);
    let (text, notes) = sum(ExportFormat::Bolt, &[&recording]).unwrap();
    let expected = [
        "no_lbr cycles:u",
        "1 main 4 2",
        "1 step/2 1 1",
        "1 _Z4workv/1 2 1",
        r"1 a\ b\\c/1 3 1",
        "1 step/3 f 1",
        "1 spare 0 1",
    ];
    assert_eq!(Vec::from_iter(text.lines()), expected);
    assert!(notes[0].contains("`llvm-bolt --data`"));
}

#[test]
fn one_build_adds_up_by_period_whatever_its_path_and_address() {
    let app = |path, bias| Program::new(path, bias, &["main"]);
    let monday = sampled("cycles:u", &app("/bin/app", BIAS), &[(0, 100), (4, 100), (4, 100)]);
    let tuesday = sampled("cpu_core/cycles/P", &app("/srv/v2", 2 * BIAS), &[(0, 500)]);
    let (text, notes) = sum(ExportFormat::AutoFdo, &[&monday, &tuesday]).unwrap();
    assert_eq!(text, "0\n2\n1000:3\n1004:1\n0\n");
    assert!(notes.len() == 1 && notes[0].contains("--use_lbr=false"), "{notes:?}");
}

#[test]
fn another_build_of_the_same_name_is_left_out_and_named() {
    let old = sampled("cycles", &Program::new("/bin/app", BIAS, &["old", "main"]), &[(0, 900)]);
    let new = Program::new("/bin/app", BIAS, &["main"]);
    let new = sampled("cycles", &new, &[(8, 500), (8, 500)]);
    let (text, notes) = sum(ExportFormat::Bolt, &[&old, &new]).unwrap();
    assert_eq!(text, "no_lbr cycles\n1 main 8 2\n");
    let path = old.data().path().unwrap().display();
    assert_eq!(notes[0], format!("left out {path}: no row lies in this build of /bin/app"));
    assert_eq!(notes[1], "exported the busiest of 2 builds of /bin/app");
}

#[test]
fn branches_add_up_but_not_with_other_events() {
    let app = Program::new("/bin/app", BIAS, &["main"]);
    let (main, mut story) = (app.address("main"), Story::default());
    story.map(SERVER, &app).at(100).switch_in(SERVER).at(200);
    story.spe(op::branch(main + 8, main).with_events(Events::RETIRED | Events::MISPREDICTED));
    let spe = open(story.finish());
    assert_eq!(sum(ExportFormat::Bolt, &[&spe, &spe, &spe]).unwrap().0, "B 1008 1000 3 3\n");

    let [cycles, faults] = ["cycles", "faults"].map(|event| sampled(event, &app, &[(0, 1)]));
    for pair in [[&spe, &cycles], [&cycles, &faults]] {
        let error = sum(ExportFormat::Bolt, &pair).unwrap_err().to_string();
        let [one, other] = pair.map(|it| it.data().path().unwrap().display());
        assert!(
            error.starts_with(&format!("{one} and {other} are of different events")),
            "{error}"
        );
    }
    let error = sum(ExportFormat::Folded, &[&spe, &spe]).unwrap_err();
    assert!(error.to_string().contains("one recording"), "{error}");
}

#[test]
fn traces_add_up_exactly() {
    let (recording, export) = (open(hwtrace_testkit::pt::demo()), Export::new(ExportFormat::Bolt));
    let counts = |copies| {
        let text =
            written(|out| Ok(export.write_sum(vec![recording.query(); copies], out).unwrap()));
        Vec::from_iter(text.lines().map(|it| it.split(' ').nth(3).unwrap().parse::<u64>().unwrap()))
    };
    assert!(counts(1).len() > 10);
    assert_eq!(counts(2), Vec::from_iter(counts(1).iter().map(|count| 2 * count)));
}

#[cfg(unix)]
#[test]
fn a_sum_replaces_none_of_its_recordings_and_is_as_private_as_any() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let disks = [0o644, 0o600].map(|mode| {
        let disk = hwtrace_testkit::demo().write();
        fs::set_permissions(disk.directory(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::set_permissions(&disk, fs::Permissions::from_mode(mode)).unwrap();
        disk
    });
    let recordings = disks.each_ref().map(|disk| {
        hwtrace::Recording::open(disk)
            .unwrap()
            .with_finder(hwtrace::Finder::new().symfs(disk.symfs()))
    });
    let save = |path: &std::path::Path| {
        Export::new(ExportFormat::Bolt).save_sum(recordings.iter().map(|it| it.query()), path)
    };
    assert!(matches!(save(disks[1].as_ref()), Err(ExportError::IsRecording(_))));
    let path = disks[0].directory().join("profile");
    save(&path).unwrap();
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
}
