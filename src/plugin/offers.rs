//! The cases that a program offers for each message, asked for once and then kept as plain data.

use super::remote::Remote;
use super::speech::{self, AsAlgorithm, Cases};
use midfuzz_core::Bytes;
use midfuzz_core::algorithm::{Algorithm, Site};
use midfuzz_core::case::{Change, Edit};
use midfuzz_core::path::Path;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// For one message.
const MOST_CASES: usize = 65_536;
const MOST_EDITS: usize = 64;

/// By the field of each case's first edit.
type ByField = BTreeMap<Path, Vec<Vec<(Path, Change)>>>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offers {
    name: String,
    version: u32,
    about: AsAlgorithm,
    /// By a digest of the message.
    messages: BTreeMap<String, ByField>,
}

/// [`Offers`] as an algorithm.
pub(super) struct Offered {
    /// Has the name. If there is a program to ask, `state` has the newer messages.
    first: Arc<Offers>,
    source: Option<(Arc<Remote>, u64)>,
    state: Mutex<State>,
}

struct State {
    offers: Arc<Offers>,
    /// The last message and its digest, as a plan goes through one message's sites together.
    last: Option<(Bytes, String)>,
}

impl Offered {
    pub(super) fn stored(offers: Arc<Offers>) -> Offered {
        Offered { first: offers.clone(), source: None, state: Mutex::new(State { offers, last: None }) }
    }

    /// `None` if the program is no algorithm.
    pub(super) fn asking(remote: &Arc<Remote>, seed: u64) -> Option<Offered> {
        let (hello, mut about) = (&remote.hello, remote.hello.algorithm.clone()?);
        about.summary = speech::tame(&about.summary);
        let offers = Offers { name: hello.name.clone(), version: hello.version, about, messages: BTreeMap::new() };
        Some(Offered { source: Some((remote.clone(), seed)), ..Offered::stored(Arc::new(offers)) })
    }

    pub(super) fn offers(&self) -> Arc<Offers> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).offers.clone()
    }

    fn with_cases<T: Default>(&self, site: &Site, read: impl FnOnce(&[Vec<(Path, Change)>]) -> T) -> T {
        let State { offers, last } = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(bytes, _)| !std::ptr::eq::<[u8]>(&**bytes, &**site.bytes));
        let (_, key) = last.get_or_insert_with(|| {
            let digest = Sha256::new().chain_update(&*site.message.name).chain_update([0]).chain_update(site.bytes);
            (site.bytes.clone(), format!("{:.32x}", digest.finalize()))
        });
        if let Some((remote, seed)) = self.source.as_ref().filter(|_| !offers.messages.contains_key(key)) {
            Arc::make_mut(offers).messages.insert(key.clone(), ask(remote, *seed, site));
        }
        offers.messages.get(key).and_then(|fields| fields.get(site.path)).map(|cases| read(cases)).unwrap_or_default()
    }
}

/// A lapse leaves one case, at the site that was the first to be asked about, which says what happened.
fn ask(remote: &Remote, seed: u64, site: &Site) -> ByField {
    let request = json!({"request": "cases", "seed": seed, "message": speech::message(site.message, site.bytes, None)});
    let take = |Cases { cases }| {
        let mut fields = ByField::new();
        if cases.len() > MOST_CASES || cases.iter().any(|edits| edits.is_empty() || edits.len() > MOST_EDITS) {
            return Err(format!("a message may have {MOST_CASES} cases, each of 1 to {MOST_EDITS} edits"));
        }
        for edits in cases {
            let edits = edits.into_iter().map(|edit| edit.change(site.message)).collect::<Result<Vec<_>, _>>()?;
            fields.entry(edits[0].0.clone()).or_default().push(edits);
        }
        Ok(fields)
    };
    let unmade = |reason| [(site.path.clone(), vec![vec![(site.path.clone(), Change::Unmade(reason))]])].into();
    remote.ask(request, take).unwrap_or_else(unmade)
}

impl Algorithm for Offered {
    fn name(&self) -> &str {
        &self.first.name
    }

    fn version(&self) -> u32 {
        self.first.version
    }

    fn summary(&self) -> &str {
        &self.first.about.summary
    }

    fn cwes(&self) -> &[u32] {
        &self.first.about.cwes
    }

    fn count(&self, site: &Site) -> u64 {
        self.with_cases(site, |cases| cases.len() as u64)
    }

    fn edits(&self, site: &Site, index: u64) -> Vec<Edit> {
        let edit =
            |(path, change): &(Path, Change)| Edit { step: site.step, path: path.clone(), change: change.clone() };
        self.with_cases(site, |cases| cases.get(index as usize).into_iter().flatten().map(edit).collect())
    }
}
