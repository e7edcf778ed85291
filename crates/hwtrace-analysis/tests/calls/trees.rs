use hwtrace::Filter;
use hwtrace::abi::{Endian, SampleType, Words};
use hwtrace_analysis::Weight;
use hwtrace_analysis::calls::{CallTree, Inclusive};
use hwtrace_testkit::pt::{Scope, Simulation};
use hwtrace_testkit::{Program, Setup, Story, Task};

use crate::walk::{Opened, both_ways, open, stacks};

/// Samples of these stacks, each with a period and a latency.
fn sampled() -> Opened {
    const USER_CONTEXT: u64 = -512i64 as u64;
    let (task, app) =
        (Task::process(10), Program::new("/bin/app", 0, &["main", "sort", "load", "copy"]));
    let fields = SampleType::CALLCHAIN | SampleType::PERIOD | SampleType::WEIGHT;
    let mut story = Story::new(Setup::without_trace().sampling("cycles", 1, fields));
    story.name(task, "app").map(task, &app).at(1000);
    for (stack, period, latency) in [
        ("main sort sort sort", 10, 1),
        ("main sort sort copy", 20, 2),
        ("main load copy", 40, 3),
        ("main load", 80, 4),
    ] {
        let frames = Vec::from_iter(stack.split(' ').rev().map(|name| app.address(name) + 4));
        let chain = [&[USER_CONTEXT], &frames[..]].concat();
        let chain = Vec::from_iter(chain.into_iter().flat_map(u64::to_le_bytes)).leak();
        story.sample_with("cycles", task, frames[0], |sample| {
            (sample.period, sample.callchain) =
                (Some(period), Some(Words::new(chain, Endian::Little)));
            sample.weight = Some(latency);
        });
    }
    open(story.finish())
}

fn named<'r>(rows: Vec<Inclusive<'r>>) -> Vec<(&'r str, u64)> {
    rows.iter().map(|it| (it.function.symbol().unwrap(), it.weight)).collect()
}

#[test]
fn a_recursive_function_counts_once_in_each_stack() {
    let Opened(recording, _on_disk) = sampled();
    let inclusive =
        |weight| named(CallTree::builder().weight(weight).build(&recording.query()).inclusive());
    assert_eq!(
        inclusive(Weight::Period),
        [("main", 150), ("load", 120), ("copy", 60), ("sort", 30)]
    );
    assert_eq!(inclusive(Weight::Samples), [("main", 4), ("copy", 2), ("load", 2), ("sort", 2)]);
    assert_eq!(
        inclusive(Weight::Latency),
        [("main", 490), ("load", 440), ("copy", 160), ("sort", 50)]
    );
}

#[test]
fn callers_and_callees_share_out_a_functions_weight() {
    let Opened(recording, _on_disk) = sampled();
    let tree = |name: &str| {
        CallTree::builder()
            .with_callees()
            .build(&recording.query().filter(Filter::new().symbols([name])))
    };
    assert_eq!(named(tree("copy").callers()), [("load", 40), ("sort", 20)]);
    assert_eq!(named(tree("main").callees()), [("load", 120), ("sort", 30)]);
    assert_eq!(named(tree("sort").callers()), [("main", 30), ("sort", 30)]);
    assert_eq!(named(tree("sort").callees()), [("sort", 30), ("copy", 20)]);
    assert_eq!(named(tree("load").inclusive()), [("load", 120)]);
}

#[test]
fn the_heaviest_nodes_come_under_their_callers() {
    let Opened(recording, _on_disk) = sampled();
    let tree = CallTree::builder().build(&recording.query());
    let (nodes, left_out) = tree.heaviest(tree.events()[0], 4);
    let nodes = Vec::from_iter(nodes.map(|(_, depth, node)| (depth, node.label().name().unwrap())));
    assert_eq!((nodes, left_out), (vec![(0, "main"), (1, "load"), (2, "copy"), (1, "sort")], 3));
}

#[test]
fn the_stacks_of_two_spans_of_time_add_up_to_those_of_both() {
    for scope in [Scope::Tasks, Scope::CpusAndKernel] {
        let outcome = Simulation { scope, ..Simulation::default() }.run();
        let middle = outcome.branches[0][outcome.branches[0].len() / 2].0;
        let Opened(recording, _on_disk) = open(outcome.recorded);
        let sum = |filters: &[Filter]| {
            let mut sums = std::collections::BTreeMap::<String, u64>::new();
            for line in filters.iter().flat_map(|it| stacks(&recording.query().filter(it.clone())))
            {
                let (stack, weight) = line.split_once(' ').unwrap();
                *sums.entry(stack.to_owned()).or_default() += weight.parse::<u64>().unwrap();
            }
            sums
        };
        let whole = sum(&[Filter::new()]);
        assert_eq!(whole.values().sum::<u64>(), outcome.instructions);
        assert_eq!(sum(&[Filter::new().time(..middle), Filter::new().time(middle..)]), whole);
        let [one, many] =
            both_ways(&recording.query()).map(|it| CallTree::builder().build(&it).inclusive());
        assert_eq!(one, many);
    }
}
