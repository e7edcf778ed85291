//! Which of the mapped files are worth a copy.
//!
//! It errs towards copying. Addresses are compared whatever their process, so a fork needs no
//! mappings of its own, and a process that has rows vouches for all its ancestors.

use std::collections::{BTreeMap, HashMap, HashSet};

use hwtrace_abi::Pid;
use indexmap::IndexMap;

use super::round::{Key, Mapped, PAGE_SIZE, Round};

/// A file that is mapped this often is copied, which ends the need to remember where.
const MAX_MAPPINGS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Selector {
    /// Whether a process that has rows needs all its files, as it does for stacks and trace.
    needs_all: bool,
    files: IndexMap<Key, File>,
    /// The end of each mapping, by its start and its file.
    by_address: BTreeMap<(u64, usize), u64>,
    longest: u64,
    by_process: HashMap<Pid, Vec<usize>>,
    parents: HashMap<Pid, Pid>,
    ran: HashSet<Pid>,
    /// A sample may be read one round before its mapping, if that is in another ring.
    last_pages: Vec<u64>,
    chosen: Vec<Vec<Mapped>>,
}

#[derive(Debug)]
struct File {
    /// `None` once it is chosen.
    mappings: Option<Vec<Mapped>>,
    /// Whether it can be had only while its process lives.
    is_transient: bool,
}

impl Selector {
    pub(super) fn new(needs_all: bool) -> Self {
        Self { needs_all, ..Self::default() }
    }

    /// Gives the mappings of each file that has now been chosen.
    pub(super) fn advance(
        &mut self,
        round: Round,
        is_transient: impl Fn(&Mapped) -> bool,
    ) -> Vec<Vec<Mapped>> {
        for (child, parent) in round.forks {
            self.parents.insert(child, parent);
            if self.ran.contains(&child) {
                self.mark_as_run(parent);
            }
        }
        for mapped in round.mappings {
            self.map(mapped, &is_transient);
        }
        for pid in round.ran {
            self.mark_as_run(pid);
        }
        let mut pages = round.pages;
        pages.sort_unstable();
        pages.dedup();
        let earlier = std::mem::take(&mut self.last_pages);
        for &page in pages.iter().chain(&earlier) {
            self.sampled(page);
        }
        self.last_pages = pages;
        std::mem::take(&mut self.chosen)
    }

    /// Lets a file be chosen again, when it is next mapped.
    pub(super) fn forget(&mut self, key: &Key) {
        if let Some(file) = self.files.get_mut(key) {
            file.mappings = Some(Vec::new());
        }
    }

    pub(super) fn has_run(&self, pid: Pid) -> bool {
        self.ran.contains(&pid)
    }

    fn map(&mut self, mapped: Mapped, is_transient: impl Fn(&Mapped) -> bool) {
        let entry = self.files.entry(mapped.key.clone());
        let index = entry.index();
        let file = entry.or_insert_with(|| File {
            mappings: Some(Vec::new()),
            is_transient: is_transient(&mapped),
        });
        let File { mappings: Some(mappings), is_transient } = file else { return };
        let (pid, addresses) = (mapped.pid, mapped.addresses.clone());
        let is_urgent = *is_transient && mapped.is_likely;
        let goes_by_process = self.needs_all || *is_transient;
        mappings.push(mapped);
        if is_urgent || mappings.len() >= MAX_MAPPINGS || (goes_by_process && self.has_run(pid)) {
            self.choose(index);
        } else if goes_by_process {
            self.by_process.entry(pid).or_default().push(index);
        } else {
            self.longest = self.longest.max(addresses.end - addresses.start);
            let end = self.by_address.entry((addresses.start, index)).or_default();
            *end = addresses.end.max(*end);
        }
    }

    fn mark_as_run(&mut self, pid: Pid) {
        let mut next = Some(pid);
        while let Some(pid) = next.filter(|&pid| self.ran.insert(pid)) {
            for file in self.by_process.remove(&pid).unwrap_or_default() {
                self.choose(file);
            }
            next = self.parents.get(&pid).copied();
        }
    }

