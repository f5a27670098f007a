//! All that a run is made of, as plain data that goes to workers and into the run folder, and the same loaded for use.

use crate::baseline::Baseline;
use crate::campaign::Campaign;
use crate::failure::{Failure, warn};
use crate::hooked::Hooked;
use crate::plugin::Roster;
use crate::proxy::Kept;
use midfuzz_core::algorithm::Algorithm;
use midfuzz_core::chart::Chart;
use midfuzz_core::codec::Codec;
use midfuzz_core::conversation::Conversation;
use midfuzz_core::recording::Recording;
use midfuzz_core::script::{Binding, Script};
use midfuzz_formats::{Bundle, Format};
use midfuzz_reports::{Inputs, StoreError};
use midfuzz_statecharts::Statechart;
use midfuzz_testlogic::{Options, Plan, Sequences};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) campaign: Campaign,
    pub(crate) format: Arc<Format>,
    pub(crate) hooks: Option<Hooked>,
    pub(crate) chart: Option<Arc<Statechart>>,
    pub(crate) recordings: Vec<Recording>,
    /// The outputs that unchanged conversations are held against, by name.
    pub(crate) expected: Vec<Recording>,
    /// Once the baseline has run.
    pub(crate) plugins: Roster,
    /// One for each recording, once the baseline has run.
    pub(crate) baselines: Vec<Baseline>,
    /// By conversation, the bindings that were found before its baseline.
    pub(crate) found: BTreeMap<String, Vec<Binding>>,
}

/// A [`Setup`] as named texts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    documents: BTreeMap<String, String>,
    recordings: Vec<Recording>,
}

impl Setup {
    /// Loads the format and the chart that the campaign names. A built-in format brings the chart of its name.
    pub(crate) fn load(campaign: Campaign) -> Result<Setup, Failure> {
        let given = campaign.format.as_deref().filter(|format| !format.eq_ignore_ascii_case(crate::drafting::INFER));
        let loaded = match given {
            _ if campaign.is_system() && given.is_none_or(|name| name.eq_ignore_ascii_case("mqtt")) => {
                Format::from_mfdl("devices.mfdl", crate::system::FORMAT)
            }
            _ => Format::load(given.unwrap_or("raw"), &campaign.folder),
        };
        let format = match loaded {
            Ok(format) => format,
            Err(midfuzz_formats::LoadError::Source(error)) => return Err(error.into()),
            Err(other) => {
                let help = "`midfuzz format list` names the built-in formats";
                return Err(campaign.fault("format", 0, other.to_string(), help));
            }
        };
        warn(format.notes());
        let chart = match campaign.statechart.as_deref() {
            _ if campaign.is_system() => None,
            None => campaign.format.as_deref().and_then(|format| Statechart::builtin(format.split(',').next()?)),
            Some(none) if none.eq_ignore_ascii_case("none") => None,
            Some(spec) => match Statechart::load(spec, &campaign.folder) {
                Ok(chart) => Some(chart),
                Err(midfuzz_statecharts::LoadError::Source(error)) => return Err(error.into()),
                Err(other) => {
                    let help = "name a built-in chart, a YAML, SCXML or XMI file, or `none`";
                    return Err(campaign.fault("statechart", 0, other.to_string(), help));
                }
            },
        };
        let (format, chart) = (Arc::new(format), chart.map(Arc::new));
        let mut setup = Setup {
            campaign,
            format,
            hooks: None,
            chart,
            recordings: Vec::new(),
            expected: Vec::new(),
            plugins: Roster::default(),
            baselines: Vec::new(),
            found: BTreeMap::new(),
        };
        setup.hooks = setup.campaign.uses_hooks().then(|| Hooked::load(&setup)).transpose()?;
        let is_alone = setup.campaign.style() == crate::campaign::Style::Hooked;
        let mut messages = if is_alone { Vec::new() } else { setup.format.messages() };
        if let Some(hooks) = setup.hooks.as_ref().filter(|_| is_alone || !messages.is_empty()) {
            messages.extend_from_slice(&hooks.messages);
        }
        if let Some(chart) = setup.chart.take_if(|_| !crate::drafting::is_wanted(&setup.campaign)) {
            let chart = Arc::unwrap_or_clone(chart).fitted(&messages)?;
            warn(chart.notes());
            setup.chart = Some(Arc::new(chart));
        }
        Ok(setup)
    }

