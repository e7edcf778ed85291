//! The members that compiled programs touch, beside those that their sources say.

use std::collections::BTreeSet;
use std::process::Command;

use hwtrace::abi::SampleType;
use hwtrace::data::PtSwitches;
use hwtrace::regs::Arch;
use hwtrace::symbols::{Binary, Symbol};
use hwtrace::{Finder, Recording};
use hwtrace_analysis::FieldFinder;
use hwtrace_testkit::live::{Need, or_skip};
use hwtrace_testkit::{Setup, Story, Task, op, pt};
use tempfile::TempDir;

const C: (&str, &str) = ("planted.c", include_str!("planted.c"));
const CPP: (&str, &str) = ("planted.cc", include_str!("planted.cc"));
const RUST: (&str, &str) = ("planted.rs", include_str!("planted.rs"));
const GCCS: [&str; 2] = ["gcc", "aarch64-linux-gnu-gcc"];
const BIAS: u64 = 0x5500_0000_0000;
const HEAP: u64 = 0x7f00_0000_0000;

/// A library, `planted.so`, in a directory of its own.
struct Compiled {
    source: (&'static str, &'static str),
    directory: TempDir,
    binary: Binary,
}

impl Compiled {
    fn new(source: (&'static str, &'static str), commands: &[&str]) -> Result<Self, String> {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join(source.0), source.1).unwrap();
        for command in commands {
            let mut words = command.split_whitespace();
            let output =
                Command::new(words.next().unwrap()).args(words).current_dir(&directory).output();
            let output = output.map_err(|error| format!("{command}: {error}"))?;
            if !output.status.success() {
                return Err(format!("{command}: {}", String::from_utf8_lossy(&output.stderr)));
            }
        }
        let binary = Finder::new().open(directory.path().join("planted.so")).unwrap();
        Ok(Self { source, directory, binary })
    }

    fn by_gcc(gcc: &str, flags: &str) -> Option<Self> {
        let command = format!("{gcc} -g {flags} -fPIC -shared planted.c -o planted.so");
        or_skip(Need::Compiler, Self::new(C, &[&command]))
    }

    fn by_rustc(flags: &str) -> Result<Self, String> {
        let command = format!(
            "rustc -g -O {flags} --edition 2024 --crate-type cdylib planted.rs -o planted.so"
        );
        Self::new(RUST, &[&command])
    }

    /// The member for each instruction, by link address, and the address that it touches.
    fn name(&self, accesses: &[(u64, u64)], precision: u8) -> Vec<Option<String>> {
        let (task, is_arm) = (Task::process(7), self.binary.arch() == Some(Arch::Aarch64));
        let mut setup = Setup::default();
        if !is_arm {
            setup = Setup::pt(pt::Options::default(), PtSwitches::NONE).sampling(
                "mem",
                1,
                SampleType::ADDR,
            );
            setup.sampled[0].attr.precise_ip = precision;
        }
        let mut story = Story::new(setup);
        story.at(1).switch_in(task);
        for (time, &(ip, address)) in (10..).zip(accesses) {
            if is_arm {
                story.at(time).spe(op::load(BIAS + ip, address));
            } else {
                story.at(time).sample_with("mem", task, BIAS + ip, |it| it.addr = Some(address));
            }
        }
        let bytes = story.finish().bytes();
        let binary = Finder::new().open(self.directory.path().join("planted.so")).unwrap();
        let recording =
            Recording::from_bytes(&bytes).unwrap().with_binary("planted.so", binary, BIAS);
        let mut finder = FieldFinder::new(&recording);
        let rows = recording.rows().filter(|row| row.as_gap().is_none());
        rows.map(|row| finder.field(&row).map(|field| field.to_string())).collect()
    }

    fn address(&self, symbol: &str) -> u64 {
        self.binary.symbol_named(symbol).unwrap().address().0
    }

    /// Each marked function, with the members that its source says and those that are found.
    fn functions(&self) -> Vec<(&str, BTreeSet<String>, BTreeSet<String>)> {
        let marked = self.source.1.lines().filter_map(|line| line.split_once(" { // =>"));
        let of = |(head, planted): (&'static str, &str)| {
            let name = head.rsplit_once('(').unwrap().0.rsplit([' ', ':']).next().unwrap();
            let is_it = |it: &Symbol<'_>| {
                it.is_named(name) || it.name().ends_with(&format!("::{name}() const"))
            };
            let symbol = self.binary.symbols().find(is_it).expect(name);
            let bytes =
                (0..symbol.size().unwrap()).map(|offset| (symbol.address().0 + offset, HEAP));
            let found = self.name(&Vec::from_iter(bytes), 2).into_iter().flatten();
            let planted = planted.split_whitespace().map(String::from).collect();
            (name, planted, found.filter(|name| name.contains('.')).collect())
        };
        let functions = Vec::from_iter(marked.map(of));
        assert_eq!(functions.len(), self.source.1.matches("// =>").count());
        functions
    }

    fn check(&self, how: &str) {
        let wrong = Vec::from_iter(
            self.functions().into_iter().filter(|(_, planted, found)| planted != found),
        );
        assert!(wrong.is_empty(), "{how}: {wrong:#?}");
    }
}

