//! What the parent and a worker say to each other. Both are the same program, so none of it is a stored format.

use crate::baseline::{Baseline, Drafted};
use crate::feedback::{self, Begun};
use crate::proxy::{Kept, Orders};
use crate::setup::Packed;
use crate::triage::Ticket;
use midfuzz_core::case::Case;
use midfuzz_core::finding::{Finding, Symptom};
use midfuzz_core::outcome::Outcome;
use midfuzz_core::recording::Recording;
use midfuzz_core::script::Binding;
use midfuzz_testlogic::Gain;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::time::Duration;

/// The first thing that a worker hears.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) setup: Packed,
    pub(super) core: Option<usize>,
    /// How many workers share the campaign's rate.
    pub(super) share: usize,
    /// A target that fails is handed to this debugger.
    pub(super) debugger: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Record,
    /// Works out a format for the recordings.
    Infer(Packed),
    /// Takes on the format that was found.
    Use(Packed),
    /// As `Record`, to learn which files the processes that reach a hook have loaded.
    Survey,
    /// Plays each recording once, and gives what passed. With the bindings of each.
    Adopt(Packed, Vec<Vec<Binding>>),
    /// With the bindings of each recording.
    Study(Packed, Vec<Vec<Binding>>),
    /// After `Study`: tries the plugins, and asks them for their cases.
    Enlist(Packed),
    /// With the findings so far.
    Load(Packed, Vec<Finding>),
    /// After `Load`: sets up feedback.
    Guide(feedback::Orders),
    /// What others have gained. With `study`, this worker follows up their comparisons. It has no reply.
    Learn {
        gains: Vec<Gain>,
        study: bool,
    },
    /// Cases that do not start `within` this time are left.
    Run {
        cases: Vec<Ticket>,
        within: Option<Duration>,
    },
    /// Cases that have a verdict already.
    RunAgain(Vec<Ticket>),
    /// Watches for late failures, and runs again the cases that were not watched for long enough, with these.
    Finish {
        also: Vec<Ticket>,
        within: Option<Duration>,
    },
    /// Looks for leaks in these cases.
    Leaks {
        cases: Vec<Ticket>,
        within: Duration,
    },
    Prove(Box<Finding>),
    /// After the last case: gives its attributes on a fresh target.
    Measure(crate::precursors::Subject),
    /// After `Load`: runs one case for its transcript, and keeps nothing.
    Ask {
        case: Case,
        fresh: bool,
    },
    /// For a reference: runs the cases, and gives what the last put out.
    Show {
        cases: Vec<Case>,
        fresh: bool,
    },
    /// Stands as a proxy, until `Stop` or a bound.
    Stand(Orders),
    Stop,
    /// Runs the cases on a fresh target, until they fail or the tries are spent. `like` is how they failed before.
    Try {
        cases: Vec<Case>,
        like: Option<Box<Symptom>>,
        delay: Duration,
        tries: u32,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Ready {
        lost: Vec<String>,
        own_network: bool,
    },
    Recorded(Vec<Recording>),
    Drafted(Result<Drafted, String>),
    Surveyed(Vec<std::path::PathBuf>),
    Studied(Vec<Baseline>),
    Enlisted(Box<crate::plugin::Roster>),
    Guided(Begun),
    /// May come before the `Done` of a request that runs cases.
    Gained(Vec<Gain>),
    /// So may this.
    Noticed(Vec<midfuzz_reports::Notice>),
    Measured(Option<crate::precursors::Attributes>),
    /// Any number of these come before the `Done` of a request that runs cases.
    Results(Results),
    /// A standing proxy gives these three too. With its address comes the certificate that clients must trust.
    Listening(std::net::SocketAddr, Option<String>),
    Kept(Box<Kept>),
    Note(String),
    Done,
    /// Lines for the TLS key log, which may come before any reply.
    Keys(String),
    Proved(Box<Finding>),
    Tried(Box<Tried>),
    Asked(Box<Outcome>),
    Shown(Box<crate::rig::Seen>),
    /// The attached target is down for good.
    TargetLost(String),
    Broken(String),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Results {
    /// Random and guided cases that passed at their first run. They are older than the outcomes.
    pub(crate) passes: Vec<midfuzz_reports::Passes>,
    pub(crate) outcomes: Vec<Judged>,
    /// One for each failing outcome, with no number yet.
    pub(crate) findings: Vec<Finding>,
    /// How many messages the cases sent to the target.
    pub(crate) messages: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Judged {
    pub(crate) outcome: Outcome,
    /// The case had a verdict, which this replaces.
    pub(crate) revised: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tried {
    pub(crate) symptom: Option<Symptom>,
    /// Of the last try; of a long list of cases, the last few.
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) tries: u32,
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_io(message, vec![0; 8]).map_err(io::Error::other)?;
    let size = (frame.len() - 8) as u64;
    frame[..8].copy_from_slice(&size.to_le_bytes());
    to.write_all(&frame)
}

pub(super) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let (mut size, mut frame) = ([0; 8], Vec::new());
    from.read_exact(&mut size)?;
    let size = u64::from_le_bytes(size);
    frame.reserve(size.min(1 << 20) as usize);
    from.take(size).read_to_end(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
