//! All that the target has answered, as a tree of words, with votes for where it does not always answer alike.

use super::mealy::Output;
use std::collections::HashMap;
use std::time::Instant;

/// An answer that has been contradicted, or that a state rests on, must be this many votes ahead of all others.
const LEAD: u32 = 4;
/// After so many votes, an answer that has under two thirds of them is not the target's usual one.
const ENOUGH_VOTES: u32 = 30;
/// The most runs for one question.
const MOST_RUNS: u32 = 300;
/// The number of the output of a connection that has ended.
pub(super) const ENDED: usize = 0;

/// Runs a word on a new connection. Gives the greeting, and then an output for each input until one ends it.
pub type Teacher<'a, E> = dyn FnMut(&[usize]) -> Result<Vec<Output>, E> + 'a;

/// A word to which the target gives no one answer.
#[derive(Clone, Debug)]
pub struct Unsteady {
    pub word: Vec<usize>,
    /// Each answer to its last input, with how often it came.
    pub answers: Vec<(Output, u32)>,
}

pub(super) enum Stop<E> {
    Teacher(E),
    Unsteady(Unsteady),
    Spent,
}

#[derive(Default)]
struct Node {
    /// Each output with its votes, the leader first. The children are what followed the leader.
    votes: Vec<(usize, u32)>,
    children: HashMap<usize, usize>,
}

pub(super) struct Memory<'a, 'b, E> {
    teacher: &'a mut Teacher<'b, E>,
    nodes: Vec<Node>,
    pub(super) outputs: Vec<Output>,
    pub(super) runs: u64,
    pub(super) most_runs: u64,
    pub(super) deadline: Option<Instant>,
    /// How many runs contradicted earlier ones.
    pub(super) dissents: u64,
    /// An answer that was given out has been outvoted since this was last cleared.
    pub(super) revised: bool,
}

impl Node {
    fn is_settled(&self, sure: bool) -> bool {
        let Some(((_, lead), others)) = self.votes.split_first() else { return false };
        let others: u32 = others.iter().map(|(_, votes)| votes).sum();
        (others == 0 && !sure) || (*lead >= others + LEAD && *lead >= others * 2)
    }

    fn is_hopeless(&self) -> bool {
        !self.is_settled(true) && self.votes.iter().map(|(_, votes)| votes).sum::<u32>() >= ENOUGH_VOTES
    }
}

impl<'a, 'b, E> Memory<'a, 'b, E> {
    pub(super) fn new(teacher: &'a mut Teacher<'b, E>) -> Memory<'a, 'b, E> {
        let (nodes, outputs) = (vec![Node::default()], vec![Output::ended()]);
        Memory { teacher, nodes, outputs, runs: 0, most_runs: u64::MAX, deadline: None, dissents: 0, revised: false }
    }

    /// The numbers of the greeting and of the output for each input. With `sure`, one sighting is not enough.
    pub(super) fn ask(&mut self, word: &[usize], sure: bool) -> Result<Vec<usize>, Stop<E>> {
        let mut tries = 0;
        loop {
            let (known, doubtful) = match self.recall(word, sure) {
                Ok(outputs) => return Ok(outputs),
                Err(doubt) => doubt,
            };
            if let Some(node) = doubtful.map(|at| &self.nodes[at]).filter(|it| it.is_hopeless() || tries >= MOST_RUNS) {
                let answers = node.votes.iter().map(|&(output, votes)| (self.outputs[output].clone(), votes)).collect();
                return Err(Stop::Unsteady(Unsteady { word: word[..known].to_vec(), answers }));
            } else if tries >= 2 * MOST_RUNS {
                return Err(Stop::Unsteady(Unsteady { word: word.to_vec(), answers: Vec::new() }));
            } else if self.runs >= self.most_runs || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stop::Spent);
            }
            (tries, self.runs) = (tries + 1, self.runs + 1);
            let outputs = (self.teacher)(word).map_err(Stop::Teacher)?;
            self.vote(word, outputs);
        }
    }

    /// The answer, or else how many outputs of it are settled, and the node of the next if there is one.
    fn recall(&self, word: &[usize], sure: bool) -> Result<Vec<usize>, (usize, Option<usize>)> {
        let (mut outputs, mut at) = (Vec::with_capacity(word.len() + 1), Some(0));
        while outputs.len() <= word.len() {
            let node = at.map(|at| &self.nodes[at]).filter(|node| node.is_settled(sure)).ok_or((outputs.len(), at))?;
            let output = node.votes[0].0;
            at = word.get(outputs.len()).and_then(|input| node.children.get(input).copied());
            outputs.push(output);
            if self.outputs[output].ends {
                outputs.resize(word.len() + 1, ENDED);
            }
        }
        Ok(outputs)
    }

    /// What follows an unusual answer says nothing of the usual way, and is left out.
    fn vote(&mut self, word: &[usize], outputs: Vec<Output>) {
        let mut at = 0;
        for (output, next) in outputs.into_iter().zip(word.iter().map(Some).chain([None])) {
            let output = self.outputs.iter().position(|known| *known == output).unwrap_or_else(|| {
                self.outputs.push(output);
                self.outputs.len() - 1
            });
            let (fresh, node) = (self.nodes.len(), &mut self.nodes[at]);
            let rank = node.votes.iter().position(|(known, _)| *known == output).unwrap_or_else(|| {
                node.votes.push((output, 0));
                node.votes.len() - 1
            });
            node.votes[rank].1 += 1;
            if rank > 0 {
                self.dissents += 1;
                if node.votes[rank].1 <= node.votes[0].1 {
                    return;
                }
                node.votes.swap(0, rank);
                node.children.clear();
                self.revised = true;
            }
            let Some(input) = next.filter(|_| !self.outputs[output].ends) else { return };
            at = *node.children.entry(*input).or_insert(fresh);
            if at == fresh {
                self.nodes.push(Node::default());
            }
        }
    }
}
