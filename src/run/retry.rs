//! Running stored cases again, so that their new verdicts take the place of the old.

use super::ledger::Ledger;
use super::say;
use crate::documents;
use crate::failure::Failure;
use crate::setup::Setup;
use crate::triage::Ticket;
use crate::worker::{Crew, Judged, Reply, Request, Results, catch_interrupts, out_of_turn};
use midfuzz_core::case::CaseId;
use midfuzz_core::outcome::Verdict;
use midfuzz_reports::Store;

pub(crate) fn retry(store: Store, setup: &Setup, crew: Crew, cases: &[CaseId]) -> Result<Store, Failure> {
    catch_interrupts()?;
    let mut info = store.info()?;
    let (now, files) = (super::describe(setup), documents::tested_files(&setup.campaign));
    let mut note =
        format!("`midfuzz retry` ran {} again at {}", super::count(cases.len() as u64, "case"), documents::now());
    if (&now.target, &now.connect, &files) != (&info.target, &info.connect, &info.files) {
        note += &format!(", against another target: {}", now.target.unwrap_or(now.connect.join(", ")));
        note.extend(files.first().map(|file| format!(" (SHA-256 {})", file.sha256)));
    }
    info.notes.push(note);
    let mut ledger = Ledger::open(store, info, &setup.campaign)?;
    let result = run(&mut ledger, setup, &crew, cases);
    ledger.commit()?;
    super::publish(&ledger.store, setup, &setup.scripts())?;
    result.map(|()| ledger.store)
}

fn run(ledger: &mut Ledger, setup: &Setup, crew: &Crew, cases: &[CaseId]) -> Result<(), Failure> {
    crew.ask(0, &Request::Load(setup.pack(), ledger.findings().to_vec()))?;
    // A run gives up after a long row of inconclusive cases, which is just what these may be. So each is first tried
    // alone, and only one that is delivered goes through a run's watching and triage.
    let mut delivered = Vec::new();
    for id in cases {
        let Some((stored, _)) = ledger.store.outcome(*id)? else { continue };
        let Reply::Asked(outcome) = crew.ask(0, &Request::Ask { case: stored.case, fresh: false })? else {
            return Err(out_of_turn());
        };
        match outcome.verdict {
            Verdict::Pass | Verdict::Fail(_) => delivered.push(Ticket::made(&outcome.case)),
            _ => {
                let outcomes = vec![Judged { outcome: *outcome, revised: true }];
                ledger.enter(Results { outcomes, ..Results::default() });
            }
        }
        ledger.commit_if_due()?;
    }
    work(ledger, crew, &Request::RunAgain(delivered))?;
    work(ledger, crew, &Request::Finish { also: Vec::new(), within: None })?;
    let open: Vec<_> = ledger.findings().iter().filter(|finding| !finding.proved).cloned().collect();
    open.into_iter().try_for_each(|finding| work(ledger, crew, &Request::Prove(Box::new(finding))))
}

fn work(ledger: &mut Ledger, crew: &Crew, request: &Request) -> Result<(), Failure> {
    crew.tell(0, request);
    loop {
        match crew.poll().map(|(_, reply)| reply) {
            _ if crew.is_interrupted() => return Err(Failure::Start("interrupted".into())),
            Some(Reply::Results(results)) => {
                ledger.enter(results).iter().for_each(|new| say(&format!("found {}: {}", new.id(), new.title)));
            }
            Some(Reply::Proved(finding)) => {
                ledger.replace(*finding);
                return Ok(());
            }
            Some(Reply::Done) => return Ok(()),
            Some(Reply::TargetLost(why) | Reply::Broken(why)) => return Err(Failure::Start(why)),
            _ => {}
        }
        ledger.commit_if_due()?;
    }
}
