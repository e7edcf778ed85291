//! The running kernel's code, and the copies that are made of it.

use hwtrace_symbols::{
    Archive, Binary, BuildIdCache, Evidence, Find, Finder, Host, KernelIdentity, Mapping,
    Provenance, Request,
};
use hwtrace_testkit::elf::{ElfBuilder, Machine};

use crate::{keep::date, support::*};

const TEXT: u64 = 0xc000_1000;
const MODULE: u64 = TEXT + 0x2000;
const SECRET: u8 = 0x77;

/// A host whose kernel is filled with `fill`, and has data, a module and a BPF program after it.
fn host(machine: Machine, fill: u8) -> Tree {
    let host = Tree::running_kernel(1);
    host.put("proc/stat", "btime 1000\n");
    host.put("proc/modules", format!("snd 4096 0 - Live {MODULE:#x}\n"));
    let symbols = [
        (TEXT, "T _stext"),
        (TEXT + 0x1000, "T _etext"),
        (TEXT + 0x1010, "t freed_after_boot"),
        (MODULE, "t probe\t[snd]"),
        (MODULE + 0x1000, "d keys\t[snd]"),
        (MODULE + 0x2000, "t bpf_prog_1\t[bpf]"),
    ];
    host.put("proc/kallsyms", symbols.map(|(at, rest)| format!("{at:x} {rest}\n")).concat());
    patch(&host, machine, fill);
    host
}

fn patch(host: &Tree, machine: Machine, fill: u8) {
    let memory = [fill, SECRET, 2, SECRET, 3].map(|byte| [byte; 0x1000]).concat();
    let kcore = ElfBuilder::new(machine).base(TEXT - 0x1000).code("memory", &memory);
    host.put("proc/kcore", kcore.build().bytes());
}

/// As a recording that started at this time asks.
fn asked(request: Request<'static>, started: u64) -> Request<'static> {
    let provenance = Provenance::new().mapped_by(Some(date(started))).started(Some(date(started)));
    let kernel = KernelIdentity::new().build_id(id(1)).anchor("_stext", TEXT);
    request.kernel_identity(kernel).provenance(provenance).recorded_here(true)
}

fn first_byte(binary: &Binary, address: u64) -> Option<u8> {
    let address = binary.link_address(Mapping::new(address, 0x1000, 0), address)?;
    Some(binary.code(address)?[0])
}

/// The first bytes of the kernel and of the module.
fn code(finder: &Finder, started: u64) -> [Option<u8>; 2] {
    [(Request::kernel(), TEXT), (Request::module(b"[snd]"), MODULE)]
        .map(|(request, at)| first_byte(&finder.find(&asked(request, started)).ok()?, at))
}

fn save(host: &Tree, started: u64) {
    let (cache, host) = (BuildIdCache::new(host.path(".debug")), Host::rooted_at(host.path("")));
    cache.add_kernel_code(&host, date(started)).unwrap();
}

/// A kernel has the byte order of the program that reads it.
fn native_machines() -> [Machine; 2] {
    if cfg!(target_endian = "big") {
        [Machine::S390x, Machine::Ppc]
    } else {
        [Machine::X86_64, Machine::Arm]
    }
}

#[test]
fn proc_kcore_serves_a_recording_of_this_boot_only() {
    for machine in native_machines() {
        let host = host(machine, 1);
        assert_eq!(code(&host.as_host(), 2000), [Some(1), Some(2)]);
        assert_eq!(code(&host.as_host(), 500), [None, None]);
        let moved = KernelIdentity::new().build_id(id(1)).anchor("_stext", TEXT + 0x2000);
        let kernel = host.as_host().find(&asked(Request::kernel(), 2000).kernel_identity(moved));
        assert_eq!(first_byte(&kernel.unwrap(), TEXT + 0x2000), None);
    }
}

#[test]
fn a_modules_file_names_the_code_that_is_loaded() {
    let host = host(native_machines()[0], 1);
    let file = x86().relocatable().build_id(&[4; 20]).function("from_file", 16).build();
    host.put("lib/snd.ko", file.bytes());
    let request = asked(Request::module(b"/lib/snd.ko").build_id(id(4)), 2000);
    let module = host.as_host().find(&request).unwrap();
    assert_eq!((name_at(&module, 0), first_byte(&module, MODULE)), (Some("from_file"), Some(2)));
}

#[test]
fn each_recording_gets_the_copy_that_was_saved_for_it_which_has_no_data() {
    for machine in native_machines() {
        let host = host(machine, 1);
        save(&host, 2000);
        patch(&host, machine, 5);
        save(&host, 3000);
        patch(&host, machine, 6);
        let first = |started| code(&host.as_host(), started)[0];
        assert_eq!([2000, 3000, 4000].map(first), [Some(1), Some(5), Some(6)]);

        std::fs::remove_dir_all(host.path("proc")).unwrap();
        assert_eq!(code(&host.as_host(), 2000), [Some(1), Some(2)]);
        let kernel = host.as_host().find(&asked(Request::kernel(), 2000)).unwrap();
        assert_eq!(kernel.evidence(), Some(Evidence::Saved));
        assert_eq!(first_byte(&kernel, MODULE + 0x2000), Some(3));
        let copy = std::fs::read(kernel.path().unwrap().with_file_name("kcore")).unwrap();
        assert!(!copy.contains(&SECRET));

        // With none of its own, a recording gets the newest of a kernel at the same address.
        host.put(
            "vmlinux",
            x86()
                .base(TEXT - 0x1000)
                .build_id(&[1; 20])
                .label("_stext")
                .function("f", 8)
                .build()
                .bytes(),
        );
        assert_eq!(code(&host.as_host(), 4000), [Some(5), None]);
    }
}

#[test]
fn the_kernels_symbols_outlive_its_boot() {
    let host = host(native_machines()[0], 1);
    let cache = BuildIdCache::new(host.path(".debug"));
    cache.add_kernel_symbols(&Host::rooted_at(host.path(""))).unwrap();
    std::fs::remove_dir_all(host.path("proc")).unwrap();
    let kernel = host.as_host().find(&asked(Request::kernel(), 2000)).unwrap();
    assert_eq!(name_at(&kernel, TEXT), Some("_stext"));
}

#[test]
fn an_archive_has_the_kernels_symbols_and_code() {
    let (host, directory) = (host(native_machines()[0], 1), Tree::new());
    for request in [Request::kernel(), Request::module(b"[snd]")].map(|it| asked(it, 2000)) {
        let binary = host.as_host().find(&request).unwrap();
        Archive::new(directory.path(""), []).add(&request, &binary).unwrap();
    }
    assert_eq!(code(&directory.as_symfs(), 2000), [Some(1), Some(2)]);
    let module = directory.as_symfs().find(&asked(Request::module(b"[snd]"), 2000)).unwrap();
    assert_eq!(name_at(&module, MODULE), Some("probe"));
}

#[test]
fn a_damaged_kcore_gives_no_code_and_no_copy() {
    let host = host(native_machines()[0], 1);
    let whole = std::fs::read(host.path("proc/kcore")).unwrap();
    let (cache, root) = (BuildIdCache::new(host.path(".debug")), Host::rooted_at(host.path("")));
    for length in [0, 10, 64, 100, 0x1800] {
        host.put("proc/kcore", &whole[..length]);
        assert_eq!(code(&host.as_host(), 2000), [None, None]);
        let error = cache.add_kernel_code(&root, date(2000)).unwrap_err();
        assert!(error.to_string().contains("kcore"), "{error}");
    }
}
