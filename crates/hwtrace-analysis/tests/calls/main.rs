//! Call stacks, trees and durations, each against a planted answer.

mod durations;
mod stacks;
mod trees;
mod walk;
