//! Trace that is damaged, cut or dropped, and code that is missing or wrong.

use fastrand::Rng;
use hwtrace_etm::flow::{BranchKind, Decoder, Edges, ErrorKind, Image};
use hwtrace_etm::{Packet, Packets};
use hwtrace_testkit::etm::{Branch, Options, Program, Run};

use crate::support::{assert_same, branches, case, compare_syncs, decode};

type Flow = Vec<Result<Branch, ErrorKind>>;

fn flow(run: &Run<'_>, trace: &[u8], image: &Image<'_>) -> Flow {
    let branches = branches(Edges::new(run.config(), trace, image));
    branches.into_iter().map(|it| it.map_err(|error| error.kind())).collect()
}

fn errors(flow: &Flow) -> Vec<ErrorKind> {
    flow.iter().filter_map(|it| it.err()).collect()
}

fn offsets(run: &Run<'_>, is_wanted: fn(Packet) -> bool) -> Vec<usize> {
    let spans = Packets::new(run.config(), run.trace());
    spans.filter(|it| is_wanted(it.packet().unwrap())).map(|it| it.offset() as usize).collect()
}

/// Whether these branches all ran, in this order.
fn all_ran(flow: &Flow, run: &Run<'_>) -> bool {
    let mut truth = run.branches().iter();
    flow.iter().flatten().filter(|it| it.kind != BranchKind::TraceStart).all(|ours| {
        truth.any(|it| {
            (it.kind, it.ip) == (ours.kind, ours.ip)
                && (ours.target.is_none() || it.target == ours.target)
        })
    })
}

#[test]
fn a_loss_is_one_error_and_decoding_resumes_at_the_next_async() {
    let losses: [(&[u8], _); 3] = [
        (&[0x00, 0x05], ErrorKind::Overflow),
        (&[0x84, 0xf7, 0xf7], ErrorKind::BadPacket),
        (&[0x9d, 0x01], ErrorKind::CutPacket),
    ];
    for (seed, (bytes, kind)) in (0..90).zip(losses.into_iter().cycle()) {
        let (program, options) = case(seed);
        let run =
            program.run_with(Options { sync_bytes: 100, q_elements: false, ..options }, seed, 3000);
        let (trace, image) = (run.trace(), program.image());
        let resume = offsets(&run, |it| it == Packet::Async)[2];
        let atoms = offsets(&run, |it| matches!(it, Packet::Atoms(_)));
        let end = Rng::with_seed(seed).choice(&atoms[..atoms.partition_point(|&it| it < resume)]);
        let found =
            flow(&run, &[&trace[..*end.unwrap()], bytes, &trace[resume..]].concat(), &image);
        let error = found.iter().position(Result::is_err).unwrap();
        assert_eq!(errors(&found), [kind], "seed {seed}");
        assert_same(&found[error + 1..], &flow(&run, &trace[resume..], &image), seed);
        assert!(all_ran(&found, &run) && error + 1 < found.len(), "seed {seed}");
    }
}

#[test]
fn every_overflow_is_an_error_even_with_no_flow_between() {
    let program = Program::random(1);
    let (run, overflow) = (program.run(1, 100), [0x00, 0x05]);
    let trace = [run.trace(), &overflow, &overflow, &run.trace()[..12], &overflow, run.trace()];
    assert_eq!(errors(&flow(&run, &trace.concat(), &program.image())), [ErrorKind::Overflow; 3]);
}

#[test]
fn a_trace_that_is_cut_anywhere_gives_only_what_ran() {
    for seed in 16..28 {
        let (program, options) = case(seed);
        let options = Options { q_elements: false, ..options };
        let (run, image) = (program.run_with(options, seed, 400), program.image());
        for cut in 1..run.trace().len() {
            let (start, end) = run.trace().split_at(cut);
            let [start, end] = [start, end].map(|trace| flow(&run, trace, &image));
            assert!(all_ran(&start, &run) && all_ran(&end, &run), "seed {seed}, cut at {cut}");
            for (part, kind) in [(start, ErrorKind::CutPacket), (end, ErrorKind::NoSync)] {
                let errors = errors(&part);
                assert!(
                    errors.is_empty() || errors == [kind],
                    "{errors:?}: seed {seed}, cut at {cut}"
                );
            }
        }
    }
}

