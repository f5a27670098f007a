//! Importers: each turns another language's description into MFDL, which is then loaded as any other. A run stores
//! that MFDL, so it opens whatever later becomes of the importer.

mod asn1;
mod grammar;
mod kaitai;
mod xsd;

use crate::draft::Draft;
use crate::{LoadError, mfdl};
use midfuzz_core::text::SourceError;
use std::path::Path;

/// One language. A new one is a module, and a line in [`IMPORTERS`].
struct Importer {
    /// In lower case, with no dot.
    extensions: &'static [&'static str],
    import: fn(&Request) -> Result<Imported, LoadError>,
}

const IMPORTERS: &[Importer] = &[
    // ABNF and EBNF
    Importer { extensions: grammar::EXTENSIONS, import: grammar::import },
    // XML Schema
    Importer { extensions: &["xsd", "wsdl"], import: xsd::import },
    // ASN.1
    asn1::IMPORTER,
    // Kaitai Struct
    Importer { extensions: &["ksy"], import: kaitai::import },
];

pub(crate) struct Request<'a> {
    /// The files that the user named, the main one first.
    pub(crate) files: Vec<&'a str>,
    /// The rule, type or element that is one message.
    pub(crate) root: Option<&'a str>,
    /// What the names of files are relative to.
    pub(crate) base: &'a Path,
}

impl Request<'_> {
    pub(crate) fn read(&self, file: &str) -> Result<String, LoadError> {
        mfdl::read(&self.base.join(file)).map_err(|why| LoadError::Other(format!("cannot read {file}: {why}")))
    }
}

pub(crate) struct Imported {
    /// A `<format>` element.
    pub(crate) format: Draft,
    /// Each thing in the description that the MFDL does not express, with its place.
    pub(crate) notes: Vec<SourceError>,
}

/// `None` if the main file is in no language that is imported. `names` is one file, or several joined by commas.
pub(crate) fn import(names: &str, root: Option<&str>, base: &Path) -> Option<Result<Imported, LoadError>> {
    let files = if base.join(names).is_file() { vec![names] } else { names.split(',').collect() };
    let carried = files.len() > 1 && files[0].eq_ignore_ascii_case(xsd::CARRIER);
    let extension = Path::new(files[usize::from(carried)]).extension()?.to_str()?.to_lowercase();
    let importer = IMPORTERS.iter().find(|importer| importer.extensions.contains(&&*extension))?;
    Some((importer.import)(&Request { files, root, base }))
}
