//! Finds the kernel's code as it ran. It patches itself, so no vmlinux has that.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use super::{Finder, files, kernel_caches::Anchor, layout, proc_kcore};
use crate::{
    LinkAddress, Request,
    bytes::Bytes,
    elf::Elf,
    kallsyms::Kallsyms,
    kcore::{Image, Kcore, LazyImage},
};

/// How many of the cache's copies, from the newest, are tried for a recording that has none.
const COPIES_TRIED: usize = 16;

impl Finder {
    /// The `kcore_dir` that was given, or that came with the recording.
    pub(super) fn own_kcore_dir<'a>(&'a self, request: &Request<'a>) -> Option<&'a Path> {
        self.kcore_dir.as_deref().or(request.recorded_kcore_dir())
    }

    /// The like of a `kcore_dir` that the recorder put in the cache, or that an archive has.
    pub(super) fn saved_kernel(&self, request: &Request<'_>) -> Option<PathBuf> {
        let recorded = || {
            let started = request.recorded_provenance()?.started?;
            Some(self.kernel_copies(request)?.join(layout::stamp(started)))
        };
        let archived = self.symfs.as_ref().map(|symfs| symfs.join(layout::KCORE_DIR));
        archived.into_iter().chain(recorded()).find(|directory| directory.is_dir())
    }

    /// The code that was saved for this very recording.
    pub(super) fn saved_code(&self, request: &Request<'_>) -> Option<Kcore> {
        let own = self.own_kcore_dir(request).and_then(open);
        let image = own.or_else(|| open(&self.saved_kernel(request)?))?;
        Some(Kcore { images: vec![LazyImage::loaded(image)], module: request.module_name() })
    }

    /// The running kernel's code, or a copy that was made at another time. Either may have been
    /// patched since, and counts only if the kernel lay at the same address.
    pub(super) fn later_code(&self, request: &Request<'_>) -> Option<Kcore> {
        let anchor = request.expected_kernel().known_anchor().map(|(name, at)| (name.into(), at));
        let is_this_boot = request.is_recorded_here()
            && self.runs_kernel_of(request)
            && self.fits_this_boot(request);
        let mut images = Vec::from_iter(is_this_boot.then(|| self.running_code(&anchor)));
        // Modules move on their own, so the anchor says nothing of those in a copy.
        let module = request.module_name();
        if let (Some(copies), Some(_), None) = (self.kernel_copies(request), &anchor, &module) {
            images.push(LazyImage::new(move || {
                let mut copies = layout::newest_first(&copies).into_iter().take(COPIES_TRIED);
                copies.find_map(|copy| {
                    let kallsyms = Bytes::new(files::read(&copy.join("kallsyms")).ok()?);
                    has_anchor(kallsyms, &anchor).then(|| open(&copy))?
                })
            }));
        }
        (!images.is_empty()).then_some(Kcore { images, module })
    }

    fn running_code(&self, anchor: &Anchor) -> Arc<LazyImage> {
        let mut shared = self.running_code.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(image) = shared.1.upgrade().filter(|_| shared.0 == *anchor) {
            return image;
        }
        let (proc, wanted) = (self.host.root().join("proc"), anchor.clone());
        let image = LazyImage::new(move || {
            let copy = proc_kcore::copy(&proc).ok()?;
            let image = Image { elf: Elf::parse(copy.kcore).ok()?, modules: copy.modules };
            has_anchor(copy.kallsyms, &wanted).then_some(image)
        });
        *shared = (anchor.clone(), Arc::downgrade(&image));
        image
    }

    fn kernel_copies(&self, request: &Request<'_>) -> Option<PathBuf> {
        Some(layout::kernel_copies(&self.cache()?, request.expected_kernel().known_build_id()))
    }
}

fn open(directory: &Path) -> Option<Image> {
    let elf = files::map_elf(&directory.join("kcore")).ok()?;
    Some(Image { elf, modules: files::read(&directory.join("modules")).unwrap_or_default() })
}

fn has_anchor(kallsyms: Bytes, anchor: &Anchor) -> bool {
    anchor.as_ref().is_none_or(|(name, address)| {
        Kallsyms::parse(kallsyms).is_ok_and(|it| it.address_of(name) == Some(LinkAddress(*address)))
    })
}
