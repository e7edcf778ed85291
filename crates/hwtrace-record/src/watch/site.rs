//! Finds the file that holds a trigger's function, and its place there.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use hwtrace_abi::Tid;
use hwtrace_symbols::{Binary, Finder};
use nix::sys::stat::makedev;

use super::exits::{self, Probe};
use super::frames::Convention;
use crate::function::OpenBinary;
use crate::mapped_file::{Inode, MappedFile};
use crate::options::Options;
use crate::procfs::{self, MapsLine};
use crate::{Error, Trigger};

const SET_USER_OR_GROUP: u32 = 0o6000;

#[derive(Debug)]
pub(crate) struct Site {
    pub(super) trigger: Trigger,
    pub(super) binary: OpenBinary,
    /// Of the function's first instruction.
    pub(super) offset: u64,
    /// The other instructions to probe, by offset, and how to pair their hits, if calls are timed.
    pub(super) exits: Vec<(u64, Probe)>,
    pub(super) convention: Option<Convention>,
    /// Whether the command maps the file as it starts, and may be held until then.
    pub(super) is_loaded_at_start: bool,
    device: u64,
    inode: u64,
}

impl Site {
    /// Looks in what the recorded tasks have mapped or, if none are named, in what the command will.
    pub(crate) fn find(options: &Options) -> Result<Option<Self>, Error> {
        let Some(trigger) = &options.trigger else { return Ok(None) };
        let processes = options.processes.iter().map(|pid| Tid(pid.0));
        let tasks = Vec::from_iter(processes.chain(options.threads.iter().copied()));
        if let Some(&gone) = tasks.iter().find(|&&task| procfs::process_of(task).is_none()) {
            return Err(Error::NoSuchTask(gone));
        }
        let command = options.command.as_ref().filter(|_| tasks.is_empty());
        let at_start = command.map(files_of).transpose()?.unwrap_or_default();
        let mut site = match &trigger.file {
            Some(path) => Self::in_file(trigger, OpenBinary::open(path)?)?
                .ok_or_else(|| trigger.function.missing_from(path.display()))?,
            None => {
                let files = at_start.iter().filter_map(|path| OpenBinary::open(path).ok());
                Self::in_first(trigger, files.chain(tasks.iter().flat_map(|&it| mapped_by(it))))?
            }
        };
        // Under ptrace, a program would not get the rights of its owner.
        let is_plain = |path| fs::metadata(path).is_ok_and(|it| it.mode() & SET_USER_OR_GROUP == 0);
        site.is_loaded_at_start =
            at_start.contains(&site.binary.path) && at_start.first().is_some_and(is_plain);
        Ok(Some(site))
    }

    fn in_first(
        trigger: &Trigger,
        files: impl Iterator<Item = (OpenBinary, Binary)>,
    ) -> Result<Self, Error> {
        let mut program = None;
        for file in files {
            program.get_or_insert_with(|| file.0.path.clone());
            if let Some(site) = Self::in_file(trigger, file)? {
                return Ok(site);
            }
        }
        let function = &trigger.function;
        Err(match program {
            Some(path) => function.missing_from(format_args!(
                "{} or its libraries (for another file, write `{function} @ FILE`)",
                path.display()
            )),
            None => Error::Options(format!(
                "there is no program in which to seek `{function}`; write `{function} @ FILE`"
            )),
        })
    }

    fn in_file(
        trigger: &Trigger,
        (binary, symbols): (OpenBinary, Binary),
    ) -> Result<Option<Self>, Error> {
        let symbol = trigger.function.find(&symbols, binary.path.display())?;
        let offset = symbol.and_then(|symbol| symbols.file_offset(symbol.address()));
        let (Some(symbol), Some(offset), Ok(metadata)) = (symbol, offset, binary.file.metadata())
        else {
            return Ok(None);
        };
        let (mut exits, mut convention) = (Vec::new(), None);
        if trigger.longer_than.is_some() {
            let function = &trigger.function;
            let refuse = |why| Error::Options(format!("cannot time calls of `{function}`: {why}"));
            exits = exits::find(&symbols, symbol).map_err(refuse)?;
            convention = Some(Convention::of(&symbols, symbol).map_err(refuse)?);
        }
        Ok(Some(Self {
            trigger: trigger.clone(),
            binary,
            offset: offset.0,
            exits,
            convention,
            is_loaded_at_start: false,
            device: metadata.dev(),
            inode: metadata.ino(),
        }))
    }

