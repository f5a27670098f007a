//! The statecharts of midfuzz.
