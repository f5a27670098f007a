//! A knowledge base that is ready to be asked: its incidents, with the model that was trained on them.

use super::Attributes;
use crate::failure::Failure;
use midfuzz_reports::{Clue, Incident, Knowledge, Nearest, Scaled, Similar};
use midfuzz_testlogic::cause::{Evidence, Incidents, Index, Match, Model, NORMAL, Training, value_of};

pub(crate) struct Library {
    knowledge: Knowledge,
    /// Of the incident in each row of the index.
    ids: Vec<u64>,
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
        mut knowledge: Knowledge,
        training: Option<Training>,
    ) -> Result<Result<Library, String>, Failure> {
        if training.is_none()
            && let Some((model, names, Scaled { ids, causes, values })) = knowledge.model()?
            && let Some(index) =
                serde_json::from_str(&model).ok().and_then(|it| Index::restore(it, names, causes, values))
        {
            return Ok(Ok(Library { knowledge, ids, index }));
        }
        let (recalled, is_asked) = (knowledge.recall()?, training.is_some());
        let causes = recalled.incidents.iter().map(|incident| &*incident.cause);
        let table = Incidents::new(recalled.attributes, recalled.values, causes);
        let training = training.or_else(|| serde_json::from_str(&recalled.training?).ok()).unwrap_or_default();
        let index = match Model::train(&table, &training) {
            Ok(model) => Index::new(model, table),
            Err(why) => return Ok(Err(why)),
        };
        let [training, model] =
            [serde_json::json!(training), serde_json::json!(index.model())].map(|it| it.to_string());
        let (ids, (causes, values)) = (recalled.incidents.iter().map(|incident| incident.id).collect(), index.scaled());
        let scaled = Scaled { ids, causes: causes.into(), values: values.into() };
        // A knowledge base that cannot be written can still be asked.
        knowledge
            .keep_model(recalled.revision, &training, &model, &scaled)
            .or_else(|error| if is_asked { Err(error) } else { Ok(()) })?;
        Ok(Ok(Library { knowledge, ids: scaled.ids, index }))
    }

    pub(crate) fn model(&self) -> &Model {
        self.index.model()
    }

    /// An incident that has been removed since the library was opened is no match.
    pub(crate) fn nearest(&self, attributes: &Attributes, most: usize) -> Result<Nearest, Failure> {
        let (ranking, model) = (self.index.rank(attributes, most), self.model());
        let matches = ranking.matches.into_iter().map(|it| self.similar(it)).collect::<Result<Vec<_>, _>>()?;
        Ok(Nearest {
            cause: matches.first().and_then(Option::as_ref).filter(|_| ranking.known).map(|first| first.cause.clone()),
            measure: model.measure.name().into(),
            threshold: model.threshold,
            normal: ranking.normal,
            gaps: ranking.gaps,
            matches: matches.into_iter().flatten().collect(),
        })
    }

    fn similar(&self, Match { row, score, alike, unlike, .. }: Match) -> Result<Option<Similar>, Failure> {
        let mut recalled = self.knowledge.recall_one(self.ids[row])?;
        let known = recalled.attributes.into_iter().zip(recalled.values).filter(|(_, value)| !value.is_nan()).collect();
        let clue = |Evidence { attribute, value, usual, .. }| Clue {
            known: value_of(&attribute, &known),
            attribute,
            value,
            usual,
        };
        let [alike, unlike] = [alike, unlike].map(|all| all.into_iter().map(clue).collect());
        let similar = |Incident { id, cause, remedy, source, .. }| Similar {
            incident: id,
            cause,
            remedy,
            source,
            score,
            alike,
            unlike,
        };
        Ok(recalled.incidents.pop().map(similar))
    }
}
