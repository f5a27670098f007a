//! The bench inside a worker: one target, the capturer and the live client, and what it takes to put a case to them.

mod brief;
mod cast;
mod compare;
mod health;
mod hooks;
mod judge;
mod leaks;
mod oracles;
mod outputs;
mod paths;
mod play;
mod ports;
mod relays;
mod sprint;
mod stand;
mod system;
mod tap;
mod target;
mod tls;

pub(crate) use hooks::Foreseen;
pub(crate) use outputs::Seen;
pub(crate) use play::{Played, Purpose, Turn};
pub(crate) use ports::resolve;
pub(crate) use tls::tls_of;

use crate::baseline::Baseline;
use crate::campaign::{Address, Campaign, Client, Places, Style};
use crate::failure::Failure;
use crate::feedback::Gauge;
use crate::setup::Setup;
use crate::worker::Host;
use midfuzz_capturers::Switchboard;
use midfuzz_core::conformance::breaches;
use midfuzz_core::script::Script;
use midfuzz_targets::sandbox::Sandbox;
use midfuzz_targets::{Limits, Options, Supervisor};
use midfuzz_testlogic::Patterns;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};
use target::Target;

/// Why the rig cannot go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Halt {
    /// An attached target is down, and nothing brings it back.
    #[error("{0}")]
    TargetLost(String),
    #[error("{0}")]
    Broken(String),
}

pub(crate) type Result<T> = std::result::Result<T, Halt>;

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Halt {
        Halt::Broken(error.to_string())
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Halt {
        Halt::Broken(failure.to_string())
    }
}

/// One conversation, ready to be played.
pub(crate) struct Part {
    pub(crate) script: Script,
    pub(crate) baseline: Baseline,
    /// The start of the conversation, up to its first reply.
    probe: Script,
    /// The signatures of the chart's breaches in the recording, for which no case is to blame.
    usual_breaches: Vec<String>,
}

pub(crate) struct Rig {
    pub(crate) campaign: Rc<Campaign>,
    pub(crate) parts: Vec<Rc<Part>>,
    /// How long the target may take before it counts as hung. Triage raises it to confirm a hang.
    pub(crate) patience: Duration,
    /// A target found stuck at one of these places is not waited for any longer.
    pub(crate) known_hangs: HashSet<String>,
    /// The next target is started untraced, and is asked for its leaks when it stops.
    pub(crate) leak_check: bool,
    pub(crate) leaks: leaks::Leaks,
    pub(crate) style: Style,
    pub(crate) gauge: Gauge,
    pub(crate) tap: tap::Tap,
    /// How many messages cases have sent to the target.
    pub(crate) sent: u64,
    /// The ports at which channels that messages announce are awaited.
    relays: Rc<[u16]>,
    supervisor: Supervisor,
    switchboard: Switchboard,
    hooks: Option<hooks::Hooks>,
    target: Target,
    sprints: sprint::Sprints,
    patterns: Patterns,
    oracles: oracles::Oracles,
    comparer: Option<Box<compare::Comparer>>,
    /// By conversation, the times of a dataset at which the system is left to settle.
    marks: Vec<Vec<u64>>,
    host: Option<Host>,
    own_network: bool,
    endpoints: Vec<Address>,
    paths: paths::Paths,
    /// What placeholders stand for in the target's commands, and in the client's.
    target_places: Places,
    client_places: Places,
    /// The least time between two cases, and when the next may start.
    interval: Duration,
    next_case: Instant,
}

impl Part {
    pub(crate) fn new(script: Script, baseline: Baseline) -> Part {
        let breaches = script.chart.iter().flat_map(|chart| breaches(&**chart, &script.conversation));
        let usual_breaches = breaches.map(|breach| breach.signature).collect();
        Part { probe: health::probe_of(&script), usual_breaches, script, baseline }
    }
}

impl Rig {
    /// `share` is the number of workers that share the campaign's rate.
    pub(crate) fn new(
        campaign: Campaign,
        sandbox: &Sandbox,
        host: Option<Host>,
        share: usize,
        hold: bool,
    ) -> Result<Rig> {
        let limit = |limit: Option<u64>| limit.unwrap_or(u64::MAX);
        let limits = Limits {
            memory: limit(campaign.limits.memory),
            descriptors: limit(campaign.limits.descriptors),
            processes: limit(campaign.limits.processes),
        };
        let texts =
            |patterns: &[midfuzz_core::script::Pattern]| patterns.iter().cloned().map(String::from).collect::<Vec<_>>();
        let patterns =
            Patterns::new(&texts(&campaign.fail_on.replies), &texts(&campaign.fail_on.logs)).map_err(Halt::Broken)?;
        let places = Places { dir: sandbox.dir.clone(), ..Places::default() };
        let mut rig = Rig {
            parts: Vec::new(),
            patience: campaign.timeouts.hang,
            known_hangs: HashSet::new(),
            leak_check: false,
            leaks: Default::default(),
            style: campaign.style(),
            gauge: Gauge::new(&campaign)?,
            tap: tap::Tap::new(&campaign)?,
            sent: 0,
            relays: Rc::default(),
            supervisor: Supervisor::new(Options { trace: true, limits, hold_on_fault: hold })?,
            switchboard: Switchboard::default(),
            hooks: None,
            target: Target::default(),
            sprints: Default::default(),
            patterns,
            oracles: Default::default(),
            comparer: None,
            marks: Vec::new(),
            host,
            own_network: sandbox.isolation.network,
            endpoints: ports::endpoints(&campaign),
            paths: paths::Paths::default(),
            target_places: places.clone(),
            client_places: places,
            interval: campaign.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(share as f64 / rate)),
            next_case: Instant::now(),
            campaign: Rc::new(campaign),
        };
        rig.set_up_tls()?;
        rig.stand_for_clients()?;
        rig.place_target()?;
        rig.write_files()?;
        Ok(rig)
    }

    pub(crate) fn load(&mut self, setup: &Setup) {
        let parts = setup.scripts().into_iter().zip(setup.baselines.iter().cloned());
        let is_asked = setup.campaign.fresh != crate::campaign::Fresh::Auto;
        let fresh = |baseline: Baseline| Baseline { restarts: baseline.restarts || is_asked, ..baseline };
        self.parts = parts.map(|(script, baseline)| Rc::new(Part::new(script, fresh(baseline)))).collect();
    }

    /// What the host's limits on tracing cost, for the user.
    pub(crate) fn lost(&self) -> Vec<String> {
        if self.campaign.target.is_some() { self.supervisor.lost() } else { Vec::new() }
    }

    /// Waits until `time`, and keeps the supervisor going meanwhile.
    fn pass_time(&mut self, time: Instant) {
        while Instant::now() < time {
            self.supervisor.wait(time);
        }
    }
}

/// The client that made a conversation, if the campaign has it.
pub(crate) fn client_of<'a>(campaign: &'a Campaign, conversation: &str) -> Option<&'a Client> {
    campaign.peers().iter().find(|client| client.name == conversation)
}
