//! Rules from a function's own instructions, for code that no table describes.
//!
//! Whatever path a function takes to its return, it must undo its frame on the way. So one such
//! path is found, and its effect on the stack pointer and the saved registers is worked out. That
//! needs no symbols, and holds as well in a prologue, an epilogue or a leaf.

pub(crate) mod aarch64;
pub(crate) mod arm;
mod fields;
mod machine;
mod riscv;
mod search;
mod thumb;
mod x86;
mod x86_64;
mod x86_decode;

use core::ops::Range;

use hwtrace_regs::Arch;

pub(crate) use machine::Machine;

use self::search::{Flow, MAX_INSTRUCTIONS, Path, search};
use crate::{
    Module,
    abi::{Abi, Column},
    rule::Rule,
    site::Site,
};

/// Applies the instruction at the start of some bytes, and gives its length and its flow.
type Decoder = fn(&[u8], &mut Machine<'_>) -> Option<(u64, Flow)>;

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
