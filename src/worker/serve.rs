//! A worker's own life: enter the sandbox, set up the rig, and answer requests until the parent goes.

use super::Host;
use super::protocol::{Hello, Reply, Request, receive, send};
use crate::baseline;
use crate::campaign::Style;
use crate::feedback::Feedback;
use crate::proxy::{self, Door};
use crate::rig::{Halt, Result, Rig};
use crate::setup::Setup;
use crate::triage::{self, Fuzzer};
use midfuzz_core::finding::Symptom;
use midfuzz_core::outcome::Verdict;
use midfuzz_core::script::Script;
use midfuzz_targets::sandbox;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

pub(crate) fn serve() -> ExitCode {
    let Ok(socket) = take_socket() else { return ExitCode::from(3) };
    if let Err(halt) = work(&socket) {
        _ = send(&socket, &Reply::Broken(halt.to_string()));
    }
    ExitCode::SUCCESS
}

/// Moves the socket out of the way, so that nothing that the worker starts can write to it.
fn take_socket() -> io::Result<UnixStream> {
    let socket = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(io::stderr())?;
    Ok(socket.into())
}

fn work(socket: &UnixStream) -> Result<()> {
    let Hello { setup, core, share, debugger } = receive(socket)?;
    let mut setup = Setup::unpack(setup)?;
    let mirrors = super::Mirror::start(&setup, core)?;
    let attached = setup.campaign.target.is_none();
    let host = attached.then(|| Host::new(&setup.campaign)).transpose()?;
    let (mut door, campaign) = (Door::open(&setup.campaign)?, proxy::rig_campaign(&setup.campaign));
    let own_network = campaign.target.is_some();
    let sandbox = sandbox::enter(&sandbox::Plan { writable: campaign.writable.clone(), own_network })?;
    if let Some(core) = core.filter(|_| !attached) {
        sandbox::pin(core);
    }
    let mut rig = Rig::new(campaign, &sandbox, host, share, debugger.is_some())?;
    rig.compare_with(mirrors);
    if let Some(hooks) = &setup.hooks {
        rig.use_hooks(&hooks.described.layouts)?;
    }
    if setup.format.announces_ports() {
        rig.open_relays()?;
    }
    crate::plugin::start(&setup, &sandbox.dir)?.into_iter().for_each(|oracle| rig.add_oracle(oracle));
    let lost = if attached { Vec::new() } else { [sandbox.isolation.lost.clone(), rig.lost()].concat() };
    send(socket, &Reply::Ready { lost, own_network: sandbox.isolation.network })?;
    let mut fuzzer = None;
    while let Ok(request) = receive(socket) {
        let is_silent = matches!(request, Request::Learn { .. });
        let reply = answer(request, &mut rig, &mut setup, &mut fuzzer, &mut door, socket, debugger.as_deref());
        if let Some(fuzzer) = &mut fuzzer {
            fuzzer.flush()?;
            let gains = fuzzer.take_gains();
            if !gains.is_empty() {
                send(socket, &Reply::Gained(gains))?;
            }
            let notices = fuzzer.take_notices();
            if !notices.is_empty() {
                send(socket, &Reply::Noticed(notices))?;
            }
        }
        let keys = rig.take_key_log();
        if !keys.is_empty() {
            send(socket, &Reply::Keys(keys))?;
        }
        match reply {
            Ok(_) if is_silent => {}
            Ok(reply) => send(socket, &reply)?,
            Err(Halt::TargetLost(why)) => send(socket, &Reply::TargetLost(why))?,
            Err(broken) => return Err(broken),
        }
    }
    Ok(())
}

