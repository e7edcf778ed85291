use std::{
    env,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{files, paths};
use crate::{
    BuildId,
    bytes::Bytes,
    elf::{self, Elf},
    text::{self, hex_number},
};

const MAX_VDSO_SIZE: u64 = 1 << 20;

/// The machine that this program runs on. What it cannot tell, as off Linux, is `None`.
#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
    home: Option<PathBuf>,
    debuginfod_caches: Vec<PathBuf>,
}

impl Host {
    /// This machine.
    pub fn new() -> Self {
        let set = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = env::home_dir();
        let debuginfod_caches = match set("DEBUGINFOD_CACHE_PATH") {
            Some(cache) => vec![cache],
            None => debuginfod_caches(home.as_deref(), set("XDG_CACHE_HOME")),
        };
        Self { root: "/".into(), home, debuginfod_caches }
    }

    /// A stand-in for tests, for which `root` is both `/` and the home directory.
    pub fn rooted_at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        let debuginfod_caches = debuginfod_caches(Some(&root), None);
        Self { home: Some(root.clone()), root, debuginfod_caches }
    }

    /// The host name, as `uname -n` prints it.
    pub fn name(&self) -> Option<String> {
        self.setting("proc/sys/kernel/hostname")
    }

    /// The running kernel's release, as `uname -r` prints it.
    pub fn release(&self) -> Option<String> {
        self.setting("proc/sys/kernel/osrelease")
    }

    /// The running kernel's build id.
    pub fn kernel_build_id(&self) -> Option<BuildId> {
        elf::build_id_in_native_notes(&self.read("sys/kernel/notes")?)
    }

    /// The date at which the monotonic clock read 0, had the machine never slept.
    ///
    /// That is the boot, put off by all the time since spent in suspend. A time namespace that
    /// shifts the clock hides it.
    pub fn clock_start(&self) -> Option<SystemTime> {
        let offsets = self.setting("proc/self/timens_offsets").unwrap_or_default();
        let first = offsets.lines().next().unwrap_or_default();
        if self.root != Path::new("/") || first.split_whitespace().skip(1).any(|it| it != "0") {
            return None;
        }
        // Read in this order, a delay between the two makes the date later.
        let awake = time_awake()?;
        SystemTime::now().checked_sub(awake)
    }

    /// The build id of a loaded module.
    pub(super) fn module_build_id(&self, name: &[u8]) -> Option<BuildId> {
        let path = [b"sys/module/", name, b"/notes/.note.gnu.build-id"].concat();
        elf::build_id_in_native_notes(&files::read(&paths::under(&self.root, path)).ok()?)
    }

    pub(super) fn boot_time(&self) -> Option<SystemTime> {
        let text = self.setting("proc/stat")?;
        let seconds = text.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    pub(super) fn debuginfod_caches(&self) -> &[PathBuf] {
        &self.debuginfod_caches
    }

    /// The vDSO of this process.
    pub(super) fn vdso(&self) -> Option<Elf> {
        let maps = self.read("proc/self/maps")?;
        let (start, end) = text::lines(&maps).find_map(|mut line| {
            let [range, _access, _offset, _device, _inode, name] = [(); 6].map(|()| line.word());
            let mut bounds = range.split(|&byte| byte == b'-').map(hex_number);
            bounds.next()?.zip(bounds.next()?).filter(|_| name == b"[vdso]")
        })?;
        let mut image = vec![0; end.checked_sub(start)?.min(MAX_VDSO_SIZE) as usize];
        let mut memory = files::open(&self.root.join("proc/self/mem")).ok()?;
        memory.seek(SeekFrom::Start(start)).ok()?;
        memory.read_exact(&mut image).ok()?;
        Elf::parse(Bytes::new(image)).ok()
    }

    fn setting(&self, path: &str) -> Option<String> {
        let text = String::from_utf8(self.read(path)?).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        files::read(&self.root.join(path)).ok()
    }
}

/// Where elfutils' client keeps its downloads, as of old and now.
fn debuginfod_caches(home: Option<&Path>, xdg_cache: Option<PathBuf>) -> Vec<PathBuf> {
    let old = home.map(|home| home.join(".debuginfod_client_cache"));
    let caches = xdg_cache.or_else(|| Some(home?.join(".cache")));
    old.into_iter().chain(caches.map(|it| it.join("debuginfod_client"))).collect()
}

#[cfg(target_os = "linux")]
fn time_awake() -> Option<Duration> {
    nix::time::ClockId::CLOCK_MONOTONIC.now().ok().map(Duration::from)
}

#[cfg(not(target_os = "linux"))]
fn time_awake() -> Option<Duration> {
    None
}

impl Default for Host {
    fn default() -> Self {
        Self::new()
    }
}
