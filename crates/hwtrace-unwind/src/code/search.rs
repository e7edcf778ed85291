//! Finds a path from an instruction to its function's return.

use arrayvec::ArrayVec;

use crate::{abi::Column, rule::Rule};

/// The most instructions that are looked at for one site.
pub(super) const MAX_INSTRUCTIONS: usize = 2048;
const MAX_JUMPS: usize = 256;
const MAX_WAITING_PATHS: usize = 24;

/// Where control goes after an instruction. Distances count from its first byte.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    Next,
    Call,
    Jump(i32),
    Branch(i32),
    /// Back to the address in this register, perhaps by way of a tail call.
    Return(Column),
    /// Nowhere that can be told.
    Lost,
}

/// What is known at the end of one way through a function.
pub(super) trait Path: Clone {
    /// Applies the instruction at an address, and gives its length and its flow.
    fn step(&mut self, address: u64) -> Option<(u64, Flow)>;
    /// The rule of a function that returns now, if it would do so in a way that makes sense.
    fn rule_at_return(&self, column: Column) -> Option<Rule>;
}

/// Tries each way from an address, depth first, until one returns.
pub(super) fn search(mut address: u64, mut path: impl Path) -> Option<Rule> {
    let mut waiting = ArrayVec::<_, MAX_WAITING_PATHS>::new();
    let mut jumps = ArrayVec::<u64, MAX_JUMPS>::new();
    for _ in 0..MAX_INSTRUCTIONS {
        let (length, flow) = path.step(address).unwrap_or((0, Flow::Lost));
        let (next, target) =
            (address.wrapping_add(length), |by: i32| address.wrapping_add_signed(by.into()));
        let mut is_new = || !jumps.contains(&address) && jumps.try_push(address).is_ok();
        address = match flow {
            Flow::Next | Flow::Call => next,
            Flow::Jump(distance) if is_new() => target(distance),
            Flow::Branch(distance) if is_new() => {
                if waiting.is_full() {
                    waiting.remove(0);
                }
                waiting.push((target(distance), path.clone()));
                next
            }
            _ => {
                if let Flow::Return(column) = flow
                    && let Some(rule) = path.rule_at_return(column)
                {
                    return Some(rule);
                }
                let resumed;
                (resumed, path) = waiting.pop()?;
                resumed
            }
        };
    }
    None
}
