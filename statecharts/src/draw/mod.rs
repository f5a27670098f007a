//! Drawing a chart. A model becomes a figure of boxes and arrows, which is written as DOT or Mermaid, or laid out here
//! and written as SVG.

mod dot;
mod figure;
mod label;
mod layers;
mod mermaid;
mod nest;
mod order;
mod simplex;
mod svg;

use figure::Figure;
use midfuzz_core::chart::Model;

const MAX_STATES: usize = 1000;
const MAX_TRANSITIONS: usize = 20_000;

/// By its index in the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    State(usize),
    Transition(usize),
}

/// What to show of a part, beyond what the chart says. Either text may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoration {
    /// A CSS class: for a state's group; or for a transition's text, and the group of its arrow.
    pub class: String,
    /// Shown under a state's name, or after a transition's label.
    pub caption: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the chart is too large to lay out: the limits are {MAX_STATES} states, {MAX_TRANSITIONS} transitions, and arrows \
     that pass {} rows in all", layers::MAX_SLOTS / 2
)]
pub struct TooLarge;

/// A picture that needs nothing else, and that a page can hold inline.
pub fn svg(model: &Model, decorate: &dyn Fn(Part) -> Decoration) -> Result<String, TooLarge> {
    if model.states.len() > MAX_STATES || model.transitions.len() > MAX_TRANSITIONS {
        return Err(TooLarge);
    }
    let figure = Figure::new(model, decorate);
    Ok(svg::write(&figure, &nest::lay_out(&figure).ok_or(TooLarge)?))
}

pub fn dot(model: &Model) -> String {
    dot::write(&Figure::new(model, &|_| Decoration::default()))
}

pub fn mermaid(model: &Model) -> String {
    mermaid::write(&Figure::new(model, &|_| Decoration::default()))
}