    /// Takes the format that was found. One that is built in brings the chart of its name.
    pub(crate) fn use_format(&mut self, format: Format, builtin: Option<&str>) -> Result<(), Failure> {
        let builtin = builtin.filter(|_| self.campaign.statechart.is_none()).and_then(Statechart::builtin);
        let chart = self.chart.take().map(Arc::unwrap_or_clone).or(builtin);
        let chart = chart.map(|chart| chart.fitted(&format.messages())).transpose()?;
        chart.iter().for_each(|chart| warn(chart.notes()));
        (self.format, self.chart) = (Arc::new(format), chart.map(Arc::new));
        Ok(())
    }

    pub(crate) fn format_name(&self) -> &str {
        if self.campaign.style() == crate::campaign::Style::Hooked { "hooks" } else { self.format.name() }
    }

    pub(crate) fn script(&self, recording: &Recording) -> Script {
        let chart = self.chart.clone().map(|chart| chart as Arc<dyn Chart>);
        let codec = self.hooks.as_ref().map_or(self.format.clone() as Arc<dyn Codec>, |hooks| hooks.codec.clone());
        let script = Script::new(Conversation::frame(recording, &*codec, chart.as_deref()), codec, chart);
        Script { repairs: crate::plugin::repairs(), ..script }
    }

    /// One for each recording, with what its baseline found.
    pub(crate) fn scripts(&self) -> Vec<Script> {
        let mut scripts: Vec<Script> = self.recordings.iter().map(|recording| self.script(recording)).collect();
        if let Some(memo) = scripts.first().map(|first| Arc::new(crate::memo::Memo::of(first.codec.clone()))) {
            scripts.iter_mut().for_each(|script| script.codec = memo.clone());
        }
        for (script, baseline) in scripts.iter_mut().zip(&self.baselines) {
            script.bindings.clone_from(&baseline.bindings);
            if baseline.expected.len() == script.expected.len() {
                script.expected.clone_from(&baseline.expected);
            }
        }
        scripts
    }

    pub(crate) fn options(&self) -> Options {
        let campaign = &self.campaign;
        Options {
            seed: campaign.seed.unwrap_or_default(),
            aims: campaign.tests.clone(),
            dictionary: campaign.dictionary.clone(),
            destructive: campaign.target.is_some() || campaign.destructive,
            sequences: campaign.sequences.clone(),
            ..Options::default()
        }
    }

    pub(crate) fn plan(&self, scripts: &[Script]) -> Result<Plan, Failure> {
        self.plan_with(scripts, self.plugins.algorithms())
    }

    pub(crate) fn plan_with(&self, scripts: &[Script], more: Vec<Arc<dyn Algorithm>>) -> Result<Plan, Failure> {
        let (campaign, mut options) = (&self.campaign, self.options());
        crate::given::add(&mut options, campaign, &conversations(scripts))?;
        let help = "`midfuzz check` shows the states, messages and fields of each conversation";
        // A file that is one message has no order, and a standing proxy changes each message as it passes.
        let is_file = campaign.style() == crate::campaign::Style::Reader;
        let has_order =
            campaign.listen.is_none() && (!is_file || scripts.iter().any(|it| it.conversation.sent().count() > 1));
        let sequences = ((has_order && options.steps.is_none()) || !options.sequences.is_empty())
            .then(|| Sequences::new(scripts, &options))
            .transpose();
        let sequences = sequences.map_err(|(nth, why)| campaign.fault("sequences", nth, why, help))?;
        Plan::with_more(scripts, &options, sequences, more).map_err(|message| campaign.fault("tests", 0, message, help))
    }

    /// Of all that decides what case N is.
    pub(crate) fn fingerprint(&self, plan: &Plan) -> String {
        let chart = self.chart.as_ref().map(|chart| chart.source());
        let of_hooks = self.hooks.iter().flat_map(|hooks| hooks.described.formats.clone());
        let formats = [self.format.bundle()].into_iter().chain(of_hooks);
        let sources: Vec<String> = formats.flat_map(|format| format.files).map(|(_, text)| text).collect();
        format!("{:x}", Sha256::digest(to_json(&(&self.recordings, sources, chart, plan.fingerprint(), &self.plugins))))
    }