    /// Where this mapping has the function, if it does.
    pub(super) fn address_in(&self, line: &MapsLine<'_>) -> Option<u64> {
        let path = line.path.strip_suffix(b" (deleted)").unwrap_or(line.path);
        let (major, minor) = line.device;
        // On btrfs and overlayfs, `stat` gives another device than a mapping has.
        let is_same = line.inode == self.inode
            && (makedev(major.into(), minor.into()) == self.device
                || Path::new(OsStr::from_bytes(path)).file_name() == self.binary.path.file_name());
        let address = line.start.checked_add(self.offset.checked_sub(line.offset)?)?;
        (is_same && line.access.contains('x') && address < line.end).then_some(address)
    }
}

/// The command's program, and then the libraries that it is linked to.
fn files_of(command: &Command) -> Result<Vec<PathBuf>, Error> {
    let (name, directory) = (command.get_program(), command.get_current_dir());
    let directory = directory.unwrap_or(Path::new("."));
    let own_path = command.get_envs().find(|&(key, _)| key == "PATH");
    let path = own_path.map_or_else(|| env::var_os("PATH"), |(_, it)| it.map(OsStr::to_owned));
    let places = if name.as_bytes().contains(&b'/') {
        vec![PathBuf::new()]
    } else {
        env::split_paths(&path.unwrap_or_else(|| "/bin:/usr/bin".into())).collect()
    };
    let is_program =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    let mut candidates = places.iter().map(|place| directory.join(place).join(name));
    let Some(program) = candidates.find(is_program).and_then(|it| it.canonicalize().ok()) else {
        let cause = io::ErrorKind::NotFound.into();
        return Err(Error::Command { program: name.to_string_lossy().into_owned(), cause });
    };

    // Only the loader knows all its own rules.
    let mut ldd = Command::new("ldd");
    ldd.arg(&program).current_dir(directory).stdin(Stdio::null());
    let of_loader = command.get_envs().filter(|(key, _)| key.as_bytes().starts_with(b"LD_"));
    ldd.envs(of_loader.filter_map(|(key, value)| Some((key, value?))));
    let listing = ldd.output().map(|output| output.stdout).unwrap_or_default();
    let library = |line: &str| {
        let (names, _address) = line.rsplit_once(" (0x")?;
        directory.join(names.rsplit("=>").next()?.trim()).canonicalize().ok()
    };
    let listing = String::from_utf8_lossy(&listing);
    Ok([program].into_iter().chain(listing.lines().filter_map(library)).collect())
}

/// The files of a running task's code, with its program first.
fn mapped_by(task: Tid) -> impl Iterator<Item = (OpenBinary, Binary)> {
    let maps = fs::read(format!("/proc/{task}/maps")).unwrap_or_default();
    let program = fs::read_link(format!("/proc/{task}/exe")).unwrap_or_default();
    let (pid, mut seen) = (procfs::process_of(task), HashSet::new());
    let open = |line: MapsLine<'_>| {
        let inode = Inode { device: line.device, number: line.inode };
        if !line.access.contains('x') || line.inode == 0 || !seen.insert(inode) {
            return None;
        }
        let file = MappedFile::open(pid?, &(line.start..line.end), line.path, inode)?.read()?;
        Some(OpenBinary { file, path: OsStr::from_bytes(line.path).into() })
    };
    let lines = maps.split(|&byte| byte == b'\n').filter_map(MapsLine::parse);
    let mut files = Vec::from_iter(lines.filter_map(open));
    files.sort_by_key(|file| file.path != program);
    files.into_iter().filter_map(|file| {
        let symbols = Finder::new().open(file.link()).ok()?;
        Some((file, symbols))
    })
}
