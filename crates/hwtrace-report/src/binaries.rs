//! What identifies a binary to other tools.

use hwtrace::Location;
use hwtrace::symbols::BuildId;

/// The file's own for choice: a recording may hold a padded copy, and none for a library in an APK.
pub(crate) fn build_id(location: Location<'_>) -> Option<BuildId> {
    location.binary().and_then(|binary| binary.build_id()).or(location.file().build_id())
}
