/// A place at which a function stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) address: u64,
    /// If not, the address follows a call.
    pub(crate) is_interrupted: bool,
}

impl Site {
    /// An address that is surely in the function. A call that never returns may be its last act.
    pub(crate) fn inside(self) -> u64 {
        self.address.wrapping_sub((!self.is_interrupted).into())
    }
}
