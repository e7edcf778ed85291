//! Simulated machines under Intel PT, beside their truth.

use std::collections::BTreeMap;

use hwtrace::data::PtSwitches;
use hwtrace::pt::BranchKind;
use hwtrace::{Address, BranchRow, Cpu, Filter, GapReason, Query, Row, Tid, Time};
use hwtrace_testkit::pt::{Branch, Options, Program, Scope, Simulation};
use hwtrace_testkit::{Setup, Story};

use crate::support::{SERVER, folded, in_order, open, sorted, split_everywhere, uncut};

const SCOPES: [Scope; 4] = [Scope::Tasks, Scope::Threads, Scope::Cpus, Scope::CpusAndKernel];

fn simulations() -> impl Iterator<Item = Simulation> {
    let usual = Options { psb_bytes: 100, ..Options::default() };
    let options = [
        usual,
        Options { cyc: true, defers_tips: true, ..usual },
        Options { compresses_returns: false, tnt_size: 47, locates_ptwrite: false, ..usual },
    ];
    SCOPES.into_iter().flat_map(move |scope| {
        (1..).zip(options).map(move |(seed, options)| Simulation {
            seed,
            scope,
            options,
            time_slice: 1500,
            ..Simulation::default()
        })
    })
}

fn branch(row: &BranchRow) -> Branch {
    let [ip, target] = [row.ip(), row.target()].map(|address| address.map(Address::value));
    Branch { tid: row.tid().unwrap(), kind: row.kind(), ip, target }
}

fn by_thread(branches: impl Iterator<Item = (Time, Branch)>) -> BTreeMap<Tid, Vec<(Time, Branch)>> {
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    branches.for_each(|(time, branch)| threads.entry(branch.tid).or_default().push((time, branch)));
    threads
}

/// Holds the rows to the truth, and gives the largest error in their times.
fn check(simulation: &Simulation) -> u64 {
    let outcome = simulation.run();
    let recording = open(outcome.recorded);
    let rows: Vec<Row> = recording.rows().collect();
    assert_eq!(rows.iter().find_map(Row::as_gap), None, "{simulation:?}");
    let branches = || rows.iter().filter_map(Row::as_branch);
    assert_eq!(
        branches().map(|it| u64::from(it.instructions())).sum::<u64>(),
        outcome.instructions
    );

    if simulation.scope != Scope::Threads {
        for cpu in 0..simulation.cpus {
            let rows = Vec::from_iter(branches().filter(|row| row.cpu() == Some(Cpu(cpu))));
            for pair in rows.windows(2).filter(|pair| pair[1].instructions() > 0) {
                assert_eq!(
                    pair[1].start().map(Address::value),
                    pair[0].target().map(Address::value)
                );
            }
        }
    }

    let timed = |row: &BranchRow| (row.time().unwrap(), branch(row));
    let pairs: Vec<(Vec<_>, Vec<_>)> = if simulation.scope == Scope::Threads {
        let mut truth = outcome.branches.concat();
        truth.sort_by_key(|&(time, _)| time);
        by_thread(branches().map(timed))
            .into_values()
            .zip(by_thread(truth.into_iter()).into_values())
            .collect()
    } else {
        let on = |cpu| branches().filter(|row| row.cpu() == Some(Cpu(cpu))).map(timed).collect();
        (0..simulation.cpus).map(on).zip(outcome.branches).collect()
    };
    let errors = pairs.iter().flat_map(|(ours, truth)| {
        assert_eq!(ours.len(), truth.len(), "{simulation:?}");
        assert!(ours.is_sorted_by_key(|&(time, _)| time), "{simulation:?}");
        ours.iter().zip(truth).map(|(ours, truth)| {
            assert_eq!(ours.1, truth.1, "at {} in {simulation:?}", truth.0);
            ours.0.0.abs_diff(truth.0.0)
        })
    });
    errors.max().unwrap()
}

#[test]
fn every_branch_has_its_thread_and_is_within_an_mtc_period_or_two_of_its_time() {
    for simulation in simulations() {
        let error = check(&simulation);
        assert!(error <= if simulation.options.cyc { 150 } else { 640 }, "{error}: {simulation:?}");
    }
}

#[test]
fn threads_are_right_even_with_nothing_finer_than_tsc_packets() {
    let options = Options { mtc: false, ..Options::default() };
    for scope in [Scope::Tasks, Scope::Threads, Scope::CpusAndKernel] {
        check(&Simulation { scope, options, ..Simulation::default() });
    }
}

#[test]
fn splitting_at_every_psb_gives_the_same_rows_as_not_splitting() {
    for simulation in simulations() {
        let recorded = Simulation { instructions: 12_000, ..simulation.clone() }.run().recorded;
        for recording in [open(recorded.clone()), open(recorded.without_file("/bin/odd"))] {
            let split = folded(&split_everywhere(&recording));
            assert!(split.iter().any(|row| row.as_branch().is_some()), "{simulation:?}");
            assert!(sorted(split) == sorted(uncut(&recording)), "{simulation:?}");
        }
    }
}

