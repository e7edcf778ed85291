//! From addresses to binaries and their symbols.

use std::sync::{Arc, Mutex};

use hwtrace::abi::{Body, CpuMode, Ksymbol, Misc, Mmap};
use hwtrace::spe::CodeAddress;
use hwtrace::symbols::{Binary, Error, ErrorKind, Find, Request, Target};
use hwtrace::{Finder, Recording, Warning};
use hwtrace_testkit::elf::{Contents, ElfBuilder, Layout, Machine, packing};
use hwtrace_testkit::{Program, Recorded, Story, Task, op};

use crate::support::*;

fn run(story: &mut Story, ips: impl IntoIterator<Item = u64>) {
    ips.into_iter().for_each(|ip| _ = story.spe(op::other(ip).with_context_el1(SERVER.tid.0)));
}

fn two_records_in_serve() -> Recorded {
    let mut story = Story::default();
    story.map(SERVER, &program("serve")).at(100).spe(work_by(SERVER)).spe(work_by(SERVER));
    story.finish()
}

fn binary_errors(recording: &Recording<'_>) -> Vec<ErrorKind> {
    let kind = |warning| match warning {
        Warning::Binary(error) => error.kind(),
        other => panic!("{other}"),
    };
    recording.warnings().into_iter().map(kind).collect()
}

#[test]
fn functions_resolve_in_fixed_and_movable_binaries_of_either_linker() {
    for layout in [Layout::Gnu, Layout::Lld] {
        for bias in [0, BIAS] {
            let elf = ElfBuilder::new(Machine::Aarch64).pie(bias != 0).layout(layout);
            let elf = elf.function("main", 0x40).function("_ZN3app4workEv", 0x20).padding(0x20);
            let app = Program::from_elf("/bin/app", bias, elf);
            let mut story = Story::default();
            run(
                story.map(SERVER, &app).at(100),
                [0x3c, 0x40, 0x60].map(|n| app.address("main") + n),
            );
            assert_eq!(
                places(&open(story.finish())),
                ["/bin/app main+0x3c", "/bin/app app::work()+0x0", "/bin/app ?"]
            );
        }
    }
}

#[test]
fn a_branchs_target_resolves_in_its_own_binary() {
    let library = Program::new("/lib/libc.so", 0xffff_0000_0000, &["open", "read"]);
    let mut story = Story::default();
    story.map(SERVER, &program("serve")).map(SERVER, &library).at(100).switch_in(SERVER);
    story.spe(op::branch(BIAS + 0x1000, library.address("read") + 8));
    let recording = open(story.finish());
    assert_eq!(place(&recording, operations(&recording)[0].target()), "/lib/libc.so read+0x8");
}

#[test]
fn a_location_has_its_source_line_and_inlined_calls() {
    let elf = ElfBuilder::new(Machine::Aarch64).pie(true).function("main", 0x40);
    let elf = elf.line("main", 0, "/src/hash.h", 7).inlined("main", 0..8, "hash", "/src/app.c", 30);
    let mut story = Story::default();
    story.map(SERVER, &Program::from_elf("/bin/app", BIAS, elf)).at(100).spe(work_by(SERVER));
    let recording = open(story.finish());
    let frames = recording.locate(operations(&recording)[0].ip()).unwrap().frames();
    let lines: Vec<_> = frames.iter().map(|frame| frame.file().zip(frame.line())).collect();
    assert_eq!(lines, [Some(("/src/hash.h", 7)), Some(("/src/app.c", 30))]);
}

#[test]
fn a_binary_that_is_missing_or_of_another_build_gives_one_warning_and_no_symbols() {
    let rebuilt = two_records_in_serve().with_file("/bin/serve", program("other").elf().bytes());
    let missing = two_records_in_serve().without_file("/bin/serve");
    for (recorded, kind) in [(rebuilt, ErrorKind::WrongBuildId), (missing, ErrorKind::NotFound)] {
        let recording = open(recorded);
        assert_eq!(places(&recording), ["/bin/serve ?"; 2]);
        assert_eq!(binary_errors(&recording), [kind]);
    }
}

#[test]
fn two_builds_under_one_path_are_told_apart() {
    let build = |function| Program::new("/bin/app", BIAS, &[function]);
    let mut story = Story::default();
    story.map(SERVER, &build("on_disk")).map(CLIENT, &build("replaced"));
    story.at(100).spe(work_by(SERVER)).spe(work_by(CLIENT));
    assert_eq!(functions(&open(story.finish())), ["on_disk", "?"]);
}

