//! Types and variables, sound and damaged.

use hwtrace_symbols::{Binary, LinkAddress, Storage, Types};
use hwtrace_testkit::typed;
use proptest::prelude::*;

use crate::support::*;

fn member(types: &mut Types<'_>, address: u64) -> Option<(String, u64)> {
    let (ty, offset) = types.static_at(LinkAddress(address))?;
    let field = types.field(ty, offset, 0)?;
    Some((format!("{}.{}", types.name(field.ty()), types.path(field)?), field.offset()))
}

#[test]
fn an_address_leads_through_arrays_and_nested_members() {
    let program = typed(0, 1, 10);
    let (binary, nodes) = (load(program.elf()), program.address("nodes"));
    let mut types = binary.types().unwrap();
    assert_eq!(member(&mut types, nodes + 3), Some(("node.key".into(), 0)));
    assert_eq!(member(&mut types, nodes + 9 * 24 + 13), Some(("node.at.y".into(), 12)));
    assert_eq!(member(&mut types, nodes + 10 * 24), None);
}

#[test]
fn a_function_has_the_places_of_its_variables() {
    let program = typed(0, 2, 1);
    let (binary, start) = (load(program.elf()), program.address("walk1"));
    let mut types = binary.types().unwrap();
    let function = types.function(LinkAddress(start + 8)).unwrap();
    let [node] = function.variables() else { panic!("{function:?}") };
    assert_eq!(node.code(), LinkAddress(start)..LinkAddress(start + 4));
    assert_eq!((node.storage(), &*types.name(node.ty())), (Storage::Register(0, 0), "node*"));
}

#[test]
fn types_that_hold_themselves_are_unknown() {
    let program = typed(0, 1, 1);
    let binary = load(program.elf());
    let mut types = binary.types().unwrap();
    assert_eq!(member(&mut types, program.address("knot")), None);
    assert_eq!(member(&mut types, program.address("loop")), None);
    let [knot, nodes] = ["knot", "nodes"].map(|it| LinkAddress(program.address(it)));
    let [knot, nodes] = [knot, nodes].map(|it| types.static_at(it).unwrap().0);
    assert!(!types.holds(knot, 0, nodes));
}

proptest! {
    #[test]
    fn no_damage_gives_a_member_that_starts_past_its_byte(
        damage in prop::collection::vec((0..330usize, any::<u8>()), 1..6),
    ) {
        let program = typed(0, 1, 2);
        let mut bytes = program.elf().bytes().to_vec();
        let start = bytes.windows(4).position(|it| it == b"int\0").unwrap() - 24;
        damage.iter().for_each(|&(at, byte)| bytes[start + at] = byte);
        let Ok(binary) = Binary::from_elf(bytes) else { return Ok(()) };
        let Some(mut types) = binary.types() else { return Ok(()) };
        types.function(LinkAddress(program.address("walk0")));
        for offset in (0..48).step_by(4) {
            let found = member(&mut types, program.address("nodes") + offset);
            prop_assert!(found.is_none_or(|(_, start)| start <= program.address("nodes") + offset));
        }
    }
}
