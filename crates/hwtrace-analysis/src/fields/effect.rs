//! What an instruction does to addresses, on any architecture. Registers have their DWARF numbers.

pub(super) const REGISTERS: usize = 32;

pub(super) type Register = u8;

/// `base + index * scale + constant`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sum {
    pub(super) base: Option<Register>,
    pub(super) index: Option<(Register, i64)>,
    pub(super) constant: i64,
}

impl Sum {
    pub(super) fn constant(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub(super) fn offset(base: Register, constant: i64) -> Self {
        Self { base: Some(base), index: None, constant }
    }

    pub(super) fn scaled(index: Register, scale: i64) -> Self {
        Self { index: Some((index, scale)), ..Self::default() }
    }
}

/// A register's new value, in terms of the old ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Sum(Sum),
    /// A sum of 32 bits, which is no pointer.
    Narrow(Sum),
    /// The product of two registers, and perhaps a third added.
    MultiplyAdd(Register, Register, Option<Register>),
    /// A register with a mask, of which this many low bits are 0.
    Masked(Register, u32),
    /// One of two registers.
    Either(Register, Register),
    /// The 64 bits that lie this far into the instruction's access.
    Load(i64),
    /// A register, plus the 64 bits of the access.
    AddLoad(Register),
}

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Access {
    pub(super) address: Sum,
    /// The bytes for each register that it moves.
    pub(super) width: u64,
}

/// Where control goes next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Flow {
    #[default]
    Next,
    /// The next instruction, if it ever runs: it may only fill a hole.
    Padding,
    Conditional(u64),
    Jump(u64),
    /// Through a jump table, or else to another function.
    Indirect,
    /// Out of the function.
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Effect {
    /// There is none if it has several, since a sample does not say which it is of.
    pub(super) access: Option<Access>,
    pub(super) writes: [Option<(Register, Source)>; 3],
    /// A bit for each other register that may change.
    pub(super) clobbers: u32,
    pub(super) flow: Flow,
    pub(super) is_push: bool,
}

impl Effect {
    pub(super) fn write(&mut self, register: Register, source: Source) {
        if let Some(vacant) = self.writes.iter_mut().find(|it| it.is_none()) {
            *vacant = Some((register, source));
        }
    }

    pub(super) fn clobber(&mut self, register: Register) {
        self.clobbers |= 1 << register;
    }
}
