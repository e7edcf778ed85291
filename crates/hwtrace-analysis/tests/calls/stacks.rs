//! The ways in which programs leave the order of calls and returns.

use std::collections::BTreeMap;

use hwtrace::Filter;
use hwtrace_analysis::Profiler;
use hwtrace_analysis::calls::{Entry, Exit, Tracker};

use crate::walk::Instruction::{self, *};
use crate::walk::{Code, Opened, Walk, stacks};

const NOP: Instruction = Plain(&[0x90]);
/// `mov %rdi,%rsp`
const LOAD_SP: Instruction = Plain(&[0x48, 0x89, 0xfc]);
/// `mov %rax,(%rsp)`
const STORE_RETURN: Instruction = Plain(&[0x48, 0x89, 0x04, 0x24]);
const PAUSE_LFENCE: Instruction = Plain(&[0xf3, 0x90, 0x0f, 0xae, 0xe8]);

fn folded(Opened(recording, _): &Opened) -> String {
    stacks(&recording.query()).join(", ")
}

/// The calls of each function that has any, as the count of edges gives them.
fn calls(Opened(recording, _): &Opened) -> BTreeMap<&str, u64> {
    let functions = Profiler::new(&recording.query()).functions();
    let calls = functions.map(|it| (it.key().symbol().unwrap(), it.totals().calls().unwrap()));
    calls.filter(|it| it.1 > 0).collect()
}

#[test]
fn a_function_is_called_through_a_retpoline_and_returns_through_a_thunk() {
    const THUNK: &str = "__x86_indirect_thunk_rax";
    const BACK: &str = "__x86_return_thunk";
    const CODE: Code = &[
        ("main", &[Call(THUNK), Call("relay"), Syscall]),
        (THUNK, &[CallTo(THUNK, 2), PAUSE_LFENCE, STORE_RETURN, Return]),
        (BACK, &[Return]),
        ("relay", &[JumpTo(THUNK, 0)]),
        ("leaf", &[NOP, JumpTo(BACK, 0)]),
    ];
    let walk = Walk::from(CODE, "main", 0).to("leaf", 0).to("main", 1).to("leaf", 0).to("main", 2);
    let recording = walk.finish();
    let expected = format!(
        "main 3, main;{THUNK} 3, main;leaf 4, main;leaf;{BACK} 2, main;relay 1, main;relay;{THUNK} 3"
    );
    assert_eq!(folded(&recording), expected);
    assert_eq!(calls(&recording), [(THUNK, 1), ("leaf", 2), ("relay", 1)].into());
}

#[test]
fn a_cold_part_does_not_end_its_functions_call() {
    const CODE: Code = &[
        ("main", &[Call("parse"), Syscall]),
        ("parse", &[JumpTo("parse.cold", 0), Return]),
        ("parse.cold", &[NOP, JumpTo("parse", 1)]),
    ];
    let recording = Walk::from(CODE, "main", 0).to("main", 1).finish();
    assert_eq!(folded(&recording), "main 2, main;parse 2, main;parse;parse.cold 2");
    let mut whole = Vec::new();
    Tracker::new(&recording.0.query()).for_each(|call, exit| {
        whole.extend(call.is_whole(exit).then(|| call.instructions()));
    });
    assert_eq!(whole, [4]);
}

#[test]
fn an_exception_lands_in_the_frame_that_catches_it() {
    const CODE: Code = &[
        ("main", &[Call("catcher"), Syscall]),
        ("catcher", &[Call("thrower"), NOP, Call("handle"), Return]),
        ("thrower", &[Call("raise")]),
        ("raise", &[LOAD_SP, IndirectJump]),
        ("handle", &[Return]),
    ];
    let walk = Walk::from(CODE, "main", 0).to("catcher", 2).to("catcher", 3).to("main", 1);
    let recording = walk.finish();
    let expected = "main 2, main;catcher 3, main;catcher;handle 1, main;catcher;thrower 1, main;catcher;thrower;raise 2";
    assert_eq!(folded(&recording), expected);
    let mut exits = Vec::new();
    Tracker::new(&recording.0.query()).for_each(|_, exit| exits.push(exit));
    assert_eq!(exits[..4], [Exit::Unwind, Exit::Unwind, Exit::Return, Exit::Return]);
}

#[test]
fn an_exception_cleans_up_each_call_of_a_recursion_in_turn() {
    const CODE: Code = &[
        ("main", &[Call("deep"), NOP, Syscall]),
        (
            "deep",
            &[IndirectJump, Call("deep"), Call("raise"), Call("clean"), Call("_Unwind_Resume")],
        ),
        ("raise", &[LOAD_SP, IndirectJump]),
        ("_Unwind_Resume", &[LOAD_SP, IndirectJump]),
        ("clean", &[Return]),
    ];
    let walk = Walk::from(CODE, "main", 0).to("deep", 1).to("deep", 2).to("deep", 3).to("deep", 4);
    let folded = folded(&walk.to("deep", 3).to("deep", 4).to("main", 2).finish());
    assert!(folded.starts_with("main 2, "), "{folded}");
    assert!(folded.contains("main;deep;clean 1, ") && folded.contains("main;deep;deep;clean 1, "));
}

