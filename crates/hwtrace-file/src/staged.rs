//! Output that takes its name only once it is whole.

use std::path::{self, Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use crate::sys;

/// A handler may not remove a folder, so it leaves word for a thread, which looks this often.
const POLL: Duration = Duration::from_millis(10);
/// How often to try to remove a folder that another thread is still filling.
const REMOVALS: usize = 100;

static STAGE: Mutex<Stage> = Mutex::new(Stage { paths: Vec::new(), watcher: None });

/// A file or a folder under a temporary name, which starts with `.hwtrace-`.
///
/// It is removed if it is dropped, or if a [signal](crate#signals) ends the process.
#[derive(Debug)]
pub struct Staged {
    path: PathBuf,
}

impl Staged {
    /// Has `create` make it, under a new name in this directory.
    ///
    /// # Errors
    ///
    /// Those of `create`, which is given another name if it finds that one exists.
    pub fn new<T>(
        directory: &Path,
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let directory = path::absolute(directory)?;
        let mut stage = Stage::lock();
        stage.watch();
        let mut builder = tempfile::Builder::new();
        let created = builder.prefix(".hwtrace-").disable_cleanup(true).make_in(directory, create);
        let created = created.map(|created| {
            let path = created.path().to_owned();
            stage.paths.push(path.clone());
            (Self { path }, created.into_file())
        });
        stage.settle();
        created
    }

    /// The temporary name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives it its name, in place of any file or empty folder that has it.
    ///
    /// # Errors
    ///
    /// If the system refuses. It is then removed.
    pub fn rename(self, path: &Path) -> io::Result<()> {
        let mut stage = Stage::lock();
        stage.heed_signal();
        fs::rename(&self.path, path)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut stage = Stage::lock();
        remove(&self.path);
        stage.paths.retain(|path| *path != self.path);
        stage.settle();
    }
}

/// All that this process has staged. Its lock keeps a half-removed folder from being renamed.
struct Stage {
    paths: Vec<PathBuf>,
    /// The thread ends when this is dropped.
    watcher: Option<Sender<()>>,
}

impl Stage {
    fn lock() -> MutexGuard<'static, Self> {
        STAGE.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&mut self) {
        if self.watcher.is_some() {
            return;
        }
        let (watcher, ended) = mpsc::channel();
        let watch = move || {
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                Self::lock().heed_signal();
            }
        };
        // With no thread, it is better to leave a file than to make Ctrl-C wait.
        if thread::Builder::new().name("hwtrace-staging".into()).spawn(watch).is_ok() {
            sys::defer_fatal_signals();
            self.watcher = Some(watcher);
        }
    }

    /// Leaves signals as they were, once nothing is staged.
    fn settle(&mut self) {
        if self.paths.is_empty() && self.watcher.take().is_some() {
            sys::restore_fatal_signals();
            self.heed_signal();
        }
    }

    fn heed_signal(&mut self) {
        sys::die_of_deferred_signal(|| self.paths.iter().for_each(|path| remove(path)));
    }
}

fn remove(path: &Path) {
    if !path.is_dir() {
        _ = fs::remove_file(path);
        return;
    }
    for _ in 0..REMOVALS {
        match fs::remove_dir_all(path) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            _ => return,
        }
    }
}
