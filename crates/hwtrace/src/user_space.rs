//! A recorded process, as the unwinder sees it.

use hwtrace_symbols::LinkAddress;
use hwtrace_unwind::{AddressSpace, Code};

use crate::{Address, FileKind, Mapping, Recording};

/// The address space that some address lies in.
pub(crate) struct UserSpace<'r> {
    pub(crate) recording: &'r Recording<'r>,
    pub(crate) any_address: Address,
}

impl UserSpace<'_> {
    /// A function of a jitdump, if that has its tables.
    fn logged_code(&self, mapping: Mapping<'_>, address: u64) -> Option<Code<'_>> {
        let file = Some(mapping.file()).filter(|file| file.kind() == FileKind::JitDump)?;
        let offset = mapping.offset().checked_add(address - mapping.start())?;
        let dump = self.recording.binary(file).ok()?.jitdump()?;
        let (module, known_as) = dump.unwind_module(LinkAddress(offset))?;
        Some(Code::Module { module, bias: address.wrapping_sub(known_as) })
    }
}

impl AddressSpace for UserSpace<'_> {
    fn id(&self) -> u64 {
        self.any_address.space_key().into()
    }

    fn code(&self, address: u64) -> Option<Code<'_>> {
        let mapping = self.recording.timeline().mapping(self.any_address.with_value(address))?;
        let file = Some(mapping.file()).filter(|file| file.is_executable())?;
        if file.kind().is_generated() {
            return Some(self.logged_code(mapping, address).unwrap_or(Code::Generated));
        }
        let found = self.recording.binary(file).ok().and_then(|binary| {
            let place =
                hwtrace_symbols::Mapping::new(mapping.start(), mapping.length(), mapping.offset());
            let binary = binary.mapped_by(place);
            let bias = address.wrapping_sub(binary.link_address(place, address)?.0);
            Some(Code::Module { module: binary.unwind_module()?, bias })
        });
        Some(found.unwrap_or(if file.path() == b"[vdso]" {
            Code::MissingVdso
        } else {
            Code::Missing
        }))
    }
}
