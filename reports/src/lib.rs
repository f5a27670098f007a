//! The run store and reports of midfuzz.
