//! Finds the kernel and its modules.

use std::path::{Path, PathBuf};

use super::{Finder, evidence, files, layout, paths, search::Search};
use crate::{Binary, Error, Evidence, Request, error::Cause, request::module_name, text};

const KERNEL: &str = "[kernel.kallsyms]";
const VMLINUX_PLACES: [&str; 2] = ["vmlinux", "boot/vmlinux"];
/// What comes before and after the release in a path.
const VMLINUX_PLACES_BY_RELEASE: [(&str, &str); 6] = [
    ("boot/vmlinux-", ""),
    ("usr/lib/debug/boot/vmlinux-", ""),
    ("usr/lib/debug/boot/vmlinux-", ".debug"),
    ("lib/modules/", "/build/vmlinux"),
    ("lib/modules/", "/vmlinux"),
    ("usr/lib/debug/lib/modules/", "/vmlinux"),
];

impl Finder {
    pub(super) fn find_kernel(&self, request: &Request<'_>) -> Result<Binary, Error> {
        match (self.kernel_symbols(request), self.saved_code(request)) {
            (Err(_), kcore @ Some(_)) if self.vmlinux.is_none() && self.kallsyms.is_none() => {
                Ok(nameless().with_kcore(kcore))
            }
            (binary, kcore) => Ok(binary?.with_kcore(kcore.or_else(|| self.later_code(request)))),
        }
    }

    fn kernel_symbols(&self, request: &Request<'_>) -> Result<Binary, Error> {
        let kernel = request.expected_kernel();
        let id = kernel.known_build_id();
        let vmlinux = |file: PathBuf| self.open_elf(&file, None, id)?.for_kernel(&kernel);
        let kallsyms = |file: PathBuf| self.parsed_kallsyms.kernel(&file, &kernel);

        // Both are opened, so that a mistake in either is reported.
        let given_vmlinux = self.vmlinux.clone().map(vmlinux).transpose()?;
        let given_kallsyms = self.kallsyms.clone().map(kallsyms).transpose()?;
        if let Some(binary) = given_vmlinux.or(given_kallsyms) {
            return Ok(binary.with_evidence(Evidence::Given));
        }

        let mut search = Search::default();
        let saved = |it: &Path| Ok(kallsyms(it.join("kallsyms"))?.with_evidence(Evidence::Saved));
        search.try_each(self.own_kcore_dir(request), saved);
        if kernel.known_anchor().is_none() {
            let own = self.host_kallsyms(request).filter(|_| self.fits_this_boot(request));
            search.try_each(own, kallsyms);
            // The kernel moves at each boot, so the right build is not enough.
            if self.symfs.is_none() && request.recorded_provenance().is_some() {
                let advice = "the recording does not say where the kernel was loaded, so supply \
                              the kallsyms of that boot";
                return search.finish(KERNEL, id, advice);
            }
        }
        if self.may_use_kernel_files(request) {
            let places = self.vmlinux_places(request);
            search.try_each(places, |file| vmlinux(self.if_old_enough(file, request)?));
        }
        search.try_each(self.copies(id), vmlinux);
        search.try_each(self.saved_kernel(request).as_deref(), saved);
        search.try_each(self.host_kallsyms(request), kallsyms);
        search.try_each(self.cached_kallsyms(request), |file| {
            Ok(kallsyms(file)?.with_evidence(Evidence::BuildId))
        });
        search.finish(KERNEL, id, "supply the recorded kernel's vmlinux or kallsyms")
    }

    pub(super) fn find_module(&self, request: &Request<'_>, path: &[u8]) -> Result<Binary, Error> {
        let (name, code) = (module_name(path), self.saved_code(request));
        if let Some(directory) = self.own_kcore_dir(request) {
            let listed = self.listed_module(request, &directory.join("kallsyms"), &name).ok();
            let listed = listed.flatten().map(|it| it.with_bias(0).with_evidence(Evidence::Saved));
            if let Some(module) = listed.or_else(|| code.is_some().then(nameless)) {
                return Ok(module.with_kcore(code));
            }
        }
        // One kernel may load several builds of a module, and a kallsyms does not say which it lists.
        let loaded = self.symfs.is_none().then(|| self.host.module_build_id(&name)).flatten();
        let is_other_build =
            request.expected_build_id().zip(loaded).is_some_and(|(id, own)| !id.matches(&own));
        let code = code.or_else(|| self.later_code(request).filter(|_| !is_other_build));
        Ok(self.module_symbols(request, path, is_other_build)?.with_kcore(code))
    }

    fn listed_module(
        &self,
        request: &Request<'_>,
        kallsyms: &Path,
        name: &[u8],
    ) -> Result<Option<Binary>, Error> {
        Ok(self.parsed_kallsyms.kernel(kallsyms, &request.expected_kernel())?.module(name))
    }

