//! An arm64 program whose DWARF has types, for tests that have no compiler.

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, Expression, Sections, Unit, UnitEntryId,
};
use gimli::{DwTag, Encoding, Format, LittleEndian, Register};

use crate::Program;
use crate::elf::{ElfBuilder, Machine};

const CODE: [u32; 4] = [
    0xf940_0800, // ldr x0, [x0, #16]
    0xb940_0c02, // ldr w2, [x0, #12]
    0xf940_0023, // ldr x3, [x1]
    0xd65f_03c0, // ret
];
const NODE_SIZE: u64 = 24;

/// `/bin/typed`, with this many functions, `walk0` and on, and this many `nodes`.
///
/// ```c
/// struct point { int x, y; };
/// struct node { long key; struct point at; struct node *next; } nodes[];
/// union knot { union knot one, other; } knot;  // as only damage can make it
/// typedef loop loop; loop loop;                // the same
///
/// void walk0(struct node *node, void *untyped) {
///     node = node->next;    // at offset 0
///     node->at.y;           // at 4
///     *(long *)untyped;     // at 8
/// }
/// ```
pub fn typed(bias: u64, functions: usize, nodes: u64) -> Program {
    let names = Vec::from_iter((0..functions).map(|index| format!("walk{index}")));
    let code = CODE.map(u32::to_le_bytes);
    let elf = ElfBuilder::new(Machine::Aarch64);
    let elf = names.iter().fold(elf, |elf, name| elf.code(name, code.as_flattened()));
    let elf =
        elf.variable("knot", 8).variable("loop", 8).zeroed_variable("nodes", nodes * NODE_SIZE);
    let placed = elf.build();

    let mut dwarf =
        DwarfUnit::new(Encoding { format: Format::Dwarf32, version: 5, address_size: 8 });
    let mut unit = Builder(&mut dwarf.unit);
    let root = unit.0.root();
    let (int, long) = (
        unit.sized(gimli::DW_TAG_base_type, "int", 4),
        unit.sized(gimli::DW_TAG_base_type, "long", 8),
    );
    let point = unit.sized(gimli::DW_TAG_structure_type, "point", 8);
    unit.members(point, &[("x", int, 0), ("y", int, 4)]);
    let node = unit.sized(gimli::DW_TAG_structure_type, "node", NODE_SIZE);
    let pointer = unit.typed(root, gimli::DW_TAG_pointer_type, node);
    unit.members(node, &[("key", long, 0), ("at", point, 8), ("next", pointer, 16)]);
    let array = unit.typed(root, gimli::DW_TAG_array_type, node);
    let length = unit.0.add(array, gimli::DW_TAG_subrange_type);
    unit.set(length, gimli::DW_AT_count, AttributeValue::Udata(nodes));
    let knot = unit.sized(gimli::DW_TAG_union_type, "knot", 8);
    unit.members(knot, &[("one", knot, 0), ("other", knot, 0)]);
    let alias = unit.0.add(root, gimli::DW_TAG_typedef);
    unit.set(alias, gimli::DW_AT_type, AttributeValue::UnitRef(alias));

    for (name, ty) in [("nodes", array), ("knot", knot), ("loop", alias)] {
        let variable = unit.typed(root, gimli::DW_TAG_variable, ty);
        unit.locate(variable, |it| it.op_addr(Address::Constant(placed.address(name))));
    }
    let start = placed.address("walk0");
    let each = (placed.address(&names[functions - 1]) - start) / (functions as u64 - 1).max(1);
    unit.code(root, start, each * functions as u64 + size_of_val(&CODE) as u64);
    for index in 0..functions as u64 {
        let function = unit.0.add(root, gimli::DW_TAG_subprogram);
        unit.code(function, start + index * each, size_of_val(&CODE) as u64);
        // Only its first instruction has the parameter, so the second needs it to be followed.
        let block = unit.0.add(function, gimli::DW_TAG_lexical_block);
        unit.code(block, start + index * each, 4);
        let parameter = unit.typed(block, gimli::DW_TAG_variable, pointer);
        unit.locate(parameter, |it| it.op_reg(Register(0)));
    }

    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    dwarf.write(&mut sections).unwrap();
    let elf = elf.section(".debug_info", sections.debug_info.slice());
    Program::from_elf(
        "/bin/typed",
        bias,
        elf.section(".debug_abbrev", sections.debug_abbrev.slice()),
    )
}

struct Builder<'u>(&'u mut Unit);

impl Builder<'_> {
    fn set(&mut self, entry: UnitEntryId, name: gimli::DwAt, value: AttributeValue) {
        self.0.get_mut(entry).set(name, value);
    }

    fn sized(&mut self, tag: DwTag, name: &str, size: u64) -> UnitEntryId {
        let entry = self.0.add(self.0.root(), tag);
        self.set(entry, gimli::DW_AT_name, AttributeValue::String(name.into()));
        self.set(entry, gimli::DW_AT_byte_size, AttributeValue::Udata(size));
        entry
    }

    fn typed(&mut self, parent: UnitEntryId, tag: DwTag, ty: UnitEntryId) -> UnitEntryId {
        let entry = self.0.add(parent, tag);
        self.set(entry, gimli::DW_AT_type, AttributeValue::UnitRef(ty));
        entry
    }

    fn members(&mut self, record: UnitEntryId, members: &[(&str, UnitEntryId, u64)]) {
        for &(name, ty, offset) in members {
            let member = self.typed(record, gimli::DW_TAG_member, ty);
            self.set(member, gimli::DW_AT_name, AttributeValue::String(name.into()));
            self.set(member, gimli::DW_AT_data_member_location, AttributeValue::Udata(offset));
        }
    }

    fn locate(&mut self, variable: UnitEntryId, write: impl FnOnce(&mut Expression)) {
        let mut expression = Expression::new();
        write(&mut expression);
        self.set(variable, gimli::DW_AT_location, AttributeValue::Exprloc(expression));
    }

    fn code(&mut self, entry: UnitEntryId, start: u64, length: u64) {
        self.set(entry, gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(start)));
        self.set(entry, gimli::DW_AT_high_pc, AttributeValue::Udata(length));
    }
}