#[test]
fn gcc_s_optimised_code_has_its_members() {
    for gcc in GCCS {
        for flags in [
            "-O2",
            "-O2 -gdwarf-4 -fdebug-types-section -gz",
            "-O2 -gsplit-dwarf -fno-omit-frame-pointer",
        ] {
            let Some(compiled) = Compiled::by_gcc(gcc, flags) else { return };
            compiled.check(&format!("{gcc} {flags}"));
        }
    }
}

#[test]
fn at_any_level_of_optimisation_no_member_is_wrong() {
    for gcc in GCCS {
        for flags in ["-O0", "-O1", "-Os", "-O3 -funroll-loops -flto"] {
            let Some(compiled) = Compiled::by_gcc(gcc, flags) else { return };
            let functions = compiled.functions();
            for (name, planted, found) in functions.iter().filter(|it| !it.1.is_empty()) {
                assert!(found.is_subset(planted), "{gcc} {flags}: {name}: {found:?}");
            }
            assert!(
                functions.iter().filter(|it| !it.2.is_empty()).count() >= 8,
                "{gcc} {flags}: {functions:?}"
            );
        }
    }
}

#[test]
fn classes_have_their_namespaces_their_bases_and_their_definitions() {
    let commands = [
        "g++ -g -O2 -fPIC -c -DOTHER_UNIT planted.cc -o other.o",
        "g++ -g -O2 -fPIC -shared planted.cc other.o -o planted.so",
    ];
    or_skip(Need::Compiler, Compiled::new(CPP, &commands))
        .inspect(|compiled| compiled.check("g++"));
}

#[test]
fn rustc_s_optimised_code_has_its_members() {
    let Some(native) = or_skip(Need::Compiler, Compiled::by_rustc("")) else { return };
    // Not every machine has std for another target.
    let cross =
        Compiled::by_rustc("--target aarch64-unknown-linux-gnu -C linker=aarch64-linux-gnu-gcc");
    for compiled in std::iter::once(native).chain(cross) {
        compiled.check(&format!("{:?}", compiled.binary.arch()));
        let misses = (compiled.address("nested"), BIAS + compiled.address("STATS") + 12);
        assert_eq!(compiled.name(&[misses], 2), [Some("planted::Stats.misses".into())]);
    }
}

#[test]
fn static_data_goes_by_its_address_whatever_the_instruction() {
    for gcc in GCCS {
        let Some(compiled) = Compiled::by_gcc(gcc, "-O2") else { return };
        for (variable, offset, name) in [
            ("stats", 8, "stats.misses"),
            ("stats", 16 + 3 * 8 + 5, "stats.corners[].y"),
            ("pool", 16, "slot.hits"),
            ("pool", 3000 * 24 + 8, "slot.value"),
            ("root", 0, "node*"),
        ] {
            let access = (compiled.address("nested"), BIAS + compiled.address(variable) + offset);
            assert_eq!(compiled.name(&[access], 0), [Some(name.into())], "{gcc}");
        }
        // But for a pool of bytes, in which the instruction knows of an object.
        let accesses = (0..12)
            .map(|at| (compiled.address("nested") + at, BIAS + compiled.address("arena") + 9000));
        let names =
            BTreeSet::from_iter(compiled.name(&Vec::from_iter(accesses), 2).into_iter().flatten());
        assert!(names.iter().eq(["char", "node.at.y"]), "{gcc}: {names:?}");
    }
}

#[test]
fn a_sample_that_may_have_skidded_says_nothing_of_the_heap() {
    let Some(compiled) = Compiled::by_gcc("gcc", "-O2 -fcf-protection=none") else { return };
    let access = [(compiled.address("nested"), HEAP)];
    assert_eq!(compiled.name(&access, 2), [Some("node.at.y".into())]);
    if compiled.binary.arch() == Some(Arch::X86_64) {
        assert_eq!(compiled.name(&access, 1), [None]);
    }
}
