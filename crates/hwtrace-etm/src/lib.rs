//! Split CoreSight frames into one stream for each trace id.
