//! A recorded process, as the unwinder sees it.

use hwtrace_unwind::{AddressSpace, Code};

use crate::{Address, FileKind, Recording};

/// The address space that some address lies in.
pub(crate) struct UserSpace<'r> {
    pub(crate) recording: &'r Recording<'r>,
    pub(crate) any_address: Address,
}

impl AddressSpace for UserSpace<'_> {
    fn id(&self) -> u64 {
        self.any_address.space_key().into()
    }

    fn code(&self, address: u64) -> Option<Code<'_>> {
        let mapping = self.recording.timeline().mapping(self.any_address.with_value(address))?;
        let file = Some(mapping.file()).filter(|file| file.is_executable())?;
        if matches!(file.kind(), FileKind::Anonymous(_)) {
            return Some(Code::Generated);
        }
        let found = self.recording.binary(file).ok().and_then(|binary| {
            let place =
                hwtrace_symbols::Mapping::new(mapping.start(), mapping.length(), mapping.offset());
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
