//! The transports of midfuzz.
