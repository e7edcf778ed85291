//! Exports of Intel PT.

use std::collections::BTreeMap;

use hwtrace::abi::AuxFlags;
use hwtrace::data::PtSwitches;
use hwtrace::pt::BranchKind::{self, *};
use hwtrace_report::{Export, ExportFormat};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::pt::{Executed, Op, Options, Scope, Simulation, Tracer};
use hwtrace_testkit::{Program, Setup, Story};

use crate::support::*;

const SCOPES: [Scope; 4] = [Scope::Tasks, Scope::Threads, Scope::Cpus, Scope::CpusAndKernel];
/// Every instruction here has two bytes, and its target is in the trace.
const FUNCTIONS: [(&str, &[BranchKind]); 6] = [
    ("main", &[IndirectCall, IndirectCall, Syscall]),
    ("caller", &[IndirectCall, Return]),
    ("jumper", &[IndirectJump]),
    ("leaf", &[Return]),
    ("waiter", &[Syscall, Return]),
    ("restorer", &[Syscall]),
];

/// A thread that goes wherever it is told.
struct Walk {
    app: Program,
    tracer: Tracer,
    story: Story,
    place: (&'static str, usize),
}

impl Walk {
    fn from(function: &'static str, step: usize) -> Self {
        let elf = FUNCTIONS.iter().fold(ElfBuilder::new(Machine::X86_64), |elf, (name, kinds)| {
            let code = kinds.iter().flat_map(|kind| match kind {
                IndirectCall => [0xff, 0xd0],
                IndirectJump => [0xff, 0xe0],
                Syscall => [0x0f, 0x05],
                _ => [0xf3, 0xc3],
            });
            elf.code(name, &Vec::from_iter(code))
        });
        let options = Options { compresses_returns: false, cyc: true, ..Options::default() };
        let setup = Setup::pt(options, PtSwitches::PER_TASK);
        let (app, mut tracer) = (Program::from_elf("/bin/app", 0, elf), Tracer::new(options));
        tracer.power_on(setup.conversion.counter(hwtrace::Time(2000)).0);
        let mut story = Story::new(setup);
        story.name(SERVER, "app").map(SERVER, &app).at(1000).start_trace(SERVER);
        Self { app, tracer, story, place: (function, step) }.resume(function, step)
    }

    fn address(&self) -> u64 {
        self.app.address(self.place.0) + 2 * self.place.1 as u64
    }

