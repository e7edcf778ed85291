use hwtrace_abi::{CpuMode, Encoder, Error, Misc, Pid, RawRecord};

const ID_ROOM: usize = 20;

/// The build id that a binary had when it was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BuildIdEntry {
    /// The binary's path, or a name such as `[kernel.kallsyms]`.
    pub path: Vec<u8>,
    /// The id. Old files pad a shorter one to 20 bytes with zeros.
    pub id: Vec<u8>,
    /// Whether it is kernel or user code, and the host's or a guest's.
    pub mode: CpuMode,
}

impl BuildIdEntry {
    /// An entry with these fields.
    pub fn new(path: impl Into<Vec<u8>>, id: impl Into<Vec<u8>>, mode: CpuMode) -> Self {
        Self { path: path.into(), id: id.into(), mode }
    }

    pub(crate) fn parse(record: &RawRecord<'_>) -> Result<Self, Error> {
        let mut r = record.reader();
        r.u32("pid")?;
        let field = r.bytes(ID_ROOM as u64 + 4, "build id")?;
        let sized = record.misc().contains(Misc::BUILD_ID_SIZE);
        let length = if sized { usize::from(field[ID_ROOM]).min(ID_ROOM) } else { ID_ROOM };
        Ok(Self::new(r.string(), &field[..length], record.misc().cpu_mode()))
    }

    /// Writes the record's body, and returns the flags for its header.
    pub(crate) fn encode(&self, out: &mut Encoder<'_>) -> Misc {
        out.u32(Pid::NONE.0)
            .padded(&self.id, ID_ROOM)
            .padded(&[self.id.len().min(ID_ROOM) as u8], 4);
        // The path starts 4 bytes short of a word, and the record must end on one.
        out.padded(&self.path, (self.path.len() + 5).next_multiple_of(8) - 4);
        Misc::from(self.mode) | Misc::BUILD_ID_SIZE
    }
}
