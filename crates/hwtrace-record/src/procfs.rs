//! What `/proc` tells of the tasks that run now. Any of them may end while we read.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

use hwtrace_abi::{Pid, Tid};

pub(crate) fn processes() -> Vec<Pid> {
    numbered("/proc").into_iter().map(Pid).collect()
}

pub(crate) fn threads(pid: Pid) -> Vec<Tid> {
    numbered(format!("/proc/{pid}/task")).into_iter().map(Tid).collect()
}

fn numbered(directory: impl AsRef<Path>) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub(crate) fn process_of(tid: Tid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    field(&String::from_utf8_lossy(&status), "Tgid")?.parse().ok()
}

/// Whether a process's first thread has ended. `None` if there is no such process.
pub(crate) fn is_zombie(pid: Pid) -> Option<bool> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    Some(field(&String::from_utf8_lossy(&status), "State")?.starts_with('Z'))
}

/// The id by which a process knows itself, which in a container is not the one that we see.
pub(crate) fn innermost_pid(pid: Pid) -> Option<Pid> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    field(&String::from_utf8_lossy(&status), "NSpid")?.split_whitespace().last()?.parse().ok()
}

pub(crate) fn thread_name(pid: Pid, tid: Tid) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}

/// The device of the mount that an open file is on, if that is one of the process's or of ours.
pub(crate) fn mount_device(file: &File, pid: Pid) -> Option<(u32, u32)> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    let mount = field(&info, "mnt_id")?;
    [pid.to_string().as_str(), "self"].into_iter().find_map(|process| {
        let mounts = fs::read(format!("/proc/{process}/mountinfo")).ok()?;
        let mounts = String::from_utf8_lossy(&mounts);
        let line = mounts.lines().find(|line| line.split(' ').next() == Some(mount))?;
        let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
        major.parse().ok().zip(minor.parse().ok())
    })
}

/// The first value of a key, in a file of `key: value` lines.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// One line of `/proc/PID/maps`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct MapsLine<'a> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) access: &'a str,
    pub(crate) offset: u64,
    pub(crate) device: (u32, u32),
    pub(crate) inode: u64,
    pub(crate) path: &'a [u8],
}

impl<'a> MapsLine<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Option<Self> {
        let mut words = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(words.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), access, offset) = (word()?.split_once('-')?, word()?, word()?);
        let ((major, minor), inode) = (word()?.split_once(':')?, word()?.parse().ok()?);
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            access,
            offset: hex(offset)?,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode,
            path: words.next().unwrap_or_default().trim_ascii_start(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::MapsLine;

    #[test]
    fn a_path_keeps_its_spaces_and_bytes() {
        let line = b"7f00a000-7f00c000 r-xp 00002000 fe:01 4321      /opt/my app/\xff.so (deleted)";
        let path = b"/opt/my app/\xff.so (deleted)";
        let (start, end, offset) = (0x7f00_a000, 0x7f00_c000, 0x2000);
        let expected =
            MapsLine { start, end, access: "r-xp", offset, device: (254, 1), inode: 4321, path };
        assert_eq!(MapsLine::parse(line), Some(expected));
        assert_eq!(MapsLine::parse(b"1000-2000 rwxp 00000000 00:00 0 ").unwrap().path, b"");
        assert_eq!(MapsLine::parse(b""), None);
    }
}