    fn module_symbols(
        &self,
        request: &Request<'_>,
        path: &[u8],
        is_other_build_loaded: bool,
    ) -> Result<Binary, Error> {
        let (name, id) = (module_name(path), request.expected_build_id());
        if let Some(given) = &self.kallsyms
            && let Some(module) = self.listed_module(request, given, &name)?
        {
            return Ok(module.with_evidence(Evidence::Given));
        }

        let mut search = Search::default();
        let open = |file: PathBuf| self.open_elf(&file, Some(path), id);
        if self.may_use_kernel_files(request) {
            let places = self.module_places(request, path, &name);
            search.try_each(places, |file| open(self.if_old_enough(file, request)?));
        }
        search.try_each(self.copies(id), open);
        search.try_each(self.symfs.as_ref().map(|symfs| layout::module(symfs, &name)), open);
        let listed = |evidence| {
            let name = &name;
            move |file: PathBuf| {
                let module = self.listed_module(request, &file, name)?.ok_or(Cause::Absent)?;
                Ok(module.with_evidence(evidence))
            }
        };
        let saved = self.saved_kernel(request).map(|directory| directory.join("kallsyms"));
        search.try_each(saved, listed(Evidence::Saved));
        let own = self.host_kallsyms(request).filter(|_| !is_other_build_loaded);
        search.try_each(own, listed(Evidence::RunningKernel));
        search.try_each(self.cached_kallsyms(request), listed(Evidence::BuildId));
        let advice = "supply the recorded kernel's kallsyms, or a symfs directory with the module";
        search.finish(paths::from_bytes(path), id, advice)
    }

    /// Whether a file below the root is either checked by its own id or known to belong.
    fn may_use_kernel_files(&self, request: &Request<'_>) -> bool {
        self.symfs.is_some()
            || request.expected_build_id().is_some()
            || self.runs_kernel_of(request)
    }

    fn release(&self, request: &Request<'_>) -> Option<String> {
        let recorded = request.expected_kernel().known_release().map(String::from);
        recorded.or_else(|| self.runs_kernel_of(request).then(|| self.host.release())?)
    }

    fn vmlinux_places(&self, request: &Request<'_>) -> Vec<PathBuf> {
        let mut places = Vec::from(VMLINUX_PLACES.map(String::from));
        if let Some(release) = self.release(request) {
            places.extend(
                VMLINUX_PLACES_BY_RELEASE.map(|(head, tail)| [head, &release, tail].concat()),
            );
        }
        // With no id to check, the host's /boot/vmlinux may be any of its kernels.
        let unchecked = self.symfs.is_none() && request.expected_build_id().is_none();
        let skipped = if unchecked { VMLINUX_PLACES.len() } else { 0 };
        places[skipped..].iter().map(|place| paths::under(self.root(), place)).collect()
    }

    fn host_kallsyms(&self, request: &Request<'_>) -> Option<PathBuf> {
        self.runs_kernel_of(request).then(|| paths::under(self.host.root(), "proc/kallsyms"))
    }

    /// These go after the host's: perf caches one copy for each build, however many boots follow.
    fn cached_kallsyms(&self, request: &Request<'_>) -> Vec<PathBuf> {
        self.cached(request.expected_kernel().known_build_id(), &["kallsyms"])
    }

    fn if_old_enough(&self, file: PathBuf, request: &Request<'_>) -> Result<PathBuf, Error> {
        if let Some(provenance) = self.needed_provenance(request) {
            evidence::check_age(&file, provenance)?;
        }
        Ok(file)
    }

    fn module_places(&self, request: &Request<'_>, path: &[u8], name: &[u8]) -> Vec<PathBuf> {
        let is_name = path.starts_with(b"[");
        let path = if is_name { self.installed_module(request, name) } else { Some(path.into()) };
        let Some(path) = path else { return Vec::new() };
        // An unpacked copy or a debug file is quicker to read than a compressed module.
        let compression = [&b".xz"[..], b".zst", b".gz"].into_iter().find(|it| path.ends_with(it));
        let plain = &path[..path.len() - compression.map_or(0, <[u8]>::len)];
        let mut places = vec![
            paths::under(self.root(), plain),
            paths::under(&self.debug_root(), plain),
            paths::under(&self.debug_root(), [plain, b".debug"].concat()),
        ];
        places.extend(compression.map(|_| paths::under(self.root(), &path)));
        places
    }

    /// A module's path according to `modules.dep`, whose lines are `PATH: DEPENDENCIES`.
    fn installed_module(&self, request: &Request<'_>, name: &[u8]) -> Option<Vec<u8>> {
        let directory = format!("/lib/modules/{}/", self.release(request)?);
        let index = paths::under(self.root(), &directory).join("modules.dep");
        let index = files::read(&index).ok()?;
        let mut listed = text::lines(&index).filter_map(|mut line| line.word().strip_suffix(b":"));
        let path = listed.find(|path| module_name(path) == name)?;
        Some([directory.as_bytes(), path].concat())
    }
}

/// A binary at run-time addresses, for code that has no symbols.
fn nameless() -> Binary {
    Binary::from_symbols::<&[u8]>([]).with_evidence(Evidence::Saved)
}