    pub(crate) fn pack(&self) -> Packed {
        let mut documents = BTreeMap::from([
            ("campaign".to_owned(), to_json(&self.campaign)),
            ("format".to_owned(), to_json(&self.format.bundle())),
            ("baselines".to_owned(), to_json(&self.baselines)),
        ]);
        documents.extend(self.chart.as_ref().map(|chart| ("statechart".to_owned(), chart.source().to_owned())));
        documents.extend(self.hooks.as_ref().map(|hooks| ("hooks".to_owned(), to_json(&hooks.described))));
        documents.extend((!self.plugins.is_empty()).then(|| ("plugins".to_owned(), to_json(&self.plugins))));
        documents.extend((!self.expected.is_empty()).then(|| ("expected".to_owned(), to_json(&self.expected))));
        Packed { documents, recordings: self.recordings.clone() }
    }

    pub(crate) fn unpack(Packed { documents, recordings }: Packed) -> Result<Setup, Failure> {
        fn read<T: DeserializeOwned>(documents: &BTreeMap<String, String>, name: &str) -> Result<T, Failure> {
            serde_json::from_str(documents.get(name).map_or("", String::as_str)).map_err(|error| damaged(name, error))
        }
        fn damaged(name: &str, why: impl ToString) -> Failure {
            Failure::Usage(format!("the run's stored {name} cannot be read: {}", why.to_string()))
        }
        let format =
            Format::from_bundle(&read::<Bundle>(&documents, "format")?).map_err(|why| damaged("format", why))?;
        let chart = documents.get("statechart").map(|text| Statechart::from_source("statechart", text));
        let chart = chart.transpose().map_err(|why| damaged("statechart", why))?.map(Arc::new);
        let (campaign, mut baselines) =
            (read(&documents, "campaign")?, read::<Vec<Baseline>>(&documents, "baselines")?);
        while baselines.len() < recordings.len() && documents.contains_key(&added_baseline(baselines.len())) {
            baselines.push(read(&documents, &added_baseline(baselines.len()))?);
        }
        let mut setup = Setup {
            campaign,
            format: Arc::new(format),
            hooks: None,
            chart,
            recordings,
            expected: if documents.contains_key("expected") { read(&documents, "expected")? } else { Vec::new() },
            plugins: if documents.contains_key("plugins") { read(&documents, "plugins")? } else { Roster::default() },
            baselines,
            found: BTreeMap::new(),
        };
        if documents.contains_key("hooks") {
            setup.hooks = Some(Hooked::new(read(&documents, "hooks")?, &setup).map_err(|why| damaged("hooks", why))?);
        }
        Ok(setup)
    }

    pub(crate) fn from_store(store: &midfuzz_reports::Store) -> Result<Setup, Failure> {
        let Inputs { recordings, documents } = store.inputs()?;
        Setup::unpack(Packed { documents, recordings })
    }

    /// Gives a run that has begun one more conversation.
    pub(crate) fn add(&mut self, kept: Kept, store: &mut midfuzz_reports::Store) -> Result<(), Failure> {
        let Kept { recording, baseline } = kept;
        store.add_recording(&recording, (&added_baseline(self.recordings.len()), &to_json(&baseline)))?;
        self.recordings.push(recording);
        self.baselines.extend(baseline);
        Ok(())
    }

    pub(crate) fn inputs(&self) -> Inputs {
        let Packed { documents, recordings } = self.pack();
        Inputs { recordings, documents }
    }
}

pub(crate) fn conversations(scripts: &[Script]) -> Vec<&Conversation> {
    scripts.iter().map(|script| &script.conversation).collect()
}

/// The document that holds the baseline of a conversation that was added at this place.
fn added_baseline(at: usize) -> String {
    format!("baseline {}", at + 1)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("settings have text keys and UTF-8 paths")
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        if error.is_bad_input() { Failure::Usage(error.to_string()) } else { Failure::Start(error.to_string()) }
    }
}
