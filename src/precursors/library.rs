//! A knowledge base that is ready to be asked: its incidents, with the model that was trained on them.

use super::Attributes;
use crate::failure::Failure;
use midfuzz_reports::{Clue, Incident, Knowledge, Nearest, Similar};
use midfuzz_testlogic::cause::{Evidence, Incidents, Index, Match, Model, NORMAL, Training};

pub(crate) struct Library {
    incidents: Vec<Incident>,
    index: Index,
}

/// One that is added now.
pub(crate) fn incident(cause: &str, source: &str, origin: &str) -> Incident {
    let cause = if cause.eq_ignore_ascii_case(NORMAL) { NORMAL } else { cause };
    let added = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    Incident { cause: cause.into(), source: source.into(), origin: origin.into(), added, ..Incident::default() }
}

impl Library {
    /// Trains as `training` says. With none, it trains only if the incidents have changed, and then as it last did.
    /// The inner error says why there is nothing to rank by.
    pub(crate) fn open(
        knowledge: &mut Knowledge,
        training: Option<Training>,
    ) -> Result<Result<Library, String>, Failure> {
        let recalled = knowledge.recall()?;
        let causes = recalled.incidents.iter().map(|incident| &*incident.cause);
        let table = Incidents::new(recalled.attributes, recalled.values, causes);
        let stored = recalled.model.filter(|_| training.is_none()).and_then(|model| serde_json::from_str(&model).ok());
        let model = match stored {
            Some(model) => model,
            None => {
                let is_asked = training.is_some();
                let training = training.or_else(|| serde_json::from_str(&recalled.training?).ok()).unwrap_or_default();
                let model = match Model::train(&table, &training) {
                    Ok(model) => model,
                    Err(why) => return Ok(Err(why)),
                };
                let [training, text] = [serde_json::json!(training), serde_json::json!(model)].map(|it| it.to_string());
                // A knowledge base that cannot be written can still be asked.
                knowledge
                    .keep_model(recalled.revision, &training, &text)
                    .or_else(|error| if is_asked { Err(error) } else { Ok(()) })?;
                model
            }
        };
        Ok(Ok(Library { incidents: recalled.incidents, index: Index::new(model, table) }))
    }

    pub(crate) fn model(&self) -> &Model {
        self.index.model()
    }

    pub(crate) fn nearest(&self, attributes: &Attributes, most: usize) -> Nearest {
        let (ranking, model) = (self.index.rank(attributes, most), self.model());
        let clues = |all: Vec<Evidence>| {
            all.into_iter()
                .map(|Evidence { attribute, value, known, usual, .. }| Clue { attribute, value, known, usual })
                .collect()
        };
        let similar = |Match { row, score, alike, unlike, .. }| {
            let Incident { id, cause, remedy, source, .. } = self.incidents[row].clone();
            Similar { incident: id, cause, remedy, source, score, alike: clues(alike), unlike: clues(unlike) }
        };
        let matches: Vec<Similar> = ranking.matches.into_iter().map(similar).collect();
        Nearest {
            cause: matches.first().filter(|_| ranking.known).map(|first| first.cause.clone()),
            measure: model.measure.name().into(),
            threshold: model.threshold,
            normal: ranking.normal,
            gaps: ranking.gaps,
            matches,
        }
    }
}
