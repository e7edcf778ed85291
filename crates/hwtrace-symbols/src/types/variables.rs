//! Where a function keeps its variables, instruction by instruction.

use std::ops::Range;

use gimli::{Encoding, Expression, Operation};

use super::{
    layout::{Layouts, Type},
    outline::live,
    units::{Die, Entry, UnitRef},
};
use crate::{LinkAddress, dwarf::Reader};

/// How many ranges and pieces are read for one function. Entries may share their lists.
const MAX_WORK: usize = 1 << 20;

/// A function, with the variables of all that was inlined into it.
#[derive(Clone, Debug)]
pub struct Function {
    code: Vec<Range<LinkAddress>>,
    frame_base: Option<FrameBase>,
    variables: Vec<Variable>,
}

impl Function {
    /// The ranges of its code, in order. There are several if the compiler moved cold parts away.
    pub fn code(&self) -> &[Range<LinkAddress>] {
        &self.code
    }

    /// What [`Storage::Frame`] counts from.
    pub fn frame_base(&self) -> Option<FrameBase> {
        self.frame_base
    }

    /// Each place of each variable and parameter, but for places that take more than a sum to find.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }
}

/// The address from which a function's variables on the stack are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameBase {
    /// The canonical frame address: the stack pointer before the call.
    Cfa,
    /// What the register of this DWARF number holds once the prologue has run.
    Register(u16),
}

/// Where a variable is. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// Its value is that of a register, plus an offset.
    Register(u16, i64),
    /// It lies in memory, at an offset from where a register points.
    Memory(u16, i64),
    /// It lies in memory, at an offset from the frame base.
    Frame(i64),
}

/// A variable, or some of its bytes, for as long as it stays in one place.
#[derive(Clone, Debug)]
pub struct Variable {
    code: Range<LinkAddress>,
    ty: Type,
    piece: Option<Range<u64>>,
    storage: Storage,
}

impl Variable {
    /// The instructions before each of which it is there.
    pub fn code(&self) -> Range<LinkAddress> {
        self.code.clone()
    }

    /// The type of the whole variable.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// Which of its bytes are there, if the compiler split it up.
    pub fn piece(&self) -> Option<Range<u64>> {
        self.piece.clone()
    }

    /// Where they are.
    pub fn storage(&self) -> Storage {
        self.storage
    }
}

/// A variable's entry, some code, and a piece's place during that.
type Placed = (Die, Range<u64>, Option<Range<u64>>, Storage);

pub(super) fn function(layouts: &mut Layouts<'_>, die: Die) -> Option<Function> {
    let (unit, entry) = (layouts.units.unit(die.unit)?, layouts.units.entry(die)?);
    let mut code = Vec::from_iter(live(unit.die_ranges(&entry).ok()?).map(linked));
    code.sort_unstable_by_key(|range| range.start);
    let frame_base = frame_base(&entry, unit.encoding());
    let mut placed = Vec::new();
    // What comes before any damage is kept.
    _ = read_places(unit, die, &mut placed);
    let mut variables = Vec::with_capacity(placed.len());
    for places in placed.chunk_by(|one, other| one.0 == other.0) {
        let Some(ty) = layouts.units.type_of(places[0].0).and_then(|ty| layouts.get(ty)) else {
            continue;
        };
        variables.extend(places.iter().cloned().map(|(_, code, piece, storage)| Variable {
            code: linked(code),
            ty,
            piece,
            storage,
        }));
    }
    Some(Function { code, frame_base, variables })
}

fn linked(range: Range<u64>) -> Range<LinkAddress> {
    LinkAddress(range.start)..LinkAddress(range.end)
}

fn frame_base(entry: &Entry<'_>, encoding: Encoding) -> Option<FrameBase> {
    let expression = entry.attr_value(gimli::DW_AT_frame_base)?.exprloc_value()?;
    let mut operations = expression.operations(encoding);
    let base = match operations.next().ok()?? {
        Operation::CallFrameCFA => FrameBase::Cfa,
        Operation::Register { register } => FrameBase::Register(register.0),
        _ => return None,
    };
    (operations.next() == Ok(None)).then_some(base)
}

