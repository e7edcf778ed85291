//! Holds elements back until the tracer says whether their instructions ran.
//!
//! See the Arm ARM, "Stage 2, speculation resolution".

use alloc::collections::VecDeque;

use super::element::{Element, Kind};
use super::queue::Queue;
use crate::{Atoms, Config};

/// A tracer has a few elements for each P0 element in doubt. This many are damage.
const MAX_ELEMENTS: usize = 1 << 14;

/// Each method gives `None` if the trace asks for what cannot be.
#[derive(Clone, Debug)]
pub(super) struct Speculation {
    config: Config,
    /// It starts with a P0 element. Atoms are single.
    elements: VecDeque<Element>,
    /// How many of them are P0 elements.
    depth: u32,
}

impl Speculation {
    pub(super) fn new(config: Config) -> Self {
        Self { config, elements: VecDeque::new(), depth: 0 }
    }

    fn is_p0(&self, kind: Kind) -> bool {
        match kind {
            Kind::TransactionStart => self.config.transaction_start_is_p0(),
            Kind::Unseen => true,
            _ => kind.is_p0(),
        }
    }

    pub(super) fn push(&mut self, element: Element, out: &mut Queue) -> Option<()> {
        if let Kind::Atoms(atoms) = element.kind {
            let singles = atoms.iter().map(|is_taken| Kind::Atoms(Atoms::new(is_taken.into(), 1)));
            self.elements.extend(singles.map(|kind| Element { kind, ..element }));
            self.depth += atoms.len() as u32;
        } else {
            self.elements.push_back(element);
            self.depth += u32::from(self.is_p0(element.kind));
        }
        self.commit_down_to(self.config.max_speculation(), out);
        (self.elements.len() <= MAX_ELEMENTS).then_some(())
    }

    pub(super) fn commit(&mut self, count: u32, out: &mut Queue) -> Option<()> {
        self.depth.checked_sub(count).map(|depth| self.commit_down_to(depth, out))
    }

    /// Commits the oldest P0 elements until at most `depth` are left.
    pub(super) fn commit_down_to(&mut self, depth: u32, out: &mut Queue) {
        while let Some(&element) = self.elements.front() {
            if self.is_p0(element.kind) {
                if self.depth <= depth {
                    break;
                }
                self.depth -= 1;
            }
            self.elements.pop_front();
            out.push(element);
        }
    }

    /// Takes back the newest P0 elements, and all after them that tells of flow.
    pub(super) fn cancel(&mut self, count: u32) -> Option<()> {
        let (depth, mut index) = (self.depth.checked_sub(count)?, self.elements.len());
        while self.depth > depth {
            index -= 1;
            let kind = self.elements[index].kind;
            self.depth -= u32::from(self.is_p0(kind));
            if !matches!(
                kind,
                Kind::Timestamp(_)
                    | Kind::Cycles(_)
                    | Kind::Event(_)
                    | Kind::Async
                    | Kind::TraceInfo(_)
            ) {
                self.elements.remove(index);
            }
        }
        Some(())
    }

    /// Flips the newest atom. The addresses after it were of the way not taken.
    pub(super) fn mispredict(&mut self) -> Option<()> {
        for index in (0..self.elements.len()).rev() {
            match &mut self.elements[index].kind {
                Kind::Address(_) => _ = self.elements.remove(index),
                Kind::Atoms(atom) => {
                    atom.marked ^= 1;
                    return Some(());
                }
                Kind::Unseen => return Some(()),
                _ => {}
            }
        }
        None
    }

    pub(super) fn discard(&mut self) {
        self.elements.clear();
        self.depth = 0;
    }
}
