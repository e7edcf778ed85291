//! More binaries than Linux lets a process map. It uses up a budget of the whole process, so it is
//! a program of its own.

#![cfg(target_os = "linux")]

use std::fs;

use hwtrace_symbols::{Finder, LinkAddress};
use hwtrace_testkit::elf::{ElfBuilder, Machine};

const BINARIES: usize = 70_000;

/// The bytes of private, writable memory, which is what `RLIMIT_DATA` bounds.
fn heap() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn each_binary_takes_no_descriptor_no_map_of_its_own_and_little_heap() {
    let folder = tempfile::tempdir().unwrap();
    let methods = [0, 1, 2].map(|index| {
        let (name, code) = (format!("method{index}"), vec![index; 16 << index]);
        let (path, elf) = (folder.path().join(&name), ElfBuilder::new(Machine::X86_64));
        let elf = elf.code(&name, &code).build();
        elf.write_to(&path);
        (path, LinkAddress(elf.address(&name)), name, code)
    });
    let (finder, methods, before) = (Finder::new(), methods.iter().cycle(), heap());
    let binaries: Vec<_> =
        methods.clone().take(BINARIES).map(|(path, ..)| finder.open(path).unwrap()).collect();
    for (binary, (_, address, name, code)) in binaries.iter().zip(methods) {
        assert_eq!(binary.symbol(*address).unwrap().name(), name);
        assert!(binary.code(*address).unwrap().starts_with(code));
    }
    assert_eq!(binaries[BINARIES - 1].changed_file(), None);
    // Only those of files, since qemu-user lists its heap in many pieces.
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.lines().filter(|line| line.contains('/')).count() < 20_000);
    assert!(fs::read_dir("/proc/self/fd").unwrap().count() < 100);
    let each = (heap() - before) / BINARIES;
    assert!(each < 2048, "{each} bytes for each");
}
