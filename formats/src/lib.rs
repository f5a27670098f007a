//! MFDL, its codec and the built-in formats of midfuzz.
