//! What `record` saves of a kernel that is traced, on the stand-in CoreSight devices.

use std::fs;

use hwtrace::abi::AttrFlags;
use hwtrace::symbols::Evidence;
use hwtrace::{Address, FileKind, Finder, Recording, Time};

use crate::coresight::stand_in;
use crate::support::*;

/// arm64's `ret`.
const RETURN: [u8; 4] = 0xd65f_03c0u32.to_le_bytes();
const TRACE: &str = "-e cs_etm/@tmc_etr1/";

/// A function of the kernel proper, and one of a module.
fn functions() -> [(FileKind, u64); 2] {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let address = |letter: &str, end: &str| {
        let line = symbols.lines().find(|it| it.contains(letter) && it.ends_with(end)).unwrap();
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    };
    [
        (FileKind::Kernel, address(" T ", " schedule")),
        (FileKind::Module, address(" t ", "[cs_standin]")),
    ]
}

fn at(recording: &Recording<'_>, address: u64) -> Address {
    recording.timeline().kernel_address(Time::MAX, address)
}

/// The code from an address to the first return.
#[track_caller]
fn code<'r>(recording: &'r Recording<'_>, address: u64) -> &'r [u8] {
    let code = recording.code(at(recording, address)).unwrap();
    &code[..4 * code.chunks(4).take(1024).position(|word| word == RETURN).unwrap()]
}

#[test]
fn tracing_the_kernel_saves_its_code_for_the_reader_and_the_archive() {
    let Some(bench) = stand_in().map(Bench::with_empty_cache) else { return };
    let (functions, cache) = (functions(), bench.home().join(".debug"));
    let running = bench.record(&format!("-N {TRACE}"), ":");
    let expected = functions.map(|(_, address)| code(&running, address).to_vec());
    assert!(!cache.exists());

    for options in ["", "-a", "--per-thread", "--per-thread --no-timestamp"] {
        let mut record = bench.command(&format!("record {TRACE} {options}"), "sleep 0.01");
        let said = expect(0, record.output().unwrap());
        assert!(!said.contains("cannot"), "{said}");
        let saved = bench.open().with_finder(Finder::new().build_id_cache(&cache));
        assert!(saved.buffers().iter().any(|buffer| buffer.bytes() > 0));
        let asks =
            |flag| saved.data().events().iter().filter(|it| it.attr.flags.contains(flag)).count();
        assert_eq!([AttrFlags::TEXT_POKE, AttrFlags::KSYMBOL].map(asks), [1, 1]);
        for ((kind, address), expected) in functions.into_iter().zip(&expected) {
            let file = saved.locate(at(&saved, address)).unwrap().file();
            let evidence = saved.binary(file).unwrap().evidence();
            assert_eq!((file.kind(), evidence), (kind, Some(Evidence::Saved)));
            assert_eq!(code(&saved, address), expected);
        }
        let name = format!("kernel-code{}", options.replace(' ', ""));
        bench.keep(&name, "dump", "TRCIDR0 28000ea1\n");
    }

    expect(0, bench.command("archive -o kept", "").output().unwrap());
    let archived = bench.open().with_finder(Finder::new().symfs(bench.path("kept")));
    assert_eq!(functions.map(|(_, address)| code(&archived, address).to_vec()), expected);
}

#[test]
fn tracing_the_kernel_with_no_right_to_its_code_is_noted_beforehand() {
    let Some(bench) = stand_in() else { return };
    let _level = Setting::paranoid("1");
    let output = bench.unprivileged(":", &format!("record {TRACE}"), "echo begun >&2").output();
    let said = expect(0, output.unwrap());
    assert!(
        said.split_once("begun").unwrap().0.contains("cannot save the kernel's code"),
        "{said}"
    );
}