#[test]
fn a_long_jump_out_of_a_recursion_goes_to_the_call_that_set_it() {
    const CODE: Code = &[
        ("main", &[Call("deep"), Syscall]),
        (
            "deep",
            &[
                IndirectJump,
                Call("_setjmp"),
                IndirectJump,
                Call("deep"),
                Call("longjmp"),
                Call("after"),
                Return,
            ],
        ),
        ("_setjmp", &[Return]),
        ("longjmp", &[LOAD_SP, IndirectJump]),
        ("after", &[Return]),
    ];
    let walk = Walk::from(CODE, "main", 0).to("deep", 1).to("deep", 2).to("deep", 3).to("deep", 3);
    let walk = walk.to("deep", 4).to("deep", 2).to("deep", 5).to("deep", 6).to("main", 1);
    let folded = folded(&walk.finish());
    assert!(folded.contains("main;deep;deep;deep;longjmp 2"), "{folded}");
    assert!(folded.contains("main;deep;after 1"), "{folded}");
}

#[test]
fn a_signal_handler_returns_to_code_with_no_symbol_of_its_own() {
    const CODE: Code = &[
        ("main", &[Call("wait"), Syscall]),
        ("wait", &[Syscall, Return]),
        ("handler", &[Return]),
        ("sigaction", &[NOP, Syscall]),
    ];
    let walk = Walk::from(CODE, "main", 0).trap(100, 0).resume("handler", 0).to("sigaction", 1);
    let recording = walk.trap(100, 0).resume("wait", 1).to("main", 1).finish();
    assert_eq!(
        folded(&recording),
        "main 2, main;wait 2, main;wait;handler 1, main;wait;sigaction 1"
    );
}

#[test]
fn each_coroutine_keeps_its_own_stack() {
    for last in [&[LOAD_SP, Return], &[LOAD_SP, IndirectJump]] {
        let code: Code = Vec::leak(vec![
            ("main", &[Call("yield"), Syscall][..]),
            ("yield", &[Call("swap"), Return]),
            ("swap", Vec::leak(last.to_vec())),
            ("reader", &[Call("yield"), Call("read"), JumpTo("reader", 0)]),
            ("writer", &[Call("yield"), Call("write"), JumpTo("writer", 0)]),
            ("read", &[Return]),
            ("write", &[Return]),
        ]);
        let mut walk = Walk::from(code, "main", 0).to("reader", 0).to("writer", 0);
        for function in ["reader", "writer", "reader", "writer"] {
            walk = walk.to("yield", 1).to(function, 1).to(function, 2);
        }
        let all = stacks(&walk.to("yield", 1).to("main", 1).finish().0.query());
        let outside_yield = Vec::from_iter(all.iter().filter(|it| !it.contains("yield")));
        assert_eq!(
            outside_yield,
            ["main 2", "reader 7", "reader;read 2", "writer 7", "writer;write 2"]
        );
        assert!(all.iter().all(|stack| stack.matches(';').count() <= 2), "{all:?}");
    }
}

const NESTED: Code = &[
    ("main", &[Call("outer"), Syscall]),
    ("outer", &[Call("inner"), Call("inner"), Return]),
    ("inner", &[Syscall, NOP, Return]),
];

#[test]
fn callers_from_before_the_trace_can_be_known_from_its_start() {
    let walk = Walk::from(NESTED, "inner", 1).to("outer", 2).to("main", 1);
    let recording = walk.finish();
    assert_eq!(folded(&recording), "main 1, main;outer 1, main;outer;inner 2");
    let mut calls = Vec::new();
    Tracker::new(&recording.0.query()).callers_first().for_each(|call, _| {
        let name = call.function().and_then(|it| it.symbol());
        calls.extend(name.map(|name| (name, call.depth(), call.instructions(), call.entry())));
    });
    let unseen = Entry::Unseen;
    assert_eq!(calls, [("inner", 2, 2, unseen), ("outer", 1, 3, unseen), ("main", 0, 4, unseen)]);
}

#[test]
fn a_filter_keeps_the_callers_of_what_it_selects() {
    let walk = Walk::from(NESTED, "main", 0).trap(5000, 0).resume("inner", 1).to("outer", 1);
    let walk = walk.trap(5000, 0);
    let middle = hwtrace::Time(walk.now().0 - 2500);
    let Opened(recording, _on_disk) = walk.resume("inner", 1).to("outer", 2).to("main", 1).finish();
    let stacks = |filter| stacks(&recording.query().filter(filter)).join(", ");
    assert_eq!(stacks(Filter::new().time(middle..)), "main 1, main;outer 1, main;outer;inner 2");
    assert_eq!(stacks(Filter::new().symbols(["inner"])), "main;outer;inner 6");
    assert_eq!(stacks(Filter::new().dsos(["other"])), "");
}
