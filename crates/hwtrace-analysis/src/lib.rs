//! Adds up what [`hwtrace`] decodes into typed answers.
