//! The run store, and everything that is rendered from it: reports, cases for the terminal, and reproducers that
//! work without midfuzz. It runs no algorithm and knows no format: trees come through the codec in a `Script`.

mod export;
mod list;
mod place;
mod report;
mod store;
mod view;

pub use export::{FILE_ADDRESS, export};
pub use list::{Listed, Query};
pub use place::Selection;
pub use report::{
    About, Context, Control, Counts, Cover, Drawing, Edition, Estimate, Kind, Property, Requirement, live, render,
    render_plan, to_ascii,
};
pub use report::{SuiteStep, render_suite};
pub use store::{
    Assessment, Census, Class, Coverage, Filter, FindingSummary, Inputs, Milestone, Passes, Point, Reason, RunInfo,
    Settlement, Severity, Shards, Store, StoreError, Summary, TestedFile, VerdictKind, add_recording, read_recordings,
    write_recordings,
};
pub use store::{
    Clue, Glimpse, Incident, Knowledge, Moment, Nearest, Notice, Precursors, Recalled, Scaled, Similar, Trained,
};
pub use view::{as_sent, show_case, show_transcript};

/// The command that runs a finding again, quoted for a shell.
fn replay_command(dir: &std::path::Path, finding: &midfuzz_core::finding::Finding) -> String {
    let dir = dir.to_string_lossy();
    let dir = if dir.starts_with('-') { format!("./{dir}") } else { dir.into() };
    format!("midfuzz replay {} {}", shlex::try_quote(&dir).unwrap_or("RUN".into()), finding.id())
}
