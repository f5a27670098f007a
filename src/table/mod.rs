//! Reading a user's table, row by row: CSV with a header, JSON objects one to a line, or JSON arrays of them.

mod cell;

pub(crate) use cell::{column_name, is_gap, label, looks_numeric, number, time};

use crate::failure::Failure;
use serde_json::Value;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

const MOST_BYTES: u64 = 256 << 20;
/// In a stream that has no end.
const LONGEST_LINE: u64 = 1 << 20;

pub(crate) struct Row {
    /// `FILE:LINE`, or `FILE, record N`.
    pub(crate) place: String,
    /// By their columns' names, in lower case. Nested keys are joined with dots.
    pub(crate) cells: Vec<(Rc<str>, String)>,
    /// Its numbers are JSON's, and so have decimal points.
    pub(crate) is_json: bool,
}

impl Row {
    /// The cell in the first of these columns that the row has.
    pub(crate) fn get(&self, names: &[&str]) -> Option<&str> {
        let cell = |name: &&str| self.cells.iter().find(|(column, _)| **column == **name);
        names.iter().find_map(cell).map(|(_, text)| &**text)
    }

    pub(crate) fn fault(&self, message: impl std::fmt::Display) -> Failure {
        Failure::Usage(format!("{}: {message}", self.place))
    }
}

/// After a bad row the next can still be read. A `Failure::Start` is the end.
pub(crate) type Rows = Box<dyn Iterator<Item = Result<Row, Failure>>>;

/// Refuses more than a limit: in all, or for a live stream in one line.
struct Bounded {
    inner: Box<dyn Read>,
    count: u64,
    live: bool,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.inner.read(buffer)?;
        self.count = if self.live && buffer[..size].contains(&b'\n') { 0 } else { self.count + size as u64 };
        match self.live {
            true if self.count > LONGEST_LINE => Err(io::Error::other("a line is over the limit of 1 MB")),
            false if self.count > MOST_BYTES => Err(too_large()),
            _ => Ok(size),
        }
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("it is over the limit of {} MB", MOST_BYTES >> 20))
}

pub(crate) fn unreadable(name: impl std::fmt::Display, error: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("cannot read {name}: {error}"))
}

/// As UTF-8, if a byte-order mark names its encoding. `-` is standard input.
pub(crate) fn open(path: &Path, live: bool) -> io::Result<impl BufRead + use<>> {
    let inner: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else if !live && path.metadata()?.len() > MOST_BYTES {
        return Err(too_large());
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(Bounded { inner, count: 0, live })))
}

/// Visits every row of a file that has at least one.
pub(crate) fn each_row(path: &Path, mut visit: impl FnMut(Row) -> Result<(), Failure>) -> Result<(), Failure> {
    let bad_input = |failure: Failure| Failure::Usage(failure.to_string());
    let mut rows = rows(path, false)?.peekable();
    if rows.peek().is_none() {
        return Err(Failure::Usage(format!("{} has no rows", path.display())));
    }
    while let Some(row) = rows.next().transpose().map_err(bad_input)? {
        let first = row.cells.iter().map(|(_, text)| text.to_lowercase()).find(|text| !text.is_empty());
        let is_total = |first: String| ["total", "totals", "sum", "grand total"].contains(&first.trim_end_matches(':'));
        if !row.is_json && row.cells.len() > 1 && rows.peek().is_none() && first.is_some_and(is_total) {
            return Err(row.fault("the last row looks like a total; delete it"));
        }
        visit(row)?;
    }
    Ok(())
}

/// With `live`, each row comes as soon as it has been written, and there may be any number.
pub(crate) fn rows(path: &Path, live: bool) -> Result<Rows, Failure> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let (mut input, mut start) = (open(path, live).map_err(|error| unreadable(&name, error))?, Vec::new());
    while start.trim_ascii().is_empty() {
        if input.read_until(b'\n', &mut start).map_err(|error| unreadable(&name, error))? == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
    }
    let first = start.trim_ascii().to_vec();
    let input = io::Cursor::new(start).chain(input);
    match first[0] {
        b'{' if serde_json::from_slice(&first).is_ok_and(|value| wrapped(&value).is_none()) => {
            Ok(json_lines(input, name))
        }
        b'{' | b'[' => json(input.take(MOST_BYTES), name),
        _ if first.starts_with(b"```") => {
            Err(Failure::Usage(format!("{name}:1: this is a code fence; delete it, and the one at the end")))
        }
        _ if first.starts_with(b"//") => {
            Err(Failure::Usage(format!("{name}:1: JSON and CSV have no comments; delete this one")))
        }
        _ if first.starts_with(b"sep=") => {
            Err(Failure::Usage(format!("{name}:1: delete the `sep=` line; the header shows the separator")))
        }
        _ => csv(input, &first, name),
    }
}

/// Ends each line with LF, and puts a space in an empty one. The CSV reader numbers only such lines rightly.
struct Numbered<R> {
    inner: R,
    last: u8,
    ready: VecDeque<u8>,
}

impl<R: Read> Read for Numbered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() {
            let size = self.inner.read(buffer)?;
            if size == 0 {
                break;
            }
            for &byte in &buffer[..size] {
                match (std::mem::replace(&mut self.last, byte), byte) {
                    (b'\r', b'\n') => {}
                    (b'\r' | b'\n', b'\r' | b'\n') => self.ready.extend(b" \n"),
                    (_, b'\r') => self.ready.push_back(b'\n'),
                    _ => self.ready.push_back(byte),
                }
            }
        }
        self.ready.read(buffer)
    }
}

