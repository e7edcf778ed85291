//! Rules from a function's own instructions, for code that no table describes.
//!
//! Whatever path a function takes to its return, it must undo its frame on the way. So one such
//! path is found, and its effect on the stack pointer and the saved registers is worked out. That
//! needs no symbols, and holds as well in a prologue, an epilogue or a leaf.

pub(crate) mod aarch64;
pub(crate) mod arm;
mod machine;
mod riscv;
mod thumb;
mod x86;
mod x86_64;
mod x86_decode;

use core::ops::Range;

use arrayvec::ArrayVec;
use hwtrace_regs::Arch;

pub(crate) use machine::Machine;

use crate::{
    Module,
    abi::{Abi, Column},
    rule::Rule,
    site::Site,
};

/// The most instructions that are looked at for one site.
const MAX_INSTRUCTIONS: usize = 2048;
const MAX_JUMPS: usize = 256;
const MAX_WAITING_PATHS: usize = 24;

/// Where control goes after an instruction. Distances count from its first byte.
#[derive(Clone, Copy)]
enum Flow {
    Next,
    Call,
    Jump(i32),
    Branch(i32),
    /// Back to the address in this register, perhaps by way of a tail call.
    Return(Column),
    /// Nowhere that can be told.
    Lost,
}

/// Applies the instruction at the start of some bytes, and gives its length and its flow.
type Decoder = fn(&[u8], &mut Machine<'_>) -> Option<(u64, Flow)>;

/// What is known at the end of one way through a function.
trait Path: Clone {
    /// Applies the instruction at an address, and gives its length and its flow.
    fn step(&mut self, address: u64) -> Option<(u64, Flow)>;
    /// The rule of a function that returns now, if it would do so in a way that makes sense.
    fn rule_at_return(&self, column: Column) -> Option<Rule>;
}

/// A path on a machine that has a link register.
///
/// One that runs on past a call that never returns has lost its return address, and so fails.
#[derive(Clone)]
struct LinkedPath<'a> {
    module: &'a Module<'a>,
    machine: Machine<'a>,
    decoder: Decoder,
}

impl Path for LinkedPath<'_> {
    fn step(&mut self, address: u64) -> Option<(u64, Flow)> {
        let sp = self.machine.sp();
        let (length, flow) = (self.decoder)(self.module.bytes_at(address)?, &mut self.machine)?;
        if self.machine.has_run_into_another_function(sp) {
            return None;
        }
        if matches!(flow, Flow::Call) {
            self.machine.call();
        }
        Some((length, flow))
    }

    fn rule_at_return(&self, column: Column) -> Option<Rule> {
        self.machine.rule_at_return(column)
    }
}

pub(crate) fn rule(module: &Module<'_>, site: Site, abi: &Abi) -> Option<Rule> {
    match abi.arch {
        Arch::X86 => x86::rule(module, site, abi),
        Arch::X86_64 => x86::rule(module, site, abi).or_else(|| x86_64::rule(module, site, abi)),
        _ => {
            let decoder = decoder(module, site.address, abi)?;
            let mut machine = Machine::new(abi);
            if !site.is_interrupted {
                machine.call();
            }
            search(site.address, LinkedPath { module, machine, decoder })
        }
    }
}

fn decoder(module: &Module<'_>, address: u64, abi: &Abi) -> Option<Decoder> {
    Some(match abi.arch {
        Arch::Aarch64 => aarch64::run,
        Arch::Riscv32 | Arch::Riscv64 => riscv::run,
        Arch::Arm if arm::is_thumb(module, address) => thumb::run,
        Arch::Arm => arm::run,
        _ => return None,
    })
}

/// Whether `pc` comes before a function's first call, and nothing after that call leads back to it.
pub(crate) fn precedes_calls(
    module: &Module<'_>,
    function: &Range<u64>,
    pc: u64,
    abi: &Abi,
) -> bool {
    let Some(decoder) = decoder(module, pc, abi) else { return false };
    let (mut address, mut machine) = (function.start, Machine::new(abi));
    // `last_way_in` is the last instruction before any call from which `pc` may be reached.
    let (mut has_called, mut last_way_in) = (false, pc);
    for _ in 0..MAX_INSTRUCTIONS {
        if address >= function.end {
            return function.contains(&pc);
        }
        let decoded = module.bytes_at(address).and_then(|code| decoder(code, &mut machine));
        let Some((length, flow)) = decoded else { return false };
        match flow {
            Flow::Call | Flow::Lost if address < pc => return false,
            Flow::Call => has_called = true,
            Flow::Jump(distance) | Flow::Branch(distance) => {
                let target = address.wrapping_add_signed(distance.into());
                // A jump to the very start is a tail call, made with the register restored.
                if function.start < target && target <= last_way_in {
                    if has_called {
                        return false;
                    }
                    last_way_in = last_way_in.max(address);
                }
            }
            _ => {}
        }
        address = address.saturating_add(length);
    }
    false
}

/// Tries each way from an address, depth first, until one returns.
fn search(mut address: u64, mut path: impl Path) -> Option<Rule> {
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

/// `count` bits of an instruction, from bit `low` up.
fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// The lowest `count` bits, as a signed number.
fn signed(value: u32, count: u32) -> i32 {
    (value << (32 - count)) as i32 >> (32 - count)
}

/// Instructions are little-endian on all these machines, whatever the order of data.
fn halfword(code: &[u8]) -> Option<u32> {
    Some(u16::from_le_bytes(*code.first_chunk()?).into())
}

fn word(code: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*code.first_chunk()?))
}
