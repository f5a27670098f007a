//! What a run knows of its target's hooks: their types, from debug information, and the formats of their messages.

mod codec;
mod types;

use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_core::Name;
use midfuzz_core::codec::Codec;
use midfuzz_core::conversation::Conversation;
use midfuzz_formats::hooks::HookLayout;
use midfuzz_formats::{Bundle, Format, LoadError};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

/// Run folders keep this as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Described {
    pub(crate) layouts: Vec<HookLayout>,
    /// One for each program or library, or else the user's own.
    pub(crate) formats: Vec<Bundle>,
}

#[derive(Clone)]
pub(crate) struct Hooked {
    pub(crate) described: Described,
    /// For the hooks and the network's messages alike.
    pub(crate) codec: Arc<dyn Codec>,
    /// Those of the hooks' channel.
    pub(crate) messages: Vec<Name>,
}

impl Hooked {
    pub(crate) fn new(described: Described, setup: &Setup) -> Result<Hooked, LoadError> {
        let formats = described.formats.iter().map(Format::from_bundle).collect::<Result<Vec<_>, _>>()?;
        let codec = Arc::new(codec::Joined::new(&setup.format, &formats, setup.campaign.side()));
        let messages = formats.iter().flat_map(Format::messages).chain([codec::REFUSED.into()]).collect();
        Ok(Hooked { described, codec, messages })
    }

    /// Reads the types of the target's hooks, and the user's format for them if there is one.
    pub(crate) fn load(setup: &Setup) -> Result<Hooked, Failure> {
        let campaign = &setup.campaign;
        let unusable = |at, why: String| campaign.fault("hooks", at, why, "name an MFDL file, a program or a library");
        let (mut binaries, mut own) = (Vec::new(), None);
        for (at, file) in campaign.hooks.files.iter().enumerate() {
            match types::is_binary(file) {
                Ok(true) => binaries.push(file.clone()),
                Ok(false) if own.is_some() => return Err(unusable(at, "hooks take one format".into())),
                Ok(false) => own = Some((at, file)),
                Err(error) => return Err(unusable(at, format!("cannot read {}: {error}", file.display()))),
            }
        }
        let refused = |error| match error {
            LoadError::Source(error) => error.into(),
            other => unusable(own.map_or(0, |(at, _)| at), other.to_string()),
        };
        let own_format = own.map(|(_, file)| Format::load(&file.to_string_lossy(), &campaign.folder));
        let own_format = own_format.transpose().map_err(refused)?.map(|format| format.bundle());
        let mut described = Described::default();
        for hooks in types::read(setup, binaries)? {
            for (name, source) in own_format.iter().flat_map(|format| &format.files) {
                midfuzz_formats::hooks::check(source, &hooks)
                    .map_err(|why| Failure::Usage(format!("{name}: {why}")))?;
            }
            described.layouts.extend(hooks.hooks);
            described.formats.push(Bundle { root: None, files: vec![("hooks.mfdl".into(), hooks.mfdl)] });
        }
        described.formats = own_format.map_or(described.formats, |format| vec![format]);
        Hooked::new(described, setup).map_err(refused)
    }
}

/// The names of the hooks that these conversations reach.
fn reached<'a>(conversations: impl IntoIterator<Item = &'a Conversation>) -> HashSet<&'a [u8]> {
    let hooks = |each: &'a Conversation| (0..each.steps.len()).filter_map(|step| each.hook_at(step));
    conversations.into_iter().flat_map(hooks).collect()
}

/// A warning for each hook that no conversation reaches.
pub(crate) fn unreached(setup: &Setup, conversations: &[&Conversation]) -> Vec<String> {
    let reached = reached(conversations.iter().copied());
    let layouts = setup.hooks.iter().flat_map(|hooks| &hooks.described.layouts);
    let warn = |HookLayout { name, .. }: &HookLayout| {
        format!(
            "the hook `{name}` is never reached, so its test is inconclusive; give the program an input that leads there"
        )
    };
    layouts.filter(|layout| !reached.contains(layout.name.as_bytes())).map(warn).collect()
}

/// Before a stored run's cases go to the target as it is now: refuses one whose types are not those that they edit.
pub(crate) fn check_types(setup: &mut Setup, is_another: bool) -> Result<(), Failure> {
    let Some(stored) = &setup.hooks else { return Ok(()) };
    if setup.campaign.target.is_none() {
        return Err(Failure::Usage(
            "this run used hooks, which need a target that midfuzz starts; give `--target`".into(),
        ));
    }
    let files = setup.campaign.hooks.files.iter().filter(|_| !is_another);
    let binaries = files.filter(|file| types::is_binary(file).unwrap_or(false)).cloned().collect();
    let now: Vec<HookLayout> = types::read(setup, binaries)?.into_iter().flat_map(|hooks| hooks.hooks).collect();
    let scripts = setup.scripts();
    let reached = reached(scripts.iter().map(|script| &script.conversation));
    let has_changed = |old: &&HookLayout| {
        reached.contains(old.name.as_bytes())
            && now.iter().any(|new| new.name == old.name && new.signature != old.signature)
    };
    if let Some(HookLayout { name, .. }) = stored.described.layouts.iter().find(has_changed) {
        return Err(Failure::Usage(format!(
            "the type of the hook `{name}` has changed since this run, so its cases would land on other fields; \
             use a build with the old type, or start a new run"
        )));
    }
    setup.hooks.iter_mut().for_each(|hooks| hooks.described.layouts.clone_from(&now));
    Ok(())
}
