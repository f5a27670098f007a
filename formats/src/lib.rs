//! MFDL, its codec and the built-in formats of midfuzz. `mfdl` turns files into the format model of `core`, and
//! `codec` runs any model. The built-in formats are MFDL files: no code here knows a protocol, a socket or a case.

mod builtin;
mod codec;
mod draft;
pub mod hooks;
mod import;
pub mod infer;
mod mfdl;
pub mod show;
mod tag;

pub use builtin::{Builtin, builtins};

use midfuzz_core::Name;
use midfuzz_core::text::{SourceError, suggest};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

/// The XML Schema of MFDL, for editors.
pub const SCHEMA: &str = include_str!("../mfdl.xsd");

/// A format that is ready to use. Cheap to clone.
#[derive(Clone)]
pub struct Format {
    name: String,
    port: Option<u16>,
    program: Arc<codec::Program>,
    bundle: Arc<Bundle>,
    notes: Arc<[SourceError]>,
}

/// All that a format was loaded from, so that it can be loaded again with no other file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bundle {
    pub root: Option<String>,
    /// Names and texts, the main file first.
    pub files: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("{0}")]
    Other(String),
}

impl Format {
    /// `spec` is the name of a built-in format in any letter case, or a file relative to `base`. `#ROOT` after either
    /// names the type that is one message. A file in another language than MFDL, known by its extension, is imported.
    pub fn load(spec: &str, base: &Path) -> Result<Format, LoadError> {
        let (name, root) = match spec.rsplit_once('#') {
            Some((name, root)) if !base.join(spec).is_file() => (name, Some(root.to_owned())),
            _ => (spec, None),
        };
        if let Some(imported) = import::import(name, root.as_deref(), base) {
            let import::Imported { format, notes } = imported?;
            let stem = Path::new(name.split(',').next().unwrap_or(name)).file_stem().unwrap_or_default();
            let format = Format::from_mfdl(&format!("{}.mfdl", stem.display()), &format.to_string())?;
            return Ok(Format { notes: notes.into(), ..format });
        }
        let main = match builtin::find(name) {
            Some(builtin) => builtin::file_name(builtin.name),
            None if name.contains(['.', '/']) || base.join(name).is_file() => name.to_owned(),
            None => {
                let help = suggest(name, builtins().iter().map(|builtin| builtin.name));
                return Err(LoadError::Other(format!("`{name}` is neither a built-in format nor a file ({help})")));
            }
        };
        mfdl::load(&main, root, &|name| builtin_source(name).map_or_else(|| mfdl::read(&base.join(name)), Ok))
    }

    /// MFDL that is in no file, and so can include built-in formats alone. Errors call it `name`.
    pub fn from_mfdl(name: &str, text: &str) -> Result<Format, LoadError> {
        mfdl::load(name, None, &|file| Ok(builtin_source(file).unwrap_or_else(|| text.to_owned())))
    }

    /// What an imported description says and this format does not, each with its place.
    pub fn notes(&self) -> &[SourceError] {
        &self.notes
    }

    pub fn from_bundle(bundle: &Bundle) -> Result<Format, LoadError> {
        let (main, _) = bundle.files.first().ok_or(LoadError::Other("the saved format has no file".into()))?;
        mfdl::load(main, bundle.root.clone(), &|name| {
            let file = bundle.files.iter().find(|(known, _)| known == name);
            file.map(|(_, text)| text.clone()).ok_or_else(|| "it was not saved with the format".into())
        })
    }

    pub fn bundle(&self) -> Bundle {
        Bundle::clone(&self.bundle)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The port that the protocol usually has.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Whether a message can name a port for another channel.
    pub fn announces_ports(&self) -> bool {
        self.program.announces_ports()
    }

    /// The names that messages can have. Empty if their content names them.
    pub fn messages(&self) -> Vec<Name> {
        self.program.message_names().unwrap_or_default()
    }
}

fn builtin_source(file: &str) -> Option<String> {
    builtins().iter().find(|it| builtin::file_name(it.name) == file).map(|it| it.source.to_owned())
}

impl std::fmt::Debug for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Format").field(&self.name).finish()
    }
}
