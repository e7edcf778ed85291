//! SPE records of each kind, to be filled out with [`Record`]'s `with_` methods.
//!
//! An address in the upper half is at EL1, and any other at EL0.

use hwtrace_spe::{CodeAddress, DataAddress, Operation, Record};

/// A load by the instruction at `pc`.
pub fn load(pc: u64, address: u64) -> Record {
    other(pc).with_operation(Operation::LOAD).with_data_address(DataAddress::new(address))
}

/// A store by the instruction at `pc`.
pub fn store(pc: u64, address: u64) -> Record {
    load(pc, address).with_operation(Operation::STORE)
}

/// A conditional branch.
pub fn branch(pc: u64, target: u64) -> Record {
    other(pc).with_operation(Operation::CONDITIONAL_BRANCH).with_target(code(target))
}

/// An operation that neither branches nor touches memory.
pub fn other(pc: u64) -> Record {
    Record::default().with_pc(code(pc)).with_operation(Operation::OTHER)
}

/// The records as the hardware would write them, back to back.
pub fn encode(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        record.encode(&mut bytes);
    }
    bytes
}

fn code(address: u64) -> CodeAddress {
    CodeAddress::new(address, (address >> 63) as u8)
}
