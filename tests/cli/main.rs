//! The real `midfuzz` binary, run as a user runs it, against the small C daemons in `tests/programs`.
//!
//! The tests need gcc with its sanitizers, gdb, python3, util-linux, Chromium, and the Python packages of
//! `scripts/install-packages`. `MIDFUZZ_FULL=1` runs the large ones at full size.

mod anomalies;
mod attach;
mod blame;
mod brief;
mod causes;
mod channels;
mod charts;
mod compare;
mod conversations;
mod coverage;
mod documents;
mod faults;
mod findings;
mod fresh;
mod generation;
mod hooks;
mod inference;
mod instrument;
mod isolation;
mod learning;
mod manual;
mod plugins;
mod proxy;
mod resume;
mod scale;
mod sequences;
mod shards;
mod soap;
mod suite;
mod support;
mod system;
mod transports;
mod usage;
