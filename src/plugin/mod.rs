//! Plugins: algorithms, oracles and repairs that are programs (`program`, which speak `speech` through `remote`) or
//! that a [`Builder`](crate::Builder) has compiled in (`guard`), and its capturers.
//!
//! Programs run only in workers, inside the sandbox. What they offer as algorithms is asked for once, and kept with
//! the run (`offers`), so that case N is the same in every worker, shard and resumed run whatever a program does later.

mod guard;
mod offers;
mod program;
mod remote;
mod speech;

use crate::failure::Failure;
use crate::library::Endpoint;
use crate::rig::{self, Halt, Rig};
use crate::setup::Setup;
use midfuzz_capturers::Transport;
use midfuzz_core::algorithm::Algorithm;
use midfuzz_core::case::{Case, Series};
use midfuzz_core::oracle::Oracle;
use midfuzz_core::outcome::Verdict;
use midfuzz_core::repair::Repair;
use offers::{Offered, Offers};
use remote::Remote;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// The start of every reason that lays an inconclusive case at a plugin.
const AT_FAULT: &str = "the plugin `";
const LONGEST_NAME: usize = 40;

type MakeOracle = Arc<dyn Fn() -> Box<dyn Oracle> + Send + Sync>;
type Capturer = Box<dyn Fn(Endpoint) -> io::Result<Box<dyn Transport>> + Send + Sync>;

/// What is compiled in.
#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) algorithms: Vec<Arc<dyn Algorithm>>,
    pub(crate) oracles: Vec<(Identity, MakeOracle)>,
    pub(crate) repairs: Vec<(Identity, Arc<dyn Repair>)>,
    pub(crate) capturers: Vec<(String, Capturer)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) name: String,
    version: u32,
    /// False for one that is compiled in.
    program: bool,
}

/// The plugins of a run. Run folders keep it as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Roster {
    plugins: Vec<Identity>,
    offers: Vec<Arc<Offers>>,
}

/// What a worker has started.
struct Started {
    programs: Vec<Arc<Remote>>,
    repairs: Vec<Arc<dyn Repair>>,
    plugins: Vec<Identity>,
}

static REGISTRY: OnceLock<Registry> = OnceLock::new();
static STARTED: OnceLock<Started> = OnceLock::new();

fn registry() -> &'static Registry {
    REGISTRY.get_or_init(Registry::default)
}

impl Identity {
    pub(crate) fn in_rust(name: &str, version: u32) -> Identity {
        Identity { name: name.into(), version, program: false }
    }
}

impl Registry {
    pub(crate) fn install(self) {
        _ = REGISTRY.set(self);
    }

    pub(crate) fn identities(&self) -> Vec<Identity> {
        let algorithms = self.algorithms.iter().map(|it| Identity::in_rust(it.name(), it.version()));
        let others = self.oracles.iter().map(|(it, _)| it).chain(self.repairs.iter().map(|(it, _)| it));
        algorithms.chain(others.cloned()).collect()
    }
}

impl Roster {
    pub(crate) fn is_empty(&self) -> bool {
        self.plugins.is_empty()
    }

    /// Those that join the built-in ones. None of them runs a program.
    pub(crate) fn algorithms(&self) -> Vec<Arc<dyn Algorithm>> {
        with_compiled(self.offers.iter().map(|offers| Arc::new(Offered::stored(offers.clone())) as _))
    }
}

fn with_compiled(others: impl Iterator<Item = Arc<dyn Algorithm>>) -> Vec<Arc<dyn Algorithm>> {
    let compiled = registry().algorithms.iter().map(|it| Arc::new(guard::SafeAlgorithm(it.clone())) as _);
    compiled.chain(others).collect()
}

/// Why a plugin cannot have this name, beside those that are `taken`.
pub(crate) fn check_name(name: &str, taken: &[String]) -> Result<(), String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    let shown = midfuzz_core::text::quote(name.as_bytes(), LONGEST_NAME);
    let is_built_in =
        midfuzz_testlogic::cwe(name).is_some() || midfuzz_testlogic::algorithms().iter().any(|it| it.name() == name);
    if !is_plain || name.len() > LONGEST_NAME {
        Err(format!("{shown} is no name for a plugin: use up to {LONGEST_NAME} lower-case letters, digits and hyphens"))
    } else if is_built_in || taken.iter().any(|other| other == name) {
        Err(format!("the name {shown} is taken: give the plugin another"))
    } else {
        Ok(())
    }
}

/// The reason for a case that a plugin has made inconclusive.
fn fault(name: &str, what: &str) -> String {
    format!("{AT_FAULT}{name}` {what}")
}

/// Whether the reason is a plugin's, so that a fresh target would not help.
pub(crate) fn is_at_fault(reason: &str) -> bool {
    reason.starts_with(AT_FAULT)
}

/// Whether a run of this campaign has any algorithm, oracle or repair beyond the built-in ones.
pub(crate) fn are_used(campaign: &crate::campaign::Campaign) -> bool {
    !campaign.plugins.is_empty() || !registry().identities().is_empty()
}

