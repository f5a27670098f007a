//! Incidents from a user's table: every column of numbers is an attribute.

use super::Attributes;
use crate::failure::Failure;
use crate::run::say;
use crate::table::{self, Row, column_name};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

const NAME: &[&str] = &["incident", "id"];
const CAUSE: &[&str] = &["cause", "label"];
const REMEDY: &[&str] = &["remedy"];
const TIME: &[&str] = &["time", "timestamp", "date"];

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Dialect {
    /// A column that is no attribute; may be repeated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Numbers in CSV are written as 12,5
    #[arg(long)]
    decimal_comma: bool,
}

#[derive(Default)]
pub(crate) struct Described {
    /// Where it came from.
    pub(crate) place: String,
    pub(crate) name: Option<String>,
    pub(crate) cause: Option<String>,
    pub(crate) remedy: Option<String>,
    pub(crate) time: Option<String>,
    pub(crate) attributes: Attributes,
}

/// Reads the rows of one table. A column of text is left out; text among numbers is an error.
pub(crate) struct Reader<'a> {
    dialect: &'a Dialect,
    /// For each column that has had a value: `None` for numbers, or else why its first text is not one.
    columns: HashMap<Rc<str>, Option<Failure>>,
    ignored: Vec<String>,
}

impl<'a> Reader<'a> {
    /// `numeric` are the columns that are known to hold numbers.
    pub(crate) fn new(dialect: &'a Dialect, numeric: &[&str]) -> Reader<'a> {
        let ignored = dialect.ignore.iter().map(|name| column_name(name));
        let ignored = ignored.chain([NAME, CAUSE, REMEDY, TIME].concat().into_iter().map(String::from)).collect();
        Reader { dialect, columns: numeric.iter().map(|name| ((*name).into(), None)).collect(), ignored }
    }

    pub(crate) fn row(&mut self, row: &Row) -> Result<Described, Failure> {
        let mut attributes = Attributes::new();
        for (name, text) in &row.cells {
            if table::is_gap(text) || self.ignored.iter().any(|ignored| **ignored == **name) {
                continue;
            }
            let number = table::number(text, self.dialect.decimal_comma && !row.is_json);
            let fault = |why| row.fault(format!("`{name}`: {why}\nhelp: `--ignore` leaves a column out"));
            match (number, self.columns.get(name)) {
                (Ok(_), Some(Some(earlier))) => return Err(earlier.clone()),
                (Ok(number), known) => {
                    if known.is_none() {
                        self.columns.insert(name.clone(), None);
                    }
                    attributes.insert(name.to_string(), number);
                }
                (Err(why), Some(None)) => return Err(fault(why)),
                (Err(why), None) if table::looks_numeric(text) => return Err(fault(why)),
                (Err(why), None) => _ = self.columns.insert(name.clone(), Some(fault(why))),
                (Err(_), Some(Some(_))) => {}
            }
        }
        let text = |names| row.get(names).map(table::label).filter(|text| !text.is_empty());
        let (name, cause, remedy, time) = (text(NAME), text(CAUSE), text(REMEDY), text(TIME));
        Ok(Described { place: row.place.clone(), name, cause, remedy, time, attributes })
    }

    /// Rows that name the same incident, wherever they stand, are one: each attribute is the mean of those that it has.
    pub(crate) fn file(mut self, path: &Path) -> Result<Vec<Described>, Failure> {
        let (mut all, mut named) = (Vec::new(), BTreeMap::<String, Vec<Described>>::new());
        table::each_row(path, |row| {
            let described = self.row(&row)?;
            match described.name.clone() {
                Some(name) => named.entry(name).or_default().push(described),
                None => all.push(described),
            }
            Ok(())
        })?;
        let mut named = Vec::from_iter(named);
        named.sort_by_key(|(name, _)| name.parse::<u64>().ok());
        all.extend(named.into_iter().map(|(_, rows)| merge(rows)).collect::<Result<Vec<_>, _>>()?);
        if let Some(empty) = all.iter().find(|described| described.attributes.is_empty()) {
            return Err(Failure::Usage(format!("{}: this incident has no number to describe it", empty.place)));
        }
        let mut texts: Vec<&str> =
            self.columns.iter().filter(|(_, text)| text.is_some()).map(|(name, _)| &**name).collect();
        texts.sort_unstable();
        if !texts.is_empty() {
            say(&format!("warning: {}: left out the columns of text: {}", path.display(), texts.join(", ")));
        }
        Ok(all)
    }
}

fn merge(rows: Vec<Described>) -> Result<Described, Failure> {
    let (mut merged, mut values) = (Described::default(), BTreeMap::<String, Vec<f64>>::new());
    for Described { place, name, cause, remedy, attributes, .. } in rows {
        if let Some((one, other)) =
            merged.cause.as_ref().zip(cause.as_ref()).filter(|(a, b)| !a.eq_ignore_ascii_case(b))
        {
            let name = name.unwrap_or_default();
            return Err(Failure::Usage(format!("{place}: incident `{name}` has two causes, `{one}` and `{other}`")));
        }
        attributes.into_iter().for_each(|(name, value)| values.entry(name).or_default().push(value));
        merged = Described {
            place,
            name,
            cause: merged.cause.or(cause),
            remedy: merged.remedy.or(remedy),
            ..Described::default()
        };
    }
    for (name, mut values) in values {
        values.sort_by(f64::total_cmp);
        merged.attributes.insert(name, values.iter().sum::<f64>() / values.len() as f64);
    }
    Ok(merged)
}
