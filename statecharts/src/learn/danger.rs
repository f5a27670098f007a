//! The product of a learned machine and a chart: the words on which the target breaks the chart.

use super::mealy::{Edge, Mealy};
use midfuzz_core::chart::Chart;
use midfuzz_core::conformance::Referee;
use midfuzz_core::finding::Symptom;
use std::collections::{HashSet, VecDeque};

/// The most pairs of a learned state and a configuration of the chart, and the longest word.
const MOST_PAIRS: usize = 20_000;
const LONGEST: usize = 64;

#[derive(Clone, Debug)]
pub struct Danger {
    pub word: Vec<usize>,
    pub breach: Symptom,
}

/// The shortest word for each breach, shortest first, and whether the whole product was searched.
pub fn dangerous_words(machine: &Mealy, chart: &dyn Chart) -> (Vec<Danger>, bool) {
    let (mut found, mut seen, mut is_whole) = (Vec::<Danger>::new(), HashSet::new(), true);
    let mut queue = VecDeque::from([Vec::<&Edge>::new()]);
    while let Some(path) = queue.pop_front() {
        let mut referee = Referee::new(chart, machine.target, 0);
        let exchanges =
            path.iter().flat_map(|edge| [&machine.inputs[edge.input].message].into_iter().chain(&edge.output.replies));
        let state = path.last().map_or(0, |edge| edge.to);
        match machine.greeting.replies.iter().chain(exchanges).find_map(|message| referee.follow(message)) {
            Some(breach) if found.iter().any(|known| known.breach.signature == breach.signature) => {}
            Some(breach) => found.push(Danger { word: path.iter().map(|edge| edge.input).collect(), breach }),
            None if !referee.judges() || !seen.insert((state, referee.tracker().key())) => {}
            None if seen.len() > MOST_PAIRS || path.len() >= LONGEST => is_whole = false,
            None => {
                queue.extend(machine.states.get(state).into_iter().flatten().map(|edge| [&path[..], &[edge]].concat()))
            }
        }
    }
    (found, is_whole)
}
