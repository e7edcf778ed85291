use alloc::vec::Vec;

/// The memory in which the traced code ran.
pub trait Code {
    /// Copies the bytes at an address, and says how many. 0 means that there is no code there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Names the contents of the address space, or of the part of it, that holds an address.
    ///
    /// A [`Cache`](super::Cache) takes all answers to be the same for as long as this number is.
    /// Give a new one when code is remapped or rewritten, and another to each process.
    fn space(&self, _address: u64) -> u64 {
        0
    }

    /// Whether a branch to this address should be an [`Event::Edge`](super::Event::Edge) of its own.
    fn is_watched(&self, _address: u64) -> bool {
        false
    }

    /// Whether the trace's address filters, if it had any, let this address through.
    fn is_traced(&self, _address: u64) -> bool {
        true
    }
}

/// Borrowed pieces of code that never change, each at its address.
#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    sections: Vec<(u64, &'a [u8])>,
}

impl<'a> Image<'a> {
    /// An image with no code.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds code, which hides whatever lay at the same addresses.
    pub fn add(&mut self, address: u64, bytes: &'a [u8]) -> &mut Self {
        self.sections.push((address, bytes));
        self
    }
}

impl Code for Image<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut room = buffer.len();
        for &(start, bytes) in self.sections.iter().rev().filter(|(_, bytes)| !bytes.is_empty()) {
            let Some(offset) = address.checked_sub(start) else {
                room = room.min(usize::try_from(start - address).unwrap_or(room));
                continue;
            };
            if let Some(rest @ [_, ..]) = offset.try_into().ok().and_then(|at| bytes.get(at..)) {
                let length = rest.len().min(room);
                buffer[..length].copy_from_slice(&rest[..length]);
                return length;
            }
        }
        0
    }
}
