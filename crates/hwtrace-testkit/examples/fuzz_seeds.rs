//! Fills `corpus/` and `machine/` in the given folder, which is the checkout's `fuzz`.
//!
//! Each fuzz target's first lines say how its input is laid out.

use std::path::{Path, PathBuf};
use std::{env, fs};

use hwtrace_abi::{Body, Encoder, Endian, Misc, RecordType, TextPoke};
use hwtrace_data::{AuxKind, PerfData, PtSwitches};
use hwtrace_testkit::elf::{
    Cfi, CfiOp, Contents, DwarfNames, ElfBuilder, GoProgram, Layout, Machine, SplitUnit, packing,
};
use hwtrace_testkit::{JitDump, Setup, Story, Task, demo, etm, pt, specimen, streamed};

const SEPARATOR: &[u8] = b"<part>";
/// At least as many as there are outputs for `perf_data` to choose from.
const OUTPUTS: u8 = 24;

struct Corpus {
    folder: PathBuf,
    count: usize,
}

impl Corpus {
    fn add(&mut self, target: &str, parts: &[&[u8]]) {
        self.count += 1;
        write(&self.folder.join(format!("{target}/seed-{}", self.count)), parts.join(SEPARATOR));
    }
}

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

fn main() {
    let root = PathBuf::from(env::args_os().nth(1).expect("name the folder `fuzz`"));
    let (machine, corpus) =
        (root.join("machine"), &mut Corpus { folder: root.join("corpus"), count: 0 });
    for (_, recorded) in specimen::all() {
        recorded.write_into(&machine);
        let bytes = recorded.bytes();
        (0..OUTPUTS).for_each(|it| corpus.add("perf_data", &[&[&bytes[..], &[it]].concat()]));
        for choices in [[7, 0], [200, 3]] {
            corpus.add("live", &[&[&streamed(&bytes, 300)[..], &choices].concat()]);
        }
        records_and_trace(corpus, &bytes);
    }
    records_and_trace(corpus, &demo().bytes());
    let barrier = [0xff, 0xff, 0xff, 0x7f].repeat(4);
    let frames = [&specimen::FRAME[..], &barrier, &specimen::FRAME].concat();
    corpus.add("coresight_frames", &[&[3], &frames]);
    flows(corpus);
    arm_flows(corpus);
    stacks(corpus);
    binaries(corpus);
    changing_code(corpus, &machine);
    events(corpus, &machine.join("sys"));
}

fn records_and_trace(corpus: &mut Corpus, recording: &[u8]) {
    let data = PerfData::from_bytes(recording).unwrap();
    let mut attr = Vec::new();
    data.events()[0].attr.encode(0, &mut Encoder::new(&mut attr, data.endian()));
    let order = [u8::from(data.endian() == Endian::Big)];
    for entry in data.entries().take(30).filter(|it| it.raw().kind() != RecordType::AUXTRACE) {
        let mut record = Vec::new();
        entry.raw().encode(&mut record).unwrap();
        corpus.add("samples", &[&order, &attr, &record]);
    }
    let target = match data.aux_info().map(|info| info.kind) {
        Some(AuxKind::ARM_SPE) => "spe",
        Some(AuxKind::INTEL_PT) => "pt_packets",
        _ => return,
    };
    for trace in data.aux_chunks().iter().map(|chunk| data.trace(chunk)) {
        corpus.add(target, &[&[7], &trace[..trace.len().min(1024)]]);
    }
}

fn flows(corpus: &mut Corpus) {
    for seed in 0..16 {
        let [cyc, defers_tips, spells_out_returns] = [4, 2, 1].map(|bit| seed & bit != 0);
        let usual = pt::Options { psb_bytes: 60, cyc, defers_tips, ..pt::Options::default() };
        let options = pt::Options { compresses_returns: !spells_out_returns, ..usual };
        let program = pt::Program::with_functions(seed, 4);
        let run = program.run_with(options, seed, 600);
        let (address, code) = run.code();
        let settings = [&[3, spells_out_returns.into(), 0], &address.to_le_bytes()[..]].concat();
        corpus.add("pt_flow", &[&settings, code, run.trace()]);
        corpus.add("pt_packets", &[&[7], run.trace()]);
    }
}

