//! The command line's verbs.

use crate::commands::{
    anomaly, cause, chart, check, demo, format, hook, init, parse, record, regress, replay, report, run,
};
use crate::commands::{cases, plan, retry, review, view};
use crate::commands::{manual, merge};
use crate::failure::Failure;
use std::process::ExitCode;

const AFTER_HELP: &str = "\
Exit status: 0 nothing failed; 1 findings; 2 bad usage or a bad input file; 3 the run could not start or finish.
Use midfuzz only on software and devices that you own or are authorised to test.";

/// A man-in-the-middle protocol fuzzer: sits between a real client and your daemon, changes one thing, and proves what broke
#[derive(Debug, clap::Parser)]
#[command(name = "midfuzz", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Fuzz a built-in faulty daemon; needs nothing installed
    Demo(demo::Args),
    /// Write a campaign file
    Init(init::Args),
    /// Try a campaign unmutated, and show its messages and fields
    Check(check::Args),
    /// Write a campaign's test plan, with nothing mutated
    Plan(plan::Args),
    /// Save the clients' conversations
    Record(record::Args),
    /// Fuzz a target through its client
    Run(run::Args),
    /// Run one finding or case again, on a fresh target
    Replay(replay::Args),
    /// Run every finding again: fixed or still there
    Regress(regress::Args),
    /// Write a report of a run
    Report(report::Args),
    /// Watch a run in the browser
    View(view::Args),
    /// List a run's cases, or show some of them
    Cases(cases::Args),
    /// Run inconclusive cases again
    Retry(retry::Args),
    /// Take inconclusive cases as passed or failed, with a note
    Settle(review::Settle),
    /// Set a finding's severity or class, with a note
    Assess(review::Assess),
    /// Join the shards of a run into one run folder
    Merge(merge::Args),
    /// Run several campaigns and datasets in order, for one report and one exit status
    Suite(crate::commands::suite::Args),
    /// Record, generate and mutate datasets of sensor and actuator data
    Dataset(crate::commands::dataset::Args),
    /// Run simulated devices against an MQTT broker
    Simulate(crate::commands::simulate::Args),
    /// Show the messages in a file as trees
    Parse(parse::Args),
    /// List and show formats
    Format(format::Args),
    /// Import, try and check statecharts
    Chart(chart::Args),
    /// Put hooks into a C or C++ program, and read their format
    Hook(hook::Args),
    /// Learn normal behaviour from traces and logs, and find what departs from it
    Anomaly(anomaly::Args),
    /// Keep incidents with their causes, and say which one a new incident is like
    Cause(cause::Args),
    /// Write a shell's completions for midfuzz
    Completions(manual::Completions),
    /// Write the manual page; read it with `midfuzz man | man -l -`
    Man,
    /// Write the JSON Schema of campaigns, for an editor
    Schema,
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    DemoDaemon {
        port: u16,
        #[arg(long)]
        mended: bool,
    },
    #[command(hide = true)]
    DemoClient { port: u16 },
}

impl Cli {
    pub(crate) fn run(self) -> Result<ExitCode, Failure> {
        match self.verb {
            Verb::Demo(args) => demo::run(args),
            Verb::Init(args) => init::run(args),
            Verb::Check(args) => check::run(args),
            Verb::Record(args) => record::run(args),
            Verb::Run(args) => run::run(args),
            Verb::Replay(args) => replay::run(args),
            Verb::Regress(args) => regress::run(args),
            Verb::Report(args) => report::run(args),
            Verb::Plan(args) => plan::run(args),
            Verb::View(args) => view::run(args),
            Verb::Cases(args) => cases::run(args),
            Verb::Retry(args) => retry::run(args),
            Verb::Settle(args) => review::settle(args),
            Verb::Assess(args) => review::assess(args),
            Verb::Suite(args) => crate::commands::suite::run(args),
            Verb::Dataset(args) => crate::commands::dataset::run(args),
            Verb::Simulate(args) => crate::commands::simulate::run(args),
            Verb::Parse(args) => parse::run(args),
            Verb::Format(args) => format::run(args),
            Verb::Chart(args) => chart::run(args),
            Verb::Hook(args) => hook::run(args),
            Verb::Anomaly(args) => anomaly::run(args),
            Verb::Cause(args) => cause::run(args),
            Verb::Merge(args) => merge::run(args),
            Verb::Completions(args) => manual::completions(args),
            Verb::Man => manual::man(),
            Verb::Schema => manual::schema(),
            Verb::Worker => Ok(crate::worker::serve()),
            Verb::DemoDaemon { port, mended } => crate::demo::daemon(port, mended),
            Verb::DemoClient { port } => crate::demo::client(port),
        }
    }
}
