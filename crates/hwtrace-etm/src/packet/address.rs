use core::fmt;

/// The address of an instruction, and whether that is T32. If not, the context tells A64 from A32.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Address(pub(crate) u64);

impl Address {
    /// An address. The low bits, which no instruction's address has, are dropped.
    #[inline]
    pub fn new(value: u64, is_t32: bool) -> Self {
        Self(if is_t32 { value | 1 } else { value & !3 })
    }

    /// The address alone.
    #[inline]
    pub fn value(self) -> u64 {
        self.0 & !1
    }

    /// Whether the instruction is T32.
    #[inline]
    pub fn is_t32(self) -> bool {
        self.0 & 1 == 1
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}{}", self.value(), if self.is_t32() { " (T32)" } else { "" })
    }
}

/// How much of an address a packet holds. The rest is as in the newest of the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// An entry of the history.
    Match(u8),
    /// One or two bytes.
    Short,
    Bits32,
    Bits64,
}

/// The address history buffer: the last three addresses, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AddressHistory([Address; 3]);

impl AddressHistory {
    #[inline]
    pub(super) fn push(&mut self, address: Address) {
        self.0 = [address, self.0[0], self.0[1]];
    }

    /// The address that a payload stands for, and how many of its bytes that takes.
    // With plain `#[inline]` on this path, reading packets runs 66% more instructions.
    #[inline(always)]
    pub(super) fn expand(&self, form: Form, is_t32: bool, payload: u64) -> (Address, usize) {
        let shift = if is_t32 { 1 } else { 2 };
        let low = (payload & 0x7f) << shift;
        let long =
            || if is_t32 { payload & !0xff } else { payload & !0xffff | (payload & 0x7f00) << 1 };
        let (value, bits, length) = match form {
            Form::Match(entry) => return (self.0[usize::from(entry)], 0),
            Form::Short => {
                let more = (payload >> 7 & 1) as u32;
                (low | (payload & 0xff00) << (shift - 1), 7 + shift + 8 * more, 1 + more as usize)
            }
            Form::Bits32 => (low | long(), 32, 4),
            Form::Bits64 => (low | long(), 64, 8),
        };
        let stated = u64::MAX >> (64 - bits);
        (Address(self.0[0].0 & !stated | value & stated | u64::from(is_t32)), length)
    }

    /// The shortest form of an address, no shorter than 32 bits if `is_long`, and its payload.
    pub(super) fn compress(&self, address: Address, is_long: bool) -> (Form, u64, usize) {
        if !is_long && let Some(entry) = self.0.iter().position(|&it| it == address) {
            return (Form::Match(entry as u8), 0, 0);
        }
        let (value, shift) = (address.value(), if address.is_t32() { 1 } else { 2 });
        let (low, changed) = (value >> shift & 0x7f, value ^ self.0[0].value());
        let long =
            if address.is_t32() { value & !0xff } else { value & !0xffff | value >> 1 & 0x7f00 };
        if !is_long && changed >> (7 + shift) == 0 {
            (Form::Short, low, 1)
        } else if !is_long && changed >> (15 + shift) == 0 {
            (Form::Short, low | 0x80 | value >> (shift - 1) & 0xff00, 2)
        } else if changed >> 32 == 0 {
            (Form::Bits32, low | long, 4)
        } else {
            (Form::Bits64, low | long, 8)
        }
    }
}
