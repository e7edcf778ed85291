//! What other programs do to a mapped file, and what becomes of staged output.

#![cfg(unix)]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hwtrace_file::{Change, Map, Staged};
use tempfile::TempDir;

const SIZE: usize = 1 << 20;

/// A file of ones, open for writing, and its map.
fn mapped(folder: &TempDir) -> (PathBuf, File, Map) {
    let path = folder.path().join("file");
    fs::write(&path, vec![1; SIZE]).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    // A write within the same tick of the kernel's clock would leave the time as it is.
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let map = Map::new(File::open(&path).unwrap()).unwrap();
    (path, file, map)
}

#[test]
fn a_shortened_file_reads_as_zeros_and_is_not_trusted_again() {
    let folder = tempfile::tempdir().unwrap();
    let (_, file, map) = mapped(&folder);
    file.set_len(100).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(map[SIZE - 1], 0));
        }
    });
    assert_eq!(map.check(), Err(Change::Shortened));
    file.write_all_at(&vec![1; SIZE + 1], 0).unwrap();
    assert_eq!(map.check(), Err(Change::Unreadable));
}

#[test]
fn one_byte_or_a_longer_file_written_over_it_is_a_change() {
    let folder = tempfile::tempdir().unwrap();
    for (bytes, offset) in [(vec![2], 5000), (vec![2; 2 * SIZE], 0)] {
        let (path, file, map) = mapped(&folder);
        let closed = Map::new(File::open(&path).unwrap()).unwrap().closed(path);
        file.write_all_at(&bytes, offset).unwrap();
        assert_eq!([map.check(), closed.check()], [Err(Change::Overwritten); 2]);
    }
}

#[test]
fn a_file_may_grow_move_be_replaced_and_be_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let (path, file, map) = mapped(&folder);
    let (map, old) = (map.closed(&path), path.with_extension("old"));
    file.write_all_at(b"more", SIZE as u64).unwrap();
    assert_eq!(map.check(), Ok(()));
    fs::rename(&path, &old).unwrap();
    fs::write(&path, "another").unwrap();
    assert_eq!(map.check(), Ok(()));
    fs::remove_file(old).unwrap();
    assert_eq!((map.check(), map[SIZE - 1]), (Ok(()), 1));
}

#[test]
fn only_a_released_header_may_be_rewritten() {
    let folder = tempfile::tempdir().unwrap();
    let (_, file, mut map) = mapped(&folder);
    map.release_header(8);
    file.write_all_at(b"finished", 0).unwrap();
    assert_eq!(map.check(), Ok(()));
    file.write_all_at(b"!", 8).unwrap();
    assert_eq!(map.check(), Err(Change::Overwritten));
}

#[test]
fn what_is_staged_takes_its_name_or_goes_away() {
    let folder = tempfile::tempdir().unwrap();
    let fill = |path: &Path| fs::create_dir(path).and_then(|()| fs::write(path.join("part"), "1"));
    let stage = || Staged::new(folder.path(), fill).unwrap().0;
    let (out, [dropped, first, second]) = (folder.path().join("out"), [(); 3].map(|()| stage()));
    drop(dropped);
    first.rename(&out).unwrap();
    second.rename(&out).unwrap_err();
    assert_eq!(fs::read(out.join("part")).unwrap(), b"1");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