#[test]
fn nor_does_damage_before_each_psb_make_them_differ() {
    let (options, psb) = (Options { psb_bytes: 60, ..Options::default() }, [0x02, 0x82].repeat(8));
    let program = Program::random(5);
    let mut trace = program.run_with(options, 5, 20_000).trace().to_vec();
    let psbs: Vec<_> = (1..trace.len()).filter(|&at| trace[at..].starts_with(&psb)).collect();
    for (index, at) in psbs.into_iter().enumerate().filter(|(index, _)| index % 3 != 0) {
        // The header of a TSC, of a TIP with a whole address, or of nothing.
        trace[at - 1 - index % 5] = [0x19, 0xcd, 0x05, 0x19][index % 4];
    }
    let mut story = Story::new(Setup::pt(options, PtSwitches::NONE));
    story.following(SERVER).map(SERVER, &program.binary("/bin/main")).trace(&trace);
    let recording = open(story.finish());
    assert!(recording.rows().filter(|row| row.as_gap().is_some()).count() > 10);
    assert!(sorted(folded(&split_everywhere(&recording))) == sorted(uncut(&recording)));
}

#[test]
fn one_cpus_trace_is_shared_among_threads() {
    let recording = open(Simulation { cpus: 1, ..Simulation::default() }.run().recorded);
    let values = |query: Query<'_>| query.fold(|| 1, |_, _| {}, |a, b| a + b);
    assert_eq!(values(split_everywhere(&recording)), 3);
    assert_eq!(values(split_everywhere(&recording).piece_rows(usize::MAX)), 1);
}

#[test]
fn edge_counts_add_up_the_rows_under_any_filter() {
    type Counts = BTreeMap<(BranchKind, Option<u64>, Option<u64>), u64>;
    let outcome = Simulation { scope: Scope::CpusAndKernel, ..Simulation::default() }.run();
    let (recording, times) = (open(outcome.recorded), &outcome.branches[0]);
    let window = times[times.len() / 2].0..times[times.len() * 3 / 4].0;
    let filters = [
        Filter::new(),
        Filter::new().comms(["odd"]).cpus([Cpu(1)]),
        Filter::new().dsos(["[kernel.kallsyms]"]),
        Filter::new().time(window),
    ];
    for filter in filters {
        let query = split_everywhere(&recording).filter(filter.clone());
        let key = |kind, ends: [Option<Address>; 2]| {
            (kind, ends[0].map(Address::value), ends[1].map(Address::value))
        };
        let edges = query.fold_edges(
            Vec::new,
            |all, it| all.push(*it),
            |_, it| panic!("{it}"),
            |a, b| [a, b].concat(),
        );
        let (mut counted, mut expected) = (Counts::new(), Counts::new());
        for (edge, kind) in edges.iter().filter_map(|edge| Some((edge, edge.kind()?))) {
            *counted.entry(key(kind, [edge.ip(), edge.target()])).or_default() += edge.count();
        }
        for row in query.rows().filter_map(|row| row.as_branch().copied()) {
            *expected.entry(key(row.kind(), [row.ip(), row.target()])).or_default() += 1;
        }
        assert!(!counted.is_empty() && counted == expected, "{filter:?}");
        let instructions = edges.iter().map(|edge| edge.instructions()).sum::<u64>();
        assert_eq!(instructions == outcome.instructions, filter == Filter::new());
    }
}

#[test]
fn skipping_to_a_window_of_time_loses_none_of_its_rows() {
    for simulation in simulations() {
        let recording = open(simulation.run().recorded);
        let all: Vec<Row> = recording.rows().collect();
        let window =
            all[all.len() * 6 / 10].time().unwrap()..all[all.len() * 8 / 10].time().unwrap();
        let query = split_everywhere(&recording).filter(Filter::new().time(window.clone()));
        let expected = sorted(all.into_iter().filter(|row| window.contains(&row.time().unwrap())));
        assert!(!expected.is_empty(), "{simulation:?}");
        assert!(sorted(query.rows()) == expected && sorted(folded(&query)) == expected);
    }
}

#[test]
fn windows_of_any_size_hold_the_uncut_rows_in_order() {
    for (simulation, size) in simulations().zip([1, 7, 1000, 5000].into_iter().cycle()) {
        let recording = open(simulation.run().recorded);
        for filter in [Filter::new(), Filter::new().dsos(["[kernel.kallsyms]"])] {
            let is_kept =
                |row: &Row| filter == Filter::new() || row.ip().is_some_and(Address::is_kernel);
            let expected = Vec::from_iter(uncut(&recording).filter(is_kept));
            let has_rows = filter == Filter::new() || simulation.scope == Scope::CpusAndKernel;
            assert!(!has_rows || !expected.is_empty(), "{simulation:?}");
            let query = split_everywhere(&recording).piece_rows(size).filter(filter);
            assert!(in_order(&query) == expected, "{simulation:?}");
        }
    }
}

#[test]
fn trace_with_no_psb_is_a_gap_unless_it_is_all_padding() {
    for (byte, expected) in [(0x1a, &[GapReason::NoPsb][..]), (0, &[])] {
        let mut story = Story::new(Setup::pt(Options::default(), PtSwitches::NONE));
        story.following(SERVER).trace(&[byte; 64]);
        let recording = open(story.finish());
        assert_eq!(
            Vec::from_iter(recording.rows().map(|it| it.as_gap().unwrap().reason())),
            expected
        );
        assert_eq!(folded(&split_everywhere(&recording)).len(), expected.len());
    }
}
