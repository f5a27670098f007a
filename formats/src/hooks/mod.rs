//! Formats from C types: the hooks of a program, read from its debug information so that they match the compiler.
//! `binary` finds the files, `dwarf` the types and `notes` what the user said of them; `layout` puts these together
//! as fields, and `write` spells those in MFDL.

mod binary;
mod ctype;
mod dwarf;
mod layout;
mod notes;
mod write;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

/// The hooks of a program, in the order of their names, and the format of their messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hooks {
    pub mfdl: String,
    pub hooks: Vec<HookLayout>,
}

/// What the shim must know of a hooked object. Offsets count from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HookLayout {
    pub name: String,
    /// 0 for a buffer or a string.
    pub size: usize,
    /// Bytes to leave alone, in order: every pointer, followed or not, padding, and members that the user keeps.
    pub keep: Vec<Range<usize>>,
    pub follow: Vec<Follow>,
    /// Changes with the type.
    pub signature: String,
}

/// A pointer whose elements are part of the message, and the field that counts them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Follow {
    pub pointer: usize,
    pub length: usize,
    pub length_size: usize,
    pub element_size: usize,
    /// A flexible array member: the elements stand at `pointer` itself.
    #[serde(default)]
    pub flexible: bool,
}

/// The hooks of a program, and of the libraries of its own that it loads.
pub fn read(binary: &Path) -> Result<Hooks, String> {
    let mut found = BTreeMap::<String, (HookLayout, String, String)>::new();
    let mut described = false;
    for module in binary::modules(binary)? {
        let within = |error: String| format!("{}: {error}", module.path.display());
        let Some(hooks) = dwarf::hooks(&module).map_err(within)? else { continue };
        described = true;
        let notes = notes::find(&module.bytes);
        for hook in hooks {
            let said = notes.iter().filter(|(name, _)| *name == hook.name).map(|(_, text)| text.as_str());
            let laid = layout::of(&hook, said);
            let (mut layout, field) = laid.map_err(|why| format!("{}: hook `{}`: {why}", hook.place, hook.name))?;
            let bare = format!("{}{:?}", write::bare(&field), hook.kind);
            layout.signature = Sha256::digest(bare)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
            let text = write::branch(&field, &layout.signature, &hook.place);
            let (first, _, place) =
                found.entry(hook.name.clone()).or_insert((layout.clone(), text, hook.place.clone()));
            if *first != layout {
                return Err(format!(
                    "{}: the hook `{}` has another type here than at {place}; give one of them another name",
                    hook.place, hook.name
                ));
            }
        }
    }
    let name = binary.display();
    if !described {
        return Err(format!(
            "{name} has no debug information, so the types of its hooks are unknown; build it with -g (not -g1 or \
             -gsplit-dwarf) and do not strip it"
        ));
    } else if found.is_empty() {
        return Err(format!(
            "{name} has no hook in its debug information; mark a variable with /* midfuzz: hook */ and build with \
             `midfuzz hook cc`, or build the file that has MIDFUZZ_HOOK with -g"
        ));
    }
    let mfdl = write::format(found.values().map(|(_, text, _)| text.as_str()));
    Ok(Hooks { mfdl, hooks: found.into_values().map(|(layout, ..)| layout).collect() })
}

/// Whether a program, stripped or not, or a library of its own holds the shim.
pub fn has_shim(binary: &Path) -> bool {
    binary::modules(binary).is_ok_and(|modules| modules.iter().any(binary::Module::has_shim))
}

/// Refuses a format that was written for other types than `hooks` have now.
pub fn check(mfdl_source: &str, hooks: &Hooks) -> Result<(), String> {
    let written = write::signatures(mfdl_source);
    let is_stale = |hook: &&HookLayout| written.iter().any(|(name, was)| *name == hook.name && *was != hook.signature);
    let stale: Vec<_> = hooks.hooks.iter().filter(is_stale).map(|hook| format!("`{}`", hook.name)).collect();
    if stale.is_empty() {
        return Ok(());
    }
    Err(format!(
        "the type of the hook {} has changed since the format was written; write it again with `midfuzz hook format`, \
         or name no format",
        stale.join(", and of ")
    ))
}
