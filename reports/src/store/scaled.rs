//! The knowledge base's model, with the incidents as it scaled them. A query reads only these, and its few matches.

use super::StoreError;
use super::error::{At, Fault};
use super::knowledge::{Knowledge, attributes, check_size};
use rusqlite::TransactionBehavior;

/// About how many bytes one row of the table holds.
const PART: usize = 28 << 10;

/// One entry in each list for each incident, but for `values`, which has as many for each as the model keeps.
#[derive(Debug, Default, PartialEq)]
pub struct Scaled {
    pub ids: Vec<u64>,
    pub causes: Vec<usize>,
    pub values: Vec<f64>,
}

/// The model as it was given, the names of all attributes, and the incidents.
pub type Trained = (String, Vec<String>, Scaled);

impl Knowledge {
    /// Keeps how to train, and the rest too unless the incidents have changed since `revision`.
    pub fn keep_model(
        &mut self,
        revision: u64,
        training: &str,
        model: &str,
        scaled: &Scaled,
    ) -> Result<(), StoreError> {
        let mut keep = || {
            let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let update = "UPDATE model SET training = ?, trained = CASE WHEN revision = ? THEN ? END";
            db.execute(update, (training, revision, model))?;
            db.execute("DELETE FROM scaled", [])?;
            let (count, mut part) = (scaled.ids.len(), Vec::new());
            let width = scaled.values.len() / count.max(1);
            for at in 0..count {
                part.extend([scaled.ids[at], scaled.causes[at] as u64].into_iter().flat_map(u64::to_le_bytes));
                part.extend(scaled.values[at * width..][..width].iter().flat_map(|value| value.to_le_bytes()));
                if part.len() >= PART || at + 1 == count {
                    db.prepare_cached("INSERT INTO scaled VALUES (NULL, ?, ?)")?.execute((width, &part))?;
                    part.clear();
                }
            }
            db.commit()
        };
        keep().at(&self.path)
    }

    /// `None` if the incidents have changed since a model was kept.
    pub fn model(&self) -> Result<Option<Trained>, StoreError> {
        let read = || {
            let db = self.db.unchecked_transaction()?;
            let Some(model) = db.query_row("SELECT trained FROM model", [], |row| row.get(0))? else { return Ok(None) };
            let parts: Option<i64> = db.query_row("SELECT max(id) FROM scaled", [], |row| row.get(0))?;
            let values = Vec::with_capacity(parts.unwrap_or(0).clamp(0, 1 << 12) as usize * PART / 7);
            let mut scaled = Scaled { values, ..Scaled::default() };
            let mut select = db.prepare("SELECT width, incidents FROM scaled ORDER BY id")?;
            let mut parts = select.query([])?;
            while let Some(part) = parts.next()? {
                let (width, words): (u16, _) = (part.get(0)?, part.get_ref(1)?.as_blob().unwrap_or_default());
                for row in words.as_chunks::<8>().0.chunks_exact(2 + usize::from(width)) {
                    scaled.ids.push(u64::from_le_bytes(row[0]));
                    scaled.causes.push(u64::from_le_bytes(row[1]) as usize);
                    scaled.values.extend(row[2..].iter().map(|word| f64::from_le_bytes(*word)));
                }
                check_size(scaled.ids.len(), width.into())?;
            }
            Ok::<_, Fault>(Some((model, attributes(&db)?, scaled)))
        };
        read().at(&self.path)
    }
}
