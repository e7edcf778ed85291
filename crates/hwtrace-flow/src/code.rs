use alloc::vec::Vec;

/// The memory in which the traced code ran.
pub trait Code {
    /// Copies the bytes at an address, and says how many. 0 means that there is no code there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// As many bytes from an address on as there are and as fit. They may lie across two mappings.
    fn read_block<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b [u8] {
        let mut length = 0;
        while let Some(room @ [_, ..]) = buffer.get_mut(length..)
            && let count @ 1.. = self.read(address.wrapping_add(length as u64), room)
        {
            length += count.min(room.len());
        }
        &buffer[..length]
    }

    /// Names the state of the address space, or of the half of it, that holds an address.
    ///
    /// A [`Cache`](crate::Cache) takes all answers to be the same for as long as this number is.
    /// Give a new one when code is remapped or rewritten, and another to each process.
    fn space(&self, _address: u64) -> u32 {
        0
    }

    /// The region of code that holds an address. Spaces share what was decoded in their regions.
    fn region(&self, address: u64) -> Region {
        Region::new(self.space(address))
    }

    /// Whether a branch to this address should end a walk, as an event of its own.
    fn is_watched(&self, _address: u64) -> bool {
        false
    }

    /// Whether the trace's address filters, if it had any, let this address through.
    fn is_traced(&self, _address: u64) -> bool {
        true
    }
}

/// Code at fixed addresses, which any address space has either whole or not at all.
///
/// It includes the [`Block::MAX_BYTES`](crate::Block::MAX_BYTES) bytes from each of its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub(crate) id: u32,
    pub(crate) origin: Option<(u32, u64)>,
}

impl Region {
    /// The region with this number.
    pub fn new(id: u32) -> Self {
        Self { id, origin: None }
    }

    /// Says that the address holds the bytes at an offset in a numbered file.
    ///
    /// Those are then decoded once, at however many addresses the file is mapped.
    #[must_use]
    pub fn in_file(self, file: u32, offset: u64) -> Self {
        Self { origin: Some((file, offset)), ..self }
    }

    /// Its number.
    pub fn id(self) -> u32 {
        self.id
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