fn read_places(
    unit: UnitRef<'_, '_>,
    function: Die,
    placed: &mut Vec<Placed>,
) -> gimli::Result<()> {
    let (mut entries, mut entry) = (unit.entries_raw(Some(function.offset))?, Entry::null());
    let mut scopes: Vec<(isize, Vec<Range<u64>>)> = Vec::new();
    let (mut work, mut nested_function) = (0, None);
    while work < MAX_WORK && (scopes.is_empty() || entries.next_depth() > 0) {
        if !entries.read_entry(&mut entry)? {
            continue;
        }
        let depth = entry.depth();
        nested_function = nested_function.filter(|&open| open < depth);
        while scopes.pop_if(|(open, _)| *open >= depth).is_some() {}
        match entry.tag() {
            _ if nested_function.is_some() => {}
            gimli::DW_TAG_subprogram if depth > 0 => nested_function = Some(depth),
            gimli::DW_TAG_subprogram
            | gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_inlined_subroutine => {
                let code = Vec::from_iter(live(unit.die_ranges(&entry)?));
                work += code.len();
                scopes.push((depth, code));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                let Some(location) = entry.attr_value(gimli::DW_AT_location) else { continue };
                let die = Die { offset: entry.offset(), ..function };
                let mut add = |code: Range<u64>, expression: Expression<Reader<'_>>| {
                    work += 1 + expression.0.len() / 8;
                    pieces(expression, unit.encoding(), |piece, storage| {
                        placed.push((die, code.clone(), piece, storage));
                    });
                    work < MAX_WORK
                };
                if let Some(expression) = location.exprloc_value() {
                    let scope = scopes.last().map_or(&[][..], |(_, code)| code);
                    _ = scope.iter().all(|code| add(code.clone(), expression));
                } else if let Ok(Some(list)) = unit.attr_locations(location) {
                    _ = list
                        .map_while(Result::ok)
                        .all(|it| add(it.range.begin..it.range.end, it.data));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Tells of each piece of a location whose place is a register or the frame base, plus a constant.
fn pieces(
    expression: Expression<Reader<'_>>,
    encoding: Encoding,
    mut tell: impl FnMut(Option<Range<u64>>, Storage),
) {
    let (mut start, mut operations) = (0u64, Vec::new());
    for operation in expression.operations(encoding) {
        match operation {
            Ok(Operation::Piece { size_in_bits, bit_offset: None }) => {
                let Some(end) = start.checked_add(size_in_bits / 8) else { return };
                storage(&operations).inspect(|&storage| tell(Some(start..end), storage));
                start = end;
                operations.clear();
            }
            Ok(Operation::Piece { .. }) | Err(_) => return,
            Ok(operation) => operations.push(operation),
        }
    }
    storage(&operations).filter(|_| start == 0).inspect(|&storage| tell(None, storage));
}

fn storage(operations: &[Operation<Reader<'_>>]) -> Option<Storage> {
    use Operation::{
        FrameOffset, Minus, Plus, PlusConstant, Register, RegisterOffset, StackValue,
        UnsignedConstant,
    };
    let (register, mut sum, mut rest) = match operations {
        [Register { register }] => return Some(Storage::Register(register.0, 0)),
        [FrameOffset { offset }, rest @ ..] => (None, *offset, rest),
        [RegisterOffset { register, offset, base_type }, rest @ ..] if base_type.0 == 0 => {
            (Some(register.0), *offset, rest)
        }
        _ => return None,
    };
    loop {
        (sum, rest) = match rest {
            [] => return Some(register.map_or(Storage::Frame(sum), |it| Storage::Memory(it, sum))),
            [StackValue] => return Some(Storage::Register(register?, sum)),
            [PlusConstant { value }, rest @ ..] | [UnsignedConstant { value }, Plus, rest @ ..] => {
                (sum.wrapping_add_unsigned(*value), rest)
            }
            [UnsignedConstant { value }, Minus, rest @ ..] => {
                (sum.wrapping_sub_unsigned(*value), rest)
            }
            _ => return None,
        };
    }
}