    fn sampled(&mut self, page: u64) {
        let starts = (page.saturating_sub(self.longest), 0)..=(page | (PAGE_SIZE - 1), usize::MAX);
        let holders = self.by_address.range(starts).filter(|&(_, &end)| end > page);
        let files: Vec<_> = holders.map(|(&(_, file), _)| file).collect();
        for file in files {
            self.choose(file);
        }
    }

    fn choose(&mut self, index: usize) {
        let Some(mappings) = self.files[index].mappings.take_if(|it| !it.is_empty()) else {
            return;
        };
        for mapped in &mappings {
            self.by_address.remove(&(mapped.addresses.start, index));
        }
        self.chosen.push(mappings);
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use hwtrace_symbols::BuildId;

    use super::*;

    /// The file `name`, mapped at `page` before a recording of the whole machine began.
    fn mapped(name: &str, pid: u32, page: u64) -> Mapped {
        Mapped {
            key: Key::BuildId(BuildId::new(name.as_bytes()).unwrap()),
            path: name.into(),
            pid: Pid(pid),
            addresses: page * PAGE_SIZE..(page + 2) * PAGE_SIZE,
            since: None,
            seen: SystemTime::UNIX_EPOCH,
            is_likely: false,
        }
    }

    fn maps(mappings: impl Into<Vec<Mapped>>) -> Round {
        Round { mappings: mappings.into(), ..Round::default() }
    }

    fn sample(pid: u32, page: u64) -> Round {
        Round { ran: vec![Pid(pid)], pages: vec![page * PAGE_SIZE], ..Round::default() }
    }

    fn chosen(selector: &mut Selector, round: Round) -> String {
        let files = selector.advance(round, |mapped| mapped.path == b"transient").into_iter();
        let names: Vec<_> =
            files.map(|it| String::from_utf8(it[0].path.clone()).unwrap()).collect();
        names.join(" ")
    }

    #[test]
    fn a_plain_sample_needs_the_file_at_its_address_once() {
        let selector = &mut Selector::new(false);
        assert_eq!(chosen(selector, maps([mapped("app", 1, 10), mapped("idle", 1, 12)])), "");
        assert_eq!(chosen(selector, sample(1, 9)), "");
        assert_eq!(chosen(selector, sample(2, 11)), "app");
        assert_eq!(chosen(selector, sample(1, 20)), "");
        assert_eq!(chosen(selector, maps([mapped("late", 1, 20), mapped("app", 3, 20)])), "late");
    }

    #[test]
    fn stacks_need_all_that_a_process_has_or_inherited() {
        let selector = &mut Selector::new(true);
        let files = [mapped("parents", 1, 10), mapped("own", 2, 20), mapped("others", 3, 30)];
        assert_eq!(chosen(selector, maps(files)), "");
        assert_eq!(chosen(selector, sample(2, 0)), "own");
        let forks = vec![(Pid(2), Pid(1)), (Pid(1), Pid(2))];
        assert_eq!(chosen(selector, Round { forks, ..Round::default() }), "parents");
        assert_eq!(chosen(selector, maps([mapped("loaded", 2, 40)])), "loaded");
    }

    #[test]
    fn a_transient_file_does_not_wait_for_its_own_sample() {
        let (selector, file) = (&mut Selector::new(false), mapped("transient", 1, 10));
        assert_eq!(chosen(selector, maps([file.clone()])), "");
        assert_eq!(chosen(selector, sample(1, 0)), "transient");
        selector.forget(&file.key);
        assert_eq!(
            chosen(selector, maps([Mapped { is_likely: true, pid: Pid(2), ..file }])),
            "transient"
        );
    }

    #[test]
    fn memory_does_not_grow_with_the_mappings_of_one_file() {
        let selector = &mut Selector::new(false);
        let many: Vec<_> = (0..1000).map(|pid| mapped("libc", pid, pid.into())).collect();
        assert_eq!(chosen(selector, maps(many)), "libc");
        assert!(selector.by_address.is_empty());
    }
}
