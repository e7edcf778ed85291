//! Address spaces as far as code goes.
//!
//! Recordings of stacks also report data mappings, so a growing heap makes a new state of its
//! address space every few samples. What is cached by address would be learnt anew for each.

use super::address::{Address, Domain, Setting};
use super::lookup::Timeline;
use super::spaces::Space;

/// For each state met so far, the one in which its latest code was mapped.
#[derive(Debug, Default)]
pub(crate) struct CodeSpaces {
    /// By state. 0 is not known yet, and anything else is one more than the answer.
    answers: Vec<u32>,
}

impl CodeSpaces {
    /// The same user address, in the earliest state of its space that has the same code.
    pub(crate) fn settle(&mut self, timeline: &Timeline, address: Address) -> Address {
        let spaces = &timeline.spaces;
        if self.answers.len() != spaces.regions.len() {
            self.answers = vec![0; spaces.regions.len()];
        }
        let is_open = |answers: &[u32], node: usize| {
            answers.get(node) == Some(&0) && !spaces.regions[node].executable
        };
        let mut space = address.space();
        while let Some(node) = space.node().filter(|&node| is_open(&self.answers, node)) {
            space = spaces.parents[node];
        }
        let known = space.node().and_then(|node| self.answers.get(node)?.checked_sub(1));
        let user = known.map_or(space, Space);

        let mut space = address.space();
        while let Some(node) = space.node().filter(|&node| is_open(&self.answers, node)) {
            (self.answers[node], space) = (user.0 + 1, spaces.parents[node]);
        }
        Setting { user, ..Setting::UNKNOWN }.address(Domain::User, address.value())
    }
}
