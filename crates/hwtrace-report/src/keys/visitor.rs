use hwtrace::{Branch, Branches, StackFrame};

use super::table::Key;
use crate::buffer::Buffer;
use crate::memo::{self, Memo};

/// A format, which is told a row's values in the order of [`Key`], but for those of Parquet alone and
/// `DsoOffset`, which follow `Dso`. A key that is not told is unknown.
pub(crate) trait Visitor: AsMut<Buffer> + Sized {
    /// Whether it is a format of `script`, and so has the keys of [`Key::CSV`].
    const IS_TEXT: bool;

    /// Calls `append` for the keys from the first to the last of `keys`, perhaps as kept earlier.
    fn append_cached(&mut self, keys: [Key; 2], append: impl FnOnce(&mut Self));
    /// Has `visit` tell those keys, and appends them in a form that can be kept.
    fn encode_for_cache(&mut self, keys: [Key; 2], visit: impl FnOnce(&mut Self));

    fn number(&mut self, key: Key, value: Option<impl Into<u64>>);
    fn flag(&mut self, key: Key, value: bool);
    /// A string of ours, which needs no escaping.
    fn word(&mut self, key: Key, word: Option<&'static str>);
    /// A string from the recording.
    fn name(&mut self, key: Key, name: Option<&str>);
    fn words(&mut self, key: Key, words: Option<impl Iterator<Item = &'static str>>);
    fn json<T>(&mut self, key: Key, value: Option<T>, write: impl FnOnce(&mut Buffer, T));
    /// A stack, for a format that has it as a list of functions and not as JSON.
    fn functions(&mut self, _: &[StackFrame]) {}
    fn end_row(&mut self);

    /// Visits a row for each branch. All have the keys up to [`Key::Comm`] that `open` tells.
    fn run(
        &mut self,
        branches: &Branches<'_>,
        open: impl FnOnce(&mut Self),
        visit: impl FnMut(&mut Self, Branch<'_>),
    );

    /// Keys whose values depend on `scope` alone, so that one visit does for all rows and threads.
    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    fn shared<K: memo::Key, const BLOCK: usize>(
        &mut self,
        memo: &mut Memo<K, BLOCK>,
        scope: K,
        keys: [Key; 2],
        visit: impl FnOnce(&mut Self),
    ) {
        self.append_cached(
            keys,
            #[inline(always)]
            |out| memo.write(scope, out, move |_, out| out.encode_for_cache(keys, visit)),
        );
    }

    /// The same, where the memo may have been told which scopes are to come.
    #[inline(always)]
    fn prefetched<K: memo::Key, const BLOCK: usize>(
        &mut self,
        memo: &mut Memo<K, BLOCK>,
        scope: K,
        keys: [Key; 2],
        visit: impl FnOnce(&mut Self),
    ) {
        self.append_cached(
            keys,
            #[inline(always)]
            |out| memo.write_next(scope, out, move |_, out| out.encode_for_cache(keys, visit)),
        );
    }
}
