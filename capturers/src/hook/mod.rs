//! Hooks in a C program: the shim that the program is built with, and midfuzz's end of the socket that it talks on.

/// midfuzz.h
pub const HEADER: &str = include_str!("midfuzz.h");
/// midfuzz.c
pub const SOURCE: &str = include_str!("midfuzz.c");
