//! A recording that goes to one file after another.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter};
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use crate::{Error, OutputFile, Ready, Session, Summary};

const WRITE_BUFFER: usize = 256 << 10;
/// The last digits of a file's name count these.
const HUNDREDTH: Duration = Duration::from_millis(10);

type Out = BufWriter<File>;

/// When a [`Rotation`] starts a new file. It parses as perf's `signal`, `100M` and `30s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SwitchAt {
    /// Only when [`Rotation::switch`] is called.
    Request,
    /// When this many bytes have followed what every file starts with.
    Size(u64),
    /// After this long.
    Time(Duration),
}

impl FromStr for SwitchAt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let scaled = |units: [(char, u64); 4]| {
            units.into_iter().find_map(|(unit, factor)| {
                let number: u64 = text.strip_suffix(unit)?.parse().ok()?;
                number.checked_mul(factor).filter(|&number| number > 0)
            })
        };
        if text == "signal" {
            Ok(Self::Request)
        } else if let Some(bytes) =
            scaled([('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)])
        {
            Ok(Self::Size(bytes))
        } else if let Some(seconds) = scaled([('s', 1), ('m', 60), ('h', 3600), ('d', 86400)]) {
            Ok(Self::Time(Duration::from_secs(seconds)))
        } else {
            let why = "expected signal, a size with B, K, M or G, or a time with s, m, h or d";
            Err(Error::Options(why.to_owned()))
        }
    }
}

/// Records to a series of files, each of which can be read without the others.
///
/// The file that is being written has the given path, as an [`OutputFile`]. Once it is complete, it
/// gets the time in UTC added to that, as in `perf.data.2027010112304599`.
///
/// ```no_run
/// use std::{num::NonZeroUsize, time::Duration};
/// use hwtrace_record::{Recorder, Rotation, SwitchAt};
///
/// // The last hour of the machine, a minute to a file.
/// let ready = Recorder::new().system_wide(true).compress(true).open()?;
/// let minutes = Rotation::new("perf.data", SwitchAt::Time(Duration::from_secs(60)));
/// minutes.max_files(NonZeroUsize::new(60)).run(ready, |path| println!("{}", path.display()))?;
/// # Ok::<(), hwtrace_record::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Rotation {
    path: PathBuf,
    at: SwitchAt,
    max_files: Option<NonZeroUsize>,
    /// When the open file was begun, and its size then.
    begun: (Instant, u64),
    /// The time in the last name.
    named: Duration,
    /// The complete files that may have to go, oldest first, as they were left.
    made: VecDeque<(PathBuf, Metadata)>,
}

impl Rotation {
    /// A rotation that keeps all its files.
    pub fn new(path: impl Into<PathBuf>, at: SwitchAt) -> Self {
        let (max_files, named, made) = Default::default();
        Self { path: path.into(), at, max_files, begun: (Instant::now(), 0), named, made }
    }

    /// Keeps only the newest so many complete files.
    ///
    /// It deletes only files that it made, and of those none that has been changed or replaced since.
    pub fn max_files(self, count: impl Into<Option<NonZeroUsize>>) -> Self {
        Self { max_files: count.into(), ..self }
    }

    /// Records to the end, as [`Session::run`] does, and calls `completed` with each file.
    pub fn run(mut self, ready: Ready, mut completed: impl FnMut(&Path)) -> Result<Summary, Error> {
        let mut session = self.start(ready)?;
        while session.step()? {
            if self.is_due(&session)
                && let Some(path) = self.switch(&mut session)?
            {
                completed(&path);
            }
        }
        let (last, summary) = self.finish(session)?;
        if let Some(path) = last {
            completed(&path);
        }
        Ok(summary)
    }

    /// Starts recording to the first file.
    pub fn start(&mut self, ready: Ready) -> Result<Session<Out>, Error> {
        // Opening a named pipe would wait for its reader.
        if fs::metadata(&self.path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            let path = self.path.display();
            return Err(Error::Options(format!("{path} is no regular file, so it cannot rotate")));
        }
        let (name, out) = self.buffered(OutputFile::create(&self.path))?;
        let session = ready.start_series(out)?;
        self.begin(name, &session)?;
        Ok(session)
    }

    /// Whether the file has reached its size or its age.
    pub fn is_due(&self, session: &Session<Out>) -> bool {
        match self.at {
            SwitchAt::Request => false,
            SwitchAt::Size(bytes) => session.position().saturating_sub(self.begun.1) >= bytes,
            SwitchAt::Time(age) => self.begun.0.elapsed() >= age,
        }
    }

