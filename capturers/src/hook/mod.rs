//! Hooks in a C program: the shim that the program is built with, and the [`Board`] that it calls.
//!
//! midfuzz.c describes the frames, and is the only other place that knows them.

mod board;
mod frame;

pub use board::{Board, Caller};
pub use frame::{Call, Foresight, Layout, Mode};

/// midfuzz.h
pub const HEADER: &str = include_str!("midfuzz.h");
/// midfuzz.c
pub const SOURCE: &str = include_str!("midfuzz.c");
