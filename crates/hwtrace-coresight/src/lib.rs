//! Find CoreSight sinks in sysfs, and select one for a perf event.