fn changing_code(corpus: &mut Corpus, machine: &Path) {
    let (program, task) = (pt::Program::with_functions(1, 2), Task::process(7));
    let run = program.run(1, 200);
    let (address, code) = run.code();
    let mut story = Story::new(Setup::pt(pt::Options::default(), PtSwitches::NONE));
    story.following(task).at(1).name(task, "jit").map_range(task, "/jit-7.dump", 0x1000..0x2000);
    story.at(50).map_range(task, "//anon", address..address + 0x4000);
    let poke = TextPoke { address: u64::MAX << 31, old: &[0x66, 0x90], new: &[0xeb, 0] };
    story.record(task, Misc::empty(), Body::TextPoke(poke)).at(1 << 41).trace(run.trace());
    let recording = story.finish().bytes();
    write(&machine.join("jit.data"), &recording);
    corpus.add("perf_data", &[&[&recording[..], &[0]].concat()]);

    let size = code.len() as u64;
    let rules = [(0, CfiOp::Cfa(7, 16)), (0, CfiOp::Offset(16, -8))];
    let cfi = Cfi::new(Machine::X86_64).function(address..address + size, rules);
    for variant in 0..8 {
        let mut dump = JitDump::new(7);
        dump.padding = if variant & 4 != 0 { 0xdead_beef } else { 0 };
        dump.has_arch_timestamps = variant & 1 != 0;
        dump.endian = if variant & 2 != 0 { Endian::Big } else { Endian::Little };
        let dump = (dump.load(10, address + 4, "old", &[0xc3; 8]))
            .lines(address, &[(0x40, 1, 2, b"a"), (0x48, 3, 0, b"\xff")])
            .unwinding(&cfi.eh_frame(address + size.next_multiple_of(8)), &[0; 20])
            .load(20, address, "new a:1:2", code)
            .moved(30, 0, [address + 4, 0x9000], 8)
            .record(3, 40, |_| {});
        write(&machine.join("symfs/jit-7.dump"), dump.bytes());
        corpus.add("jitdump", &[&dump.bytes()]);
    }
}

fn arm_flows(corpus: &mut Corpus) {
    for seed in 0..24 {
        let [timestamps, return_stack, speculates] = [4, 2, 1].map(|bit| seed & bit != 0);
        let isa = [etm::Isa::A64, etm::Isa::Aarch32, etm::Isa::Armv9][seed as usize % 3];
        let is_ete = isa == etm::Isa::Armv9;
        let options = etm::Options {
            is_ete,
            timestamps,
            return_stack,
            speculation: if speculates { 8 } else { 0 },
            cycle_counts: seed % 5 == 0,
            source_addresses: is_ete,
            q_elements: seed % 7 == 0,
            merges_addresses: true,
            sync_bytes: 60,
            interrupt_period: 100,
            ..etm::Options::default()
        };
        let program = etm::Program::assemble(isa, seed, 4);
        let run = program.run_with(options, seed, 400);
        let registers =
            options.registers(0x10).into_iter().flat_map(|it| (it.1 as u32).to_le_bytes());
        let ((address, code), registers) = (run.code(), Vec::from_iter(registers));
        let settings = [&[3], &address.to_le_bytes()[..]].concat();
        corpus.add("etm_flow", &[&settings, &registers, code, run.trace()]);
        corpus.add("etm_packets", &[&[3], &registers, run.trace()]);
        corpus.add(
            "snapshot",
            &[&[&[seed as u8][..]], &run.snapshot().each_ref().map(|it| &it.1[..])[..]].concat(),
        );
    }
}

fn stacks(corpus: &mut Corpus) {
    // Each machine's place in `Arch::ALL`, its DWARF numbers for sp and ra, and an epilogue.
    let machines: [(Machine, u8, [u16; 2], &[u32]); 9] = [
        (Machine::X86_64, 1, [7, 16], &[0xe589_4855, 0x0000_04e8, 0xc901_7400, 0xc3c3]),
        (Machine::I386, 0, [4, 8], &[0xadb8_c35d, 0xcd00_0000, 0x80]),
        (Machine::X86_64, 1, [7, 16], &[0x0fb8_c35d, 0x0f00_0000, 0x05]),
        (Machine::Arm, 2, [13, 14], &[0xe28d_d008, 0xe8bd_8010, 0xe3a0_7077, 0xef00_0000]),
        (Machine::Arm, 2, [13, 14], &[0xbd80_b002, 0xdf00_2777]),
        (Machine::Aarch64, 3, [31, 30], &[0xa8c1_7bfd, 0xd65f_03c0, 0xd280_1168, 0xd400_0001]),
        (Machine::Riscv64, 5, [2, 1], &[0x6402_60a2, 0x8082_0141, 0x08b0_0893, 0x73]),
        (Machine::Ppc, 6, [1, 65], &[]),
        (Machine::S390x, 8, [15, 14], &[0x770a]),
    ];
    for (machine, arch, [sp, ra], code) in machines {
        let is_big = matches!(machine, Machine::Ppc | Machine::S390x);
        let by_expression = CfiOp::CfaExpression(vec![0x70 + sp as u8, 32]);
        let cfi = Cfi::new(machine)
            .function(0x1040..0x1080, [(0, CfiOp::Cfa(sp, 16)), (0, CfiOp::Offset(ra, -8))])
            .function(0x1080..0x10c0, [(0, by_expression), (0, CfiOp::Offset(ra, -8))])
            .function(0x10c0..0x1100, [(0, CfiOp::Undefined(ra))]);
        let code = Vec::from_iter(code.iter().flat_map(|word| word.to_le_bytes()));
        let endian = if is_big { Endian::Big } else { Endian::Little };
        let word = |word| endian.u64_bytes(word);
        let stack = [0x7010, 0x1050, 0x7020, 0x1090, 0, 0x1091, 0, 0x10d0].map(word).concat();
        let registers = [0x1044u64, 0x7000, 0x7010, 0x1050].map(u64::to_le_bytes).concat();
        let exidx = [0x7fff_b000u32, 0x80a8_b0b0].map(u32::to_le_bytes).concat();
        let (eh_frame, header) = (cfi.eh_frame(0x8000), cfi.eh_frame_hdr(0x7000, 0x8000));
        let common: [&[u8]; 4] = [&[arch, is_big.into()], &registers, &stack, &code];
        corpus.add("unwinder", &[&common[..], &[&eh_frame, &header, &[], &exidx]].concat());
        corpus.add("unwinder", &[&common[..], &[&[], &[], &cfi.debug_frame()]].concat());
    }
}