    fn step(mut self, to: Option<(&'static str, usize)>) -> Self {
        let (ip, (name, step)) = (self.address(), self.place);
        let op = Op::Branch(FUNCTIONS.iter().find(|it| it.0 == name).unwrap().1[step]);
        self.place = to.unwrap_or(self.place);
        let target = to.map(|_| self.address());
        self.tracer.retire(&Executed { ip, end: ip + 2, op, target, is_taken: true });
        self
    }

    fn to(self, function: &'static str, step: usize) -> Self {
        self.step(Some((function, step)))
    }

    /// A system call, which lasts 10 microseconds.
    fn sleep(self) -> Self {
        let mut walk = self.step(None);
        walk.tracer.pass(10_000);
        walk
    }

    fn resume(mut self, function: &'static str, step: usize) -> Self {
        self.place = (function, step);
        self.tracer.enable(self.address());
        self
    }

    fn lose_trace(mut self) -> Self {
        self.story.trace(&self.tracer.take()).drain(AuxFlags::TRUNCATED);
        self.tracer.power_on(self.tracer.now() + 1000);
        self.tracer.psb(None);
        self
    }

    /// Ends at a system call.
    fn finish(self) -> Opened {
        let Self { mut tracer, mut story, .. } = self.sleep();
        story.at(1_000_000).trace(&tracer.take());
        open(story.finish())
    }
}

fn text(format: ExportFormat, recording: &Opened) -> String {
    String::from_utf8(exported(Export::new(format), &recording.query())).unwrap()
}

fn folded(walk: Walk) -> String {
    Vec::from_iter(text(ExportFormat::Folded, &walk.finish()).lines())
        .join(", ")
        .replace("app;", "")
}

#[test]
fn a_tail_call_takes_its_callers_frame() {
    let walk = Walk::from("main", 1).to("jumper", 0).to("leaf", 0).to("main", 2);
    assert_eq!(folded(walk), "main 2, main;jumper 1, main;leaf 1");
}

#[test]
fn a_long_jump_leaves_the_frames_above_its_target() {
    let walk = Walk::from("main", 0).to("caller", 0).to("jumper", 0).to("main", 1);
    let expected = "main 3, main;caller 1, main;caller;jumper 1, main;leaf 1";
    assert_eq!(folded(walk.to("leaf", 0).to("main", 2)), expected);
}

#[test]
fn a_recursive_return_leaves_one_frame() {
    let walk = Walk::from("main", 1).to("caller", 0).to("caller", 0).to("leaf", 0);
    let expected = "main 2, main;caller 2, main;caller;caller 2, main;caller;caller;leaf 1";
    assert_eq!(folded(walk.to("caller", 1).to("caller", 1).to("main", 2)), expected);
}

#[test]
fn callers_that_were_not_seen_are_inferred_from_their_returns() {
    assert_eq!(
        folded(Walk::from("leaf", 0).to("caller", 1).to("main", 2)),
        "main 1, main;caller 1, main;caller;leaf 1"
    );
    let walk = Walk::from("main", 1).to("waiter", 0).sleep().lose_trace().resume("waiter", 1);
    assert_eq!(folded(walk.to("main", 2)), "main 2, main;waiter 2");
}

#[test]
fn a_signal_handler_runs_above_what_it_interrupted() {
    let walk = Walk::from("main", 1).to("waiter", 0).sleep().resume("leaf", 0).to("restorer", 0);
    let expected = "main 2, main;waiter 2, main;waiter;leaf 1, main;waiter;restorer 1";
    assert_eq!(folded(walk.sleep().resume("waiter", 1).to("main", 2)), expected);
}

#[test]
fn a_system_call_is_no_branch_and_does_not_end_a_run() {
    let walk = Walk::from("main", 1).to("waiter", 0).sleep().resume("waiter", 1).to("main", 2);
    let [main, waiter] = ["main", "waiter"].map(|name| walk.app.address(name));
    let (call, back, leave) = (main + 2, main + 4, waiter + 2);
    assert_eq!(
        text(ExportFormat::Bolt, &walk.finish()),
        format!(
            "B {call:x} {waiter:x} 1 0\nB {leave:x} {back:x} 1 0\nF {waiter:x} {leave:x} 1\nf {call:x} {call:x} 1\n"
        )
    );
}

#[test]
fn stacks_hold_every_instruction_and_in_user_space_all_start_at_main() {
    for scope in SCOPES {
        let outcome = Simulation { scope, ..Simulation::default() }.run();
        let recording = open(outcome.recorded);
        assert_eq!(recording.rows().find(|row| row.as_gap().is_some()), None, "{scope:?}");
        let folded = text(ExportFormat::Folded, &recording);
        let stacks = || folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        assert_eq!(
            stacks().map(|it| it.1.parse::<u64>().unwrap()).sum::<u64>(),
            outcome.instructions
        );
        for (stack, _) in stacks().filter(|_| scope != Scope::CpusAndKernel) {
            // Each function calls only later ones.
            let calls =
                Vec::from_iter(stack.split(';').skip(2).map(|it| it[1..].parse::<u32>().unwrap()));
            assert!(
                stack.split(';').nth(1) == Some("main") && calls.is_sorted_by(|a, b| a < b),
                "{stack}"
            );
        }
    }
}

#[test]
fn bolt_gets_each_taken_branch_of_its_binary_and_the_run_before_it() {
    for scope in SCOPES {
        let outcome = Simulation { scope, ..Simulation::default() }.run();
        let mut expected = BTreeMap::<_, u64>::new();
        for (_, branch) in outcome.branches.iter().flatten().filter(|(_, it)| it.tid.0 % 2 == 1) {
            let is_near = matches!(
                branch.kind,
                Conditional | Jump | IndirectJump | Call | IndirectCall | Return
            );
            if let Some((ip @ ..0x8000_0000, target)) =
                branch.ip.zip(branch.target).filter(|_| is_near)
            {
                *expected.entry((ip, target)).or_default() += 1;
            }
        }
        let bolt = exported(
            Export::new(ExportFormat::Bolt).binary("odd"),
            &open(outcome.recorded).query(),
        );
        let bolt = String::from_utf8(bolt).unwrap();
        let branches =
            expected.iter().map(|((ip, target), count)| format!("B {ip:x} {target:x} {count} 0"));
        assert!(bolt.lines().filter(|line| line.starts_with('B')).eq(branches), "{scope:?}");
        let runs = bolt.lines().filter(|line| line.starts_with(['F', 'f']));
        let runs: u64 =
            runs.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(runs, expected.values().sum::<u64>(), "{scope:?}");
    }
}

#[cfg(all(feature = "parquet", target_endian = "little"))]
#[test]
fn parquet_holds_what_script_prints() {
    let simulations =
        (1..4).map(|seed| Simulation { seed, functions: 99, ..Simulation::default() });
    let check =
        |it: Simulation| crate::exports::table::assert_matches_script(&open(it.run().recorded));
    let rows = Vec::from_iter(simulations.flat_map(check));
    assert!(rows.iter().any(|row| row["kind"] == "ptwrite"));
    assert!(rows.iter().any(|row| row["stops"] == true));
}

#[cfg(feature = "perfetto")]
pub(crate) mod timeline {
    use std::time::Duration;