fn answer<'a>(
    request: Request,
    rig: &mut Rig,
    setup: &mut Setup,
    fuzzer: &mut Option<Fuzzer<'a>>,
    door: &mut Option<Door>,
    socket: &'a UnixStream,
    debugger: Option<&[String]>,
) -> Result<Reply> {
    let unloaded = || Halt::Broken("a worker was given cases before their plan".into());
    match request {
        Request::Record => return baseline::record(rig, setup).map(Reply::Recorded),
        Request::Infer(packed) => return baseline::infer(rig, &Setup::unpack(packed)?).map(Reply::Drafted),
        Request::Use(packed) => {
            *setup = Setup::unpack(packed)?;
            if setup.format.announces_ports() {
                rig.open_relays()?;
            }
        }
        Request::Survey => return rig.survey(|rig| baseline::record(rig, setup)).map(Reply::Surveyed),
        Request::Adopt(packed, bindings) => {
            let adopt = |(script, bindings)| {
                if rig.style == Style::Attached { rig.ready() } else { rig.fresh() }?;
                baseline::adopt(rig, &Script { bindings, ..script }).map(|(recording, _)| recording)
            };
            return Setup::unpack(packed)?
                .scripts()
                .into_iter()
                .zip(bindings)
                .map(adopt)
                .collect::<Result<_>>()
                .map(Reply::Recorded);
        }
        Request::Study(packed, bindings) => {
            *setup = Setup::unpack(packed)?;
            let study = |(recording, bindings)| baseline::study(rig, setup, recording, bindings);
            return setup.recordings.iter().zip(bindings).map(study).collect::<Result<_>>().map(Reply::Studied);
        }
        Request::Enlist(packed) => {
            let roster = crate::plugin::enlist(rig, &Setup::unpack(packed)?)?;
            return Ok(Reply::Enlisted(Box::new(roster)));
        }
        Request::Load(packed, findings) => {
            *setup = Setup::unpack(packed)?;
            crate::plugin::check_same(&setup.plugins)?;
            rig.load(setup);
            rig.load_comparison(setup)?;
            rig.begin()?;
            let report = Box::new(move |results| send(socket, &Reply::Results(results)));
            *fuzzer = Some(Fuzzer::new(setup.plan(&setup.scripts())?, rig, &findings, report));
        }
        Request::Guide(orders) => {
            let fuzzer = fuzzer.as_mut().ok_or_else(unloaded)?;
            let by = fuzzer.begin_guidance(rig, &orders)?.unwrap_or(Feedback::None);
            return Ok(Reply::Guided((by, fuzzer.take_gains())));
        }
        Request::Learn { gains, study } => fuzzer.as_mut().ok_or_else(unloaded)?.adopt(&gains, study),
        Request::Run { cases, within } => fuzzer.as_mut().ok_or_else(unloaded)?.run(rig, cases, within)?,
        Request::RunAgain(cases) => fuzzer.as_mut().ok_or_else(unloaded)?.run_again(rig, cases)?,
        Request::Finish { also, within } => fuzzer.as_mut().ok_or_else(unloaded)?.finish(rig, also, within)?,
        Request::Leaks { cases, within } => fuzzer.as_mut().ok_or_else(unloaded)?.find_leaks(rig, &cases, within)?,
        Request::Stand(orders) => {
            let door = door.take().ok_or_else(|| Halt::Broken("a worker has no address to stand at".into()))?;
            proxy::stand(rig, setup, door, orders, socket.as_fd(), &|reply| send(socket, &reply))?;
        }
        Request::Stop => {}
        Request::Measure(subject) => return crate::precursors::measure(rig, subject).map(Reply::Measured),
        Request::Ask { case, fresh } => {
            // A campaign that asks for fresh targets has its own means.
            if fresh && rig.campaign.fresh == crate::campaign::Fresh::Auto {
                rig.fresh()?;
            }
            let outcome = rig.attempt(case)?;
            if outcome.verdict != Verdict::Pass && !outcome.verdict.symptom().is_some_and(Symptom::is_breach) {
                rig.retire();
            }
            return Ok(Reply::Asked(Box::new(outcome)));
        }
        Request::Show { cases, fresh } => {
            if rig.parts.is_empty() {
                rig.load(setup);
                rig.load_comparison(setup)?;
                rig.begin()?;
            }
            return rig.show(cases, fresh).map(|seen| Reply::Shown(Box::new(seen)));
        }
        Request::Prove(finding) => return triage::prove(rig, *finding).map(|finding| Reply::Proved(Box::new(finding))),
        Request::Try { cases, like, delay, tries } => {
            if rig.parts.is_empty() {
                rig.load(setup);
                rig.load_comparison(setup)?;
                rig.begin()?;
            }
            let tried = triage::try_again(rig, &cases, like.as_deref(), delay, tries)?;
            if let Some(debugger) = debugger.filter(|_| tried.symptom.is_some()) {
                rig.debug(debugger)?;
            }
            return Ok(Reply::Tried(Box::new(tried)));
        }
    }
    Ok(Reply::Done)
}