fn binaries(corpus: &mut Corpus) {
    for release in GoProgram::RELEASES {
        let own = GoProgram::new(Machine::X86_64, release);
        let pie = GoProgram { has_section: false, is_relocated: true, ..own };
        for program in [own, pie, GoProgram::new(Machine::Ppc, release)] {
            corpus.add("stripped_elf", &[program.build().bytes()]);
        }
    }
    let small = |machine| ElfBuilder::new(machine).base(0x40_0e00).layout(Layout::Joined);
    for machine in [Machine::X86_64, Machine::Aarch64, Machine::Riscv64] {
        let program = small(machine).indirect_function("strlen", 8).import("strlen").import("puts");
        corpus.add("stripped_elf", &[program.build().bytes()]);
    }
    let program = small(Machine::X86_64).function("outer", 0x20);
    let plain = program.build();
    let stripped = program.clone().contents(Contents::Stripped);
    let mini = stripped.section(".gnu_debugdata", &packing::xz(plain.bytes()));
    corpus.add("stripped_elf", &[mini.build().bytes()]);

    for pack in [packing::xz, packing::zstd, packing::gzip] {
        corpus.add("packed_elf", &[&pack(plain.bytes())]);
    }
    corpus.add("packed_elf", &[&packing::apk(&[("a.so", plain.bytes()), ("b", b"dex")], 64).0]);

    for version in [4, 5] {
        let unit = SplitUnit { version, id: 7, code: 0x40_1000..0x40_1020, depth: 2 };
        let skeleton = unit.skeleton(program.clone(), "/build", "a.dwo").build();
        corpus.add("split_dwarf", &[skeleton.bytes(), unit.object().bytes()]);
        corpus.add("split_dwarf", &[skeleton.bytes(), &[], unit.package().bytes()]);
    }
    corpus.add("dwarf_types", &[hwtrace_testkit::typed(0, 2, 4).elf().bytes()]);
    let program = program.line("outer", 0, "a.c", 1).dwarf_names(DwarfNames::Supplementary);
    let program = program.section(".debug_sup", b"\x05\0\0a.dwo\0\x01\x07").build();
    let shared = small(Machine::X86_64).section(".debug_sup", b"\x05\0\x01\0\x01\x07");
    corpus.add(
        "split_dwarf",
        &[program.bytes(), shared.section(".debug_str", b"f\0").build().bytes()],
    );
}

fn events(corpus: &mut Corpus, sysfs: &Path) {
    for (path, text) in [
        ("arm_spe_0/type", "8"),
        ("arm_spe_0/cpumask", "0-3"),
        ("arm_spe_0/format/jitter", "config:16"),
        ("arm_spe_0/format/min_latency", "config2:0-11"),
        ("cpu/type", "4"),
        ("cpu/format/event", "config:0-7,32-35"),
        ("cpu/format/umask", "config:8-15"),
        ("cpu/events/refill", "event=0x3,umask=?"),
    ] {
        write(&sysfs.join("bus/event_source/devices").join(path), text);
    }
    write(&sysfs.join("kernel/tracing/events/sched/sched_switch/id"), "316");
    for text in [
        "cycles:upp,r1a8,L1-dcache-load-misses",
        "{cpu-clock,faults:k}:u,sched:sched_switch",
        "arm_spe/jitter,min_latency=0x10,period=1024/u",
        "cpu/refill,umask=2,name='a,b',freq=99,@sink/",
    ] {
        corpus.add("event_syntax", &[text.as_bytes()]);
    }
}