#[test]
fn trace_before_the_first_async_is_an_error_unless_it_is_padding() {
    let program = Program::random(1);
    let run = program.run(1, 100);
    for (byte, expected) in [(0xf7, &[ErrorKind::NoSync][..]), (0x70, &[]), (0, &[])] {
        let found = flow(&run, &[&[byte; 40], run.trace(), &[0; 7]].concat(), &program.image());
        assert_eq!(
            (&*errors(&found), found.len()),
            (expected, run.branches().len() + expected.len())
        );
    }
}

#[test]
fn damaged_trace_decodes_alike_at_any_speed_and_in_any_pieces() {
    for seed in 300..400 {
        let ((program, options), mut rng) = (case(seed), Rng::with_seed(seed));
        let run = program.run_with(Options { interrupt_period: 200, ..options }, seed, 4000);
        let (mut trace, starts) = (run.trace().to_vec(), offsets(&run, |_| true));
        for _ in 0..20 {
            let index = rng.usize(1..starts.len());
            if rng.bool() {
                trace[starts[index - 1]..starts[index]].fill(0x70);
            } else {
                trace[starts[index] - 1] ^= 1 << rng.u8(..8);
            }
        }
        let (decoder, image) = (|| Decoder::new(run.config()), program.image());
        let plain = decode(decoder().without_fast_walk(), &trace, usize::MAX, &image);
        assert_same(&decode(decoder(), &trace, rng.usize(1..300), &image), &plain, seed);
    }
}

#[test]
fn damaged_trace_decodes_alike_from_any_sync() {
    let mut settled = 0;
    for seed in 2000..2200 {
        let ((program, options), mut rng) = (case(seed), Rng::with_seed(seed));
        let run = program.run_with(Options { sync_bytes: 50, ..options }, seed, 700);
        let mut trace = run.trace().to_vec();
        for _ in 0..trace.len() / 30 {
            let at = rng.usize(..trace.len());
            trace[at] =
                rng.choice([0, 0x70, 0x04, 0x06, trace[at] ^ 1, rng.clone().u8(..)]).unwrap();
        }
        settled += compare_syncs(run.config(), &trace, &program.image(), seed);
    }
    assert!(settled > 100);
}

#[test]
fn missing_code_is_told_and_all_other_flow_is_true() {
    for seed in 0..40 {
        let (program, options) = case(seed);
        let run = program.run_with(Options { filters: false, ..options }, seed, 6000);
        let (address, code) = run.code();
        let found = flow(&run, run.trace(), Image::new().add(address, &code[..code.len() / 8 * 6]));
        let errors = errors(&found);
        assert!(errors.contains(&ErrorKind::MissingCode), "seed {seed}");
        let is_lost_call = |kind| kind == ErrorKind::UnknownReturn && options.return_stack;
        assert!(
            errors.iter().all(|&it| it == ErrorKind::MissingCode || is_lost_call(it)),
            "seed {seed}: {errors:?}"
        );
        assert!(all_ran(&found, &run) && found.len() > errors.len(), "seed {seed}");
    }
}

#[test]
fn wrong_code_is_a_mismatch_and_gives_next_to_no_flow() {
    let (mut invented, mut ran) = (0, 0);
    for seed in 0..20 {
        let (program, other) = (Program::random(seed), Program::random(seed + 1));
        let run = program.run(seed, 20_000);
        let found = flow(&run, run.trace(), &other.image());
        assert!(errors(&found).contains(&ErrorKind::Mismatch), "seed {seed}");
        invented += found.iter().flatten().filter(|it| it.kind != BranchKind::TraceStart).count();
        ran += run.branches().len();
    }
    // `main` is the same in both, and a short row of atoms can fit by chance.
    assert!(invented * 100 < ran, "{invented} of {ran}");
}
