//! The statechart, drawn with what was tested.

use midfuzz_core::script::Script;
use midfuzz_reports::{Counts, Cover, Drawing};
use midfuzz_statecharts::Statechart;
use midfuzz_statecharts::draw::{self, Decoration, Part};
use std::collections::HashMap;
use std::sync::Arc;

/// Past these, a picture is unreadable on a page, and slow to lay out.
const MAX_STATES: usize = 120;
const MAX_TRANSITIONS: usize = 1000;

pub(super) struct Covered(pub(super) Arc<Statechart>);

impl Drawing for Covered {
    fn svg(&self, scripts: &[Script], cover: &Cover) -> Option<String> {
        let model = self.0.model();
        if model.states.len() > MAX_STATES || model.transitions.len() > MAX_TRANSITIONS {
            return None;
        }
        let mut taken = HashMap::<usize, Counts>::new();
        for (conversation, script) in scripts.iter().enumerate() {
            for (step, transition) in self.0.transitions_in(&script.conversation) {
                *taken.entry(transition).or_default() += cover.steps.get(&(conversation, step)).copied()?;
            }
        }
        let decorate = |part| {
            let (class, caption) = match part {
                Part::State(at) if model.states[at].region || model.states[at].kind.is_pseudo() => Default::default(),
                Part::State(at) => Counts::shade(cover.states.get(&model.states[at].name), cover.is_plan),
                // Its colour says enough, and like labels then share a line.
                Part::Transition(at) => (Counts::shade(taken.get(&at), cover.is_plan).0, String::new()),
            };
            Decoration { class: class.into(), caption }
        };
        draw::svg(model, &decorate).ok()
    }
}
