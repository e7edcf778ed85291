//! Opens an Android package whose libraries were mapped under its own name.

use std::path::Path;

use super::{Finder, files};
use crate::{Binary, Error, apk, elf::Elf, error::Cause};

impl Finder {
    /// `None` if the file is no package, or holds no library.
    pub(super) fn open_apk(&self, path: &Path) -> Option<Result<Binary, Error>> {
        let archive = files::map(path).ok().filter(|bytes| apk::is_archive(bytes))?;
        let in_file = |cause: Cause| Error::from(cause).in_file(path);
        let libraries = match apk::libraries(&archive) {
            Ok(libraries) if libraries.is_empty() => return None,
            Ok(libraries) => libraries,
            Err(cause) => return Some(Err(in_file(cause))),
        };
        let members = libraries.into_iter().map(|apk::Library { name, range }| {
            let mut own_path = path.as_os_str().to_owned();
            own_path.push(format!("!/{}", String::from_utf8_lossy(name)));
            let member = match Elf::parse(archive.part(range.clone())) {
                Ok(elf) => {
                    let files = self.with_debug_files(elf, Some(path), None);
                    Ok(Binary::from_elf_set(files).with_path(own_path))
                }
                Err(cause) => Err(Error::from(cause).in_file(own_path)),
            };
            (range.start as u64..range.end as u64, member)
        });
        Some(Ok(Binary::from_members(members).with_path(path)))
    }
}
