//! Text that a sequence of packets sends once, and then refers to by an id.

use rustc_hash::FxHashMap;

use super::schema::InternedString;

#[derive(Default)]
pub(super) struct Interner(FxHashMap<Box<[u8]>, u64>);

impl Interner {
    /// Adds the text to `unsent` if it is new.
    pub(super) fn id(&mut self, text: impl AsRef<[u8]>, unsent: &mut Vec<InternedString>) -> u64 {
        let text = text.as_ref();
        if let Some(&iid) = self.0.get(text) {
            return iid;
        }
        let iid = self.0.len() as u64 + 1;
        self.0.insert(text.into(), iid);
        unsent.push(InternedString { iid, str: text.to_vec() });
        iid
    }
}
