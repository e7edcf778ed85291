//! Tells when the trace since an A-sync has said all that a new decoder needs.
//!
//! See the Arm ARM, "Using Trace Info elements to start trace analysis".

use super::element::{Kind, updated};
use crate::{Config, Context};

/// What has come since an A-sync that has yet to be settled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SyncPoint {
    pub(super) offset: u64,
    has_info: bool,
    has_address: bool,
    pub(super) context: Option<Context>,
    pub(super) timestamp: Option<u64>,
}

impl SyncPoint {
    /// What has come once another element has. It is `None` if the A-sync cannot be settled.
    pub(super) fn after(sync: Option<Self>, kind: Kind, offset: u64) -> Option<Self> {
        if kind == Kind::Async {
            return Some(Self { offset, ..Self::default() });
        }
        let mut sync = sync?;
        match kind {
            Kind::TraceInfo(true) if !sync.has_info => sync.has_info = true,
            Kind::TraceInfo(_) | Kind::Error(_) | Kind::End => return None,
            _ if !sync.has_info => return None,
            Kind::Address(_) => sync.has_address = true,
            Kind::TraceOn => sync.has_address = false,
            Kind::Context(context) => sync.context = Some(updated(sync.context, context)),
            Kind::Timestamp(value) => sync.timestamp = Some(value),
            _ => {}
        }
        Some(sync)
    }

    /// Whether a P0 element now decides on it. Until one does, the fast walk must pass over no address.
    pub(super) fn is_due(&self) -> bool {
        self.has_address || !self.has_info
    }

    /// Whether all is known before a P0 element. If not, a new decoder would lose its place there.
    pub(super) fn is_settled(
        &self,
        config: Config,
        next_timestamp: impl Fn() -> Option<u64>,
    ) -> bool {
        let has_ids = |context: Context| {
            (context.context_id.is_some() || !config.traces_context_id())
                && (context.vmid.is_some() || !config.traces_vmid())
        };
        self.has_address
            && self.context.is_some_and(has_ids)
            && (!config.has_timestamps() || self.timestamp.or_else(next_timestamp).is_some())
    }
}