fn csv(input: impl Read + 'static, first: &[u8], name: String) -> Result<Rows, Failure> {
    let header = first.split(|byte| *byte == b'\r').next().unwrap_or_default();
    let unquoted: Vec<u8> = header.split(|byte| *byte == b'"').step_by(2).flatten().copied().collect();
    let separator = b"\t;,".iter().max_by_key(|it| unquoted.iter().filter(|byte| byte == it).count());
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(*separator.unwrap_or(&b',')).has_headers(false).flexible(true);
    let place = move |position: Option<&csv::Position>| format!("{name}:{}", position.map_or(1, csv::Position::line));
    let record = move |record: csv::Result<csv::StringRecord>| match record {
        Ok(record) => Ok((place(record.position()), record.iter().map(unquote).collect::<Vec<_>>())),
        Err(error) if error.is_io_error() => {
            Err(Failure::Start(format!("cannot read {}: {error}", place(None).trim_end_matches(":1"))))
        }
        Err(error) => {
            Err(Failure::Usage(format!("{}: this is not UTF-8 text; save the file as UTF-8", place(error.position()))))
        }
    };
    let is_filled = |record: &Result<(String, Vec<String>), Failure>| !matches!(record, Ok((_, cells)) if cells.iter().all(String::is_empty));
    let mut records = reader
        .from_reader(Numbered { inner: input, last: b'\n', ready: VecDeque::new() })
        .into_records()
        .map(record)
        .filter(is_filled);
    let Some((place, header)) = records.next().transpose()? else { return Ok(Box::new(std::iter::empty())) };
    let header: Vec<Rc<str>> = header.iter().map(|name| column_name(name).into()).collect();
    let hint = "the first line must name the columns, with no title above it";
    if let Some(twice) = repeated(header.iter().filter(|name| !name.is_empty())) {
        return Err(Failure::Usage(format!("{place}: two columns are named `{twice}`; {hint}")));
    } else if header.iter().all(|name| name.is_empty() || looks_numeric(name)) {
        return Err(Failure::Usage(format!("{place}: these are numbers; {hint}")));
    }
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    Ok(Box::new(records.map(move |record| {
        let (place, cells) = record?;
        let is_stray =
            |(at, text): &(usize, &String)| !text.is_empty() && header.get(*at).is_none_or(|name| name.is_empty());
        if let Some((at, _)) = cells.iter().enumerate().find(is_stray) {
            let why = format!(
                "column {} has a value and no name; {hint}, and a value with a separator in it needs quotes",
                at + 1
            );
            return Err(Failure::Usage(format!("{place}: {why}")));
        } else if cells.len() < named {
            let count = cells.len();
            return Err(Failure::Usage(format!(
                "{place}: this row has {count} of the {named} columns; a gap needs its separator"
            )));
        }
        Ok(Row {
            place,
            cells: header.iter().cloned().zip(cells).filter(|(name, _)| !name.is_empty()).collect(),
            is_json: false,
        })
    })))
}

/// Quotes are still there if a space came before them.
fn unquote(cell: &str) -> String {
    let inner = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"')?.strip_suffix('"'));
    inner.map_or_else(|| cell.trim().to_owned(), |inner| inner.replace("\"\"", "\""))
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a Rc<str>>) -> Option<&'a Rc<str>> {
    let mut seen = std::collections::HashSet::new();
    names.find(|name| !seen.insert(*name))
}

/// The list in a document such as `{"rows": [{...}]}`.
fn wrapped(value: &Value) -> Option<&Vec<Value>> {
    let mut lists = value.as_object()?.values().filter_map(Value::as_array);
    lists.next().filter(|list| list.first().is_some_and(Value::is_object) && lists.next().is_none())
}

fn json_lines(input: impl BufRead + 'static, name: String) -> Rows {
    Box::new(input.split(b'\n').zip(1..).filter_map(move |(line, number): (_, u64)| {
        let line = match line {
            Ok(line) => Some(line).filter(|line| !line.trim_ascii().is_empty())?,
            Err(error) => return Some(Err(Failure::Start(format!("cannot read {name}: {error}")))),
        };
        let place = format!("{name}:{number}");
        Some(match serde_json::from_slice(&line) {
            Ok(value) => object(&value, place),
            Err(error) => {
                Err(Failure::Usage(format!("{place}: bad JSON: {}", error.to_string().replace("line 1 ", ""))))
            }
        })
    }))
}

fn json(input: impl Read, name: String) -> Result<Rows, Failure> {
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_reader(input).into_iter::<Value>() {
        let value = value.map_err(|error| Failure::Usage(format!("{name}: bad JSON: {error}")))?;
        for record in value.as_array().or(wrapped(&value)).map_or(std::slice::from_ref(&value), |list| list) {
            rows.push(object(record, format!("{name}, record {}", rows.len() + 1)));
        }
    }
    Ok(Box::new(rows.into_iter()))
}

fn object(value: &Value, place: String) -> Result<Row, Failure> {
    fn flatten(name: &str, value: &Value, cells: &mut Vec<(Rc<str>, String)>) {
        let text = match value {
            Value::Object(inner) => {
                return inner.iter().for_each(|(key, value)| flatten(&format!("{name}.{}", key.trim()), value, cells));
            }
            Value::Null => String::new(),
            Value::String(text) => text.trim().into(),
            other => other.to_string(),
        };
        cells.push((column_name(name).into(), text));
    }
    let mut row = Row { place, cells: Vec::new(), is_json: true };
    let keys = value.as_object().ok_or_else(|| row.fault(r#"expected an object, such as {"name": value}"#))?;
    keys.iter().for_each(|(key, value)| flatten(key, value, &mut row.cells));
    match repeated(row.cells.iter().map(|(name, _)| name)) {
        Some(twice) => Err(row.fault(format!("two keys are named `{twice}`"))),
        None => Ok(row),
    }
}