    /// Completes the file, with a last snapshot if there are snapshots, and goes on in a new one.
    ///
    /// It gives the complete file's path, unless something else has moved that file.
    ///
    /// # Errors
    ///
    /// If a file cannot be written, or the session is not one that [`start`](Self::start) gave.
    pub fn switch(&mut self, session: &mut Session<Out>) -> Result<Option<PathBuf>, Error> {
        let (name, out) = self.buffered(OutputFile::beside(self.path.clone()))?;
        let complete = self.rename_complete(session.switch_file(out)?)?;
        self.begin(name, session)?;
        Ok(complete)
    }

    /// As [`Session::finish`], with the last file's path. The summary is that of all the files.
    pub fn finish(mut self, session: Session<Out>) -> Result<(Option<PathBuf>, Summary), Error> {
        let (out, summary) = session.finish()?;
        Ok((self.rename_complete(out)?, summary))
    }

    fn buffered(&self, made: io::Result<(OutputFile, File)>) -> Result<(OutputFile, Out), Error> {
        let (name, file) = made.map_err(|cause| failure(&self.path, cause))?;
        Ok((name, BufWriter::with_capacity(WRITE_BUFFER, file)))
    }

    fn begin(&mut self, name: OutputFile, session: &Session<Out>) -> Result<(), Error> {
        self.begun = (Instant::now(), session.position());
        name.commit().map_err(|cause| failure(&self.path, cause))
    }

    fn rename_complete(&mut self, out: Out) -> Result<Option<PathBuf>, Error> {
        let metadata = out.get_ref().metadata().map_err(Error::Output)?;
        if !is_at(&metadata, &self.path) {
            return Ok(None);
        }
        let path = self.free_name();
        fs::rename(&self.path, &path).map_err(|cause| failure(&path, cause))?;
        if let Some(most) = self.max_files {
            self.made.push_back((path.clone(), metadata));
            for (old, metadata) in self.made.drain(..self.made.len().saturating_sub(most.get())) {
                if is_at(&metadata, &old) {
                    _ = fs::remove_file(old);
                }
            }
        }
        Ok(Some(path))
    }

    /// Names rise, even if the clock is set back.
    fn free_name(&mut self) -> PathBuf {
        loop {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            self.named = now.max(self.named + HUNDREDTH);
            let mut name = self.path.clone().into_os_string();
            name.push(format!(".{}", timestamp(self.named)));
            if fs::symlink_metadata(&name).is_err() {
                return name.into();
            }
        }
    }
}

fn failure(path: &Path, cause: io::Error) -> Error {
    Error::Create { path: path.to_owned(), cause }
}

/// A new file often gets the inode of one that was deleted.
fn is_at(file: &Metadata, path: &Path) -> bool {
    let identity = |it: &Metadata| (it.dev(), it.ino(), it.len(), it.modified().ok());
    fs::symlink_metadata(path).is_ok_and(|found| identity(&found) == identity(file))
}

/// The year, month, day, hour, minute, second and hundredth, as perf writes them.
fn timestamp(since_epoch: Duration) -> String {
    let (mut days, seconds) = (since_epoch.as_secs() / 86400, since_epoch.as_secs() % 86400);
    let (mut year, mut month) = (1970, 1);
    loop {
        let length = match month {
            2 => 28 + u64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        let Some(later) = days.checked_sub(length) else { break };
        (days, year, month) = (later, year + month / 12, month % 12 + 1);
    }
    let (day, hundredth) = (days + 1, since_epoch.subsec_millis() / 10);
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year}{month:02}{day:02}{hour:02}{minute:02}{second:02}{hundredth:02}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_calendar() {
        let at = |millis| timestamp(Duration::from_millis(millis));
        assert_eq!(at(951_868_799_999), "2000022923595999");
        assert_eq!(at(1_798_761_600_010), "2027010100000001");
        assert_eq!(at(4_107_542_400_000), "2100030100000000");
    }

    #[test]
    fn the_case_of_a_unit_tells_a_size_from_a_time() {
        assert_eq!("2M".parse::<SwitchAt>().unwrap(), SwitchAt::Size(2 << 20));
        assert_eq!("2m".parse::<SwitchAt>().unwrap(), SwitchAt::Time(Duration::from_secs(120)));
        for wrong in ["2", "0s", "M", "", "99999999999999G"] {
            assert!(wrong.parse::<SwitchAt>().is_err(), "{wrong}");
        }
    }
}