#[test]
fn the_kernel_resolves_where_it_was_loaded_at_either_level_but_not_for_a_guest() {
    let kernel = Program::kernel(0x420_0000, &["idle", "schedule"]);
    let at_level = |el| work().with_pc(CodeAddress::new(kernel.address("schedule") + 4, el));
    let mut story = Story::default();
    story.map_kernel(&kernel).at(100).spe(at_level(1)).spe(at_level(2).with_context_el2(10));
    story.spe(at_level(1).with_context_el2(10));
    let host = "[kernel.kallsyms] schedule+0x4";
    assert_eq!(places(&open(story.finish())), [host, host, "?"]);
}

#[test]
fn generated_code_resolves_through_its_own_processs_perf_map() {
    let mut story = Story::default();
    story.map_range(SERVER, "//anon", 0x7000..0x9000).map_range(CLIENT, "//anon", 0x7000..0x9000);
    story.at(100).spe(op::other(0x8010).with_context_el1(10));
    story.spe(op::other(0x8010).with_context_el1(20));
    let recorded =
        story.finish().with_file("/tmp/perf-10.map", "8000 40 LazyCompile:*fib app.js:3\n");
    assert_eq!(places(&open(recorded)), ["//anon LazyCompile:*fib app.js:3+0x10", "//anon ?"]);
}

#[test]
fn a_bpf_program_has_the_name_that_it_was_last_loaded_under() {
    const ADDRESS: u64 = 0xffff_8000_7000_0000;
    let load =
        |name| Body::Ksymbol(Ksymbol { address: ADDRESS, length: 0x80, kind: 1, flags: 0, name });
    let mut story = Story::default();
    run(story.at(100), [ADDRESS]);
    story.at(200).record(Task::NONE, Misc::empty(), load(b"bpf_prog_filter"));
    run(&mut story, [ADDRESS + 0x7c, ADDRESS + 0x80]);
    story.at(300).record(Task::NONE, Misc::empty(), load(b"bpf_prog_count"));
    run(&mut story, [ADDRESS]);
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["?", "bpf_prog_filter", "?", "bpf_prog_count"]);
    assert_eq!(recording.locate(operations(&recording)[1].ip()).unwrap().offset(), Some(0x7c));
}

#[test]
fn of_modules_that_overlap_an_address_is_in_the_one_that_starts_last_before_it() {
    let start = |index: u64| 0xffff_8000_7000_0000 + 0x8000 * index;
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
        let mut story = Story::default();
        for index in order {
            let (Task { pid, tid }, path) = (Task::NONE, format!("[m{index}]"));
            let (start, length, path) = (start(index), 0x3_0000, path.as_bytes());
            let mmap = Mmap { pid, tid, start, length, offset: 0, details: None, path };
            story.record(Task::NONE, CpuMode::KERNEL.into(), Body::Mmap(mmap));
        }
        run(story.at(100), [0, 1, 2, 3].map(start));
        assert_eq!(places(&open(story.finish())), ["[m0] ?", "[m1] ?", "[m2] ?", "[m2] ?"]);
    }
}

#[test]
fn a_binary_of_another_architecture_is_refused_even_if_the_caller_supplies_it() {
    for (machine, fits) in [(Machine::X86_64, false), (Machine::Arm, true)] {
        let elf = ElfBuilder::new(machine).pie(true).function("main", 0x40).build();
        let mut story = Story::default();
        run(story.map_range(SERVER, "/bin/app", BIAS..BIAS + 0x2000).at(100), [BIAS + 0x1000]);
        let recorded = story.finish().with_file("/bin/app", elf.bytes());
        let (bytes, recording) = (recorded.bytes(), open(recorded));
        assert_eq!(functions(&recording) == ["main"], fits);
        let errors = Vec::from_iter((!fits).then_some(ErrorKind::WrongArch));
        assert_eq!(binary_errors(&recording), errors);

        let binary = Binary::from_elf(elf.bytes().to_vec()).unwrap();
        let placed = Recording::from_bytes(&bytes).unwrap().with_binary("app", binary, 0);
        assert_eq!(binary_errors(&placed), errors);
    }
}

/// Serves one binary from memory, and notes the paths that it is asked for.
struct Store {
    program: Program,
    asked: Mutex<Vec<String>>,
}

impl Find for Store {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        let Target::User(path) = request.target() else { panic!("{request:?}") };
        self.asked.lock().unwrap().push(String::from_utf8_lossy(path).into());
        let binary = Binary::from_elf(self.program.elf().bytes().to_vec())?;
        match binary.build_id() == request.expected_build_id() {
            true => Ok(binary),
            false => Err(Error::new(ErrorKind::NotFound, "not in the store")),
        }
    }
}