/// In a worker, once: starts the campaign's programs, and gives the oracles. `dir` is the scratch folder.
pub(crate) fn start(setup: &Setup, dir: &Path) -> rig::Result<Vec<Box<dyn Oracle>>> {
    let (registry, mut plugins) = (registry(), registry().identities());
    let safe = |(it, make): &(Identity, MakeOracle)| Box::new(guard::SafeOracle::new(&it.name, make.clone())) as _;
    let mut oracles: Vec<Box<dyn Oracle>> = registry.oracles.iter().map(safe).collect();
    let safe = |(it, repair): &(Identity, Arc<dyn Repair>)| Arc::new(guard::SafeRepair::new(&it.name, repair)) as _;
    let (mut repairs, mut programs): (Vec<Arc<dyn Repair>>, _) = (registry.repairs.iter().map(safe).collect(), vec![]);
    for plugin in &setup.campaign.plugins {
        let remote = Arc::new(Remote::start(plugin, &setup.campaign, dir).map_err(Halt::Broken)?);
        let (hello, taken) = (&remote.hello, plugins.iter().map(|it| it.name.clone()).collect::<Vec<_>>());
        check_name(&hello.name, &taken).map_err(|why| Halt::Broken(format!("`{}`: {why}", plugin.run.text)))?;
        plugins.push(Identity { name: hello.name.clone(), version: hello.version, program: true });
        oracles.extend(hello.oracle.is_some().then(|| Box::new(remote::Judge(remote.clone())) as _));
        repairs.extend(hello.repair.is_some().then(|| remote.clone() as _));
        programs.push(remote);
    }
    let is_missing = |was: &&Identity| !was.program && plugins.iter().all(|it| it.name != was.name);
    if let Some(Identity { name, .. }) = setup.plugins.plugins.iter().find(is_missing) {
        let why = format!("this run was made with the plugin `{name}` compiled in; use the program that has it");
        return Err(Halt::Broken(why));
    }
    _ = STARTED.set(Started { programs, repairs, plugins });
    Ok(oracles)
}

/// None outside a worker, where no exchange runs.
pub(crate) fn repairs() -> Vec<Arc<dyn Repair>> {
    STARTED.get().map(|started| started.repairs.clone()).unwrap_or_default()
}

/// In a worker, after the baseline: tries the plugins on the valid conversations, and asks the algorithms for their cases.
pub(crate) fn enlist(rig: &mut Rig, setup: &Setup) -> rig::Result<Roster> {
    let Some(Started { programs, plugins, .. }) = STARTED.get() else { return Ok(Roster::default()) };
    let scripts = setup.scripts();
    programs.iter().try_for_each(|remote| remote.check_fields(&scripts)).map_err(Halt::Broken)?;
    rig.load(setup);
    for (conversation, script) in scripts.iter().enumerate() {
        let case = Case { id: Series::Baseline.id(1), conversation, algorithm: "none".into(), edits: Vec::new() };
        let why = match rig.attempt(case)?.verdict {
            Verdict::Fail(symptom) => format!("fails: {}\n{}", symptom.title(), symptom.detail),
            Verdict::Inconclusive(reason) if is_at_fault(&reason) => format!("is inconclusive: {reason}"),
            _ => continue,
        };
        let name = &script.conversation.name;
        return Err(Halt::Broken(format!(
            "with the plugins and nothing changed, `{name}` {why}\ntry: mend that first"
        )));
    }
    let seed = setup.campaign.seed.unwrap_or_default();
    let asked: Vec<_> = programs.iter().filter_map(|remote| Offered::asking(remote, seed)).map(Arc::new).collect();
    if !asked.is_empty() {
        // What is wrong with the tests is for the parent to say, which knows where they were written.
        _ = setup.plan_with(&scripts, with_compiled(asked.iter().map(|it| it.clone() as _)));
    }
    Ok(Roster { plugins: plugins.clone(), offers: asked.iter().map(|it| it.offers()).collect() })
}

/// In a worker: refuses to add cases to a run whose plugins were others.
pub(crate) fn check_same(roster: &Roster) -> Result<(), Failure> {
    let now = STARTED.get().map_or(&[][..], |started| &started.plugins);
    let list = |all: &[Identity]| match all {
        [] => "none".to_owned(),
        _ => all.iter().map(|it| format!("{} {}", it.name, it.version)).collect::<Vec<_>>().join(", "),
    };
    if now == roster.plugins {
        return Ok(());
    }
    let (before, now) = (list(&roster.plugins), list(now));
    Err(Failure::Usage(format!("the run's plugins were {before}, and now they are {now}; start a new run")))
}

/// In a worker: the weakness that a plugin's algorithm chiefly looks for.
pub(crate) fn cwe(algorithm: &str) -> Option<u32> {
    let compiled = registry().algorithms.iter().find(|it| it.name() == algorithm).map(|it| it.cwes());
    let program = || STARTED.get()?.programs.iter().find(|it| it.hello.name == algorithm)?.hello.algorithm.as_ref();
    compiled.or_else(|| Some(&program()?.cwes))?.first().copied()
}

pub(crate) fn capturers() -> impl Iterator<Item = &'static str> + Clone {
    registry().capturers.iter().map(|(name, _)| &**name)
}

/// The transport that the capturer of this name gives for an endpoint.
pub(crate) fn capture(name: &str, endpoint: Endpoint) -> rig::Result<Box<dyn Transport>> {
    let missing = || Halt::Broken(format!("this run needs the capturer `{name}`; use the program that has it"));
    let (_, open) = registry().capturers.iter().find(|(known, _)| known == name).ok_or_else(missing)?;
    open(endpoint).map_err(|error| Halt::Broken(format!("the capturer `{name}` cannot be used: {error}")))
}