    use prost::encoding::{WireType, decode_key, decode_varint};

    use super::*;

    /// A message's fields by their tags: a number, or else bytes. The schema is not the writer's own.
    pub(crate) fn fields(mut bytes: &[u8]) -> Vec<(u32, u64, &[u8])> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let ((tag, wire), number) =
                (decode_key(&mut bytes).unwrap(), decode_varint(&mut bytes).unwrap());
            let length = if wire == WireType::LengthDelimited { number as usize } else { 0 };
            fields.push((tag, number, bytes.split_off(..length).unwrap()));
        }
        fields
    }

    pub(crate) fn field<'a>(bytes: &'a [u8], path: &[u32]) -> Option<(u64, &'a [u8])> {
        path.iter().try_fold((0, bytes), |(_, bytes), &tag| {
            fields(bytes)
                .into_iter()
                .find(|field| field.0 == tag)
                .map(|(_, number, bytes)| (number, bytes))
        })
    }

    /// One thread's slices as nested brackets, with its marks between bars.
    pub(crate) fn slices(recording: &Opened, least: Duration) -> String {
        let trace =
            exported(Export::new(ExportFormat::Perfetto).min_duration(least), &recording.query());
        let (mut names, mut drawn, mut now) = (BTreeMap::new(), String::new(), 0);
        for (_, _, packet) in fields(&trace) {
            if let Some(((iid, _), (_, name))) =
                field(packet, &[12, 2, 1]).zip(field(packet, &[12, 2, 2]))
            {
                names.insert(iid, str::from_utf8(name).unwrap());
            }
            let Some((kind, _)) = field(packet, &[11, 9]) else { continue };
            let (name, time) =
                (field(packet, &[11, 10]).map(|it| names[&it.0]), field(packet, &[8]).unwrap().0);
            assert!(std::mem::replace(&mut now, time) <= time);
            drawn += &match (kind, name) {
                (1, Some(name)) => format!("({name}"),
                (2, None) => ")".to_owned(),
                (3, Some(name)) => format!("|{name}|"),
                other => panic!("{other:?}"),
            };
        }
        drawn
    }

    #[test]
    fn calls_nest_and_short_ones_can_be_left_out() {
        let walk = Walk::from("main", 0).to("leaf", 0).to("main", 1).to("waiter", 0).sleep();
        let recording = walk.resume("waiter", 1).to("main", 2).finish();
        let all = "(main(leaf)(waiter([not traced]))([not traced]))";
        assert_eq!(slices(&recording, Duration::ZERO), all);
        assert_eq!(slices(&recording, Duration::from_micros(5)), "(main(waiter([not traced])))");
        assert_eq!(slices(&recording, Duration::from_secs(1)), "");
    }

    #[test]
    fn a_gap_ends_every_slice_and_is_marked() {
        let walk = Walk::from("main", 1).to("waiter", 0).sleep().lose_trace().resume("waiter", 1);
        let expected = "(main(waiter([not traced])))|gap: truncated|(main(waiter)([not traced]))";
        assert_eq!(slices(&walk.to("main", 2).finish(), Duration::ZERO), expected);
    }

    #[test]
    fn slices_nest_no_deeper_than_perfetto_takes() {
        let walk = (0..600).fold(Walk::from("main", 1), |walk, _| walk.to("caller", 0));
        let walk = (0..600).fold(walk.to("leaf", 0), |walk, _| walk.to("caller", 1));
        let drawn = slices(&walk.to("main", 2).finish(), Duration::ZERO);
        let nested = "(caller".repeat(511) + &")".repeat(511);
        assert_eq!(drawn, format!("(main{nested}([not traced]))"));
    }
}