#[test]
fn a_custom_finder_is_asked_once_for_each_binary_and_only_when_it_is_needed() {
    let mut story = Story::default();
    story.map(SERVER, &program("serve")).map(CLIENT, &program("ask"));
    story.map_range(SERVER, "/lib/unused.so", 0x1000..0x2000).at(100);
    [SERVER, CLIENT, SERVER, CLIENT].into_iter().for_each(|task| _ = story.spe(work_by(task)));
    let bytes = story.finish().bytes();

    let store = Arc::new(Store { program: program("serve"), asked: Mutex::default() });
    let recording = Recording::from_bytes(&bytes).unwrap().with_finder(store.clone());
    assert_eq!(recording.rows().count(), 4);
    assert!(store.asked.lock().unwrap().is_empty());
    assert_eq!(functions(&recording), ["serve", "?", "serve", "?"]);
    assert_eq!(*store.asked.lock().unwrap(), ["/bin/serve", "/bin/ask"]);
    assert_eq!(binary_errors(&recording), [ErrorKind::NotFound]);
}

#[test]
fn a_custom_finder_is_not_believed_about_another_build() {
    struct Careless;
    impl Find for Careless {
        fn find(&self, _: &Request<'_>) -> Result<Binary, Error> {
            Binary::from_elf(program("ask").elf().bytes().to_vec())
        }
    }
    let bytes = two_records_in_serve().bytes();
    let recording = Recording::from_bytes(&bytes).unwrap().with_finder(Careless);
    assert_eq!(functions(&recording), ["?", "?"]);
    assert_eq!(binary_errors(&recording), [ErrorKind::WrongBuildId]);
}

#[test]
fn a_binary_that_the_caller_places_explains_unmapped_addresses() {
    let mut story = Story::default();
    run(story.at(100), [BIAS + 0x1008, 0x1008]);
    let (bytes, elf) = (story.finish().bytes(), program("serve").elf().bytes().to_vec());
    let recording = Recording::from_bytes(&bytes).unwrap();
    let recording = recording.with_binary("placed", Binary::from_elf(elf).unwrap(), BIAS);
    assert_eq!(places(&recording), ["placed serve+0x8", "?"]);
}

#[test]
fn a_symbolizer_serves_a_later_recording_with_the_binary_of_an_earlier_one() {
    let record = || {
        let mut story = Story::default();
        story.at(1).map(SERVER, &program("main")).switch_in(SERVER).at(2).spe(work());
        story.finish().write()
    };
    let (first, second) = (record(), record());
    let symbolizer = hwtrace::Symbolizer::with_finder(Finder::new().symfs(first.symfs()));
    for disk in [&first, &second] {
        let recording = Recording::open(disk).unwrap().with_symbolizer(&symbolizer);
        let row = recording.rows().next().unwrap();
        assert_eq!(recording.symbol(row.ip()).unwrap().name(), "main");
        // Where a mapped file can be removed, only the symbolizer has it now.
        _ = std::fs::remove_file(first.symfs().join("bin/main"));
    }
}

#[test]
fn each_mapping_of_an_apk_resolves_in_its_own_library() {
    let library = |name| ElfBuilder::new(Machine::Aarch64).pie(true).code(name, name.as_bytes());
    let [first, second] = ["load", "draw"].map(|name| library(name).build());
    let (apk, offsets) = packing::apk(&[("a.so", first.bytes()), ("b.so", second.bytes())], 0x1000);
    let (mut story, Task { pid, tid }, starts) = (Story::default(), SERVER, [BIAS, BIAS + 0x8000]);
    for (start, offset) in starts.into_iter().zip(offsets) {
        let (offset, path) = (offset + first.text().offset, b"/base.apk");
        let mmap = Mmap { pid, tid, start, length: 0x1000, offset, details: None, path };
        story.record(SERVER, CpuMode::USER.into(), Body::Mmap(mmap));
    }
    run(story.at(100), starts);
    let recording = open(story.finish().with_file("/base.apk", &apk));
    assert_eq!(places(&recording), ["/base.apk load+0x0", "/base.apk draw+0x0"]);
    let code = recording.rows().map(|row| &recording.code(row.ip().unwrap()).unwrap()[..4]);
    assert_eq!(Vec::from_iter(code), [b"load", b"draw"]);
}

#[test]
fn a_damaged_part_of_a_binary_gives_a_warning_and_leaves_the_rest() {
    let elf = ElfBuilder::new(Machine::Aarch64).pie(true).function("main", 0x40);
    let elf = elf.contents(Contents::Stripped).section(".gnu_debugdata", b"damaged");
    let (mut story, app) = (Story::default(), Program::from_elf("/bin/app", BIAS, elf));
    run(story.map(SERVER, &app).at(100), [app.address("main")]);
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["main"]);
    let [Warning::BinaryPart(error)] = &recording.warnings()[..] else { panic!() };
    assert_eq!(error.kind(), ErrorKind::Malformed);
}
