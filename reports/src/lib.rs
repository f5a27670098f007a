//! The run store, and everything that is rendered from it: reports, cases for the terminal, and reproducers that
//! work without midfuzz. It runs no algorithm and knows no format: trees come through the codec in a `Script`.

mod store;

pub use store::{
    Filter, FindingSummary, Inputs, Reason, RunInfo, Store, StoreError, Summary, VerdictKind, read_recordings,
    write_recordings,
};
