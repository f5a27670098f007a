//! The test algorithms and oracles of midfuzz.
