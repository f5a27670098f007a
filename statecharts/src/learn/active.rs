//! Learning by asking: L* for Mealy machines, with Rivest and Schapire's use of counterexamples.
//!
//! A state is a word that leads to it, and two differ if some suffix draws other answers after them. The guess is
//! tested with every short word from each state, as in the Wp-method, and then with long random ones.

use super::mealy::{Edge, Input, Mealy};
use super::memory::{ENDED, Memory, Stop, Teacher, Unsteady};
use midfuzz_core::Side;
use midfuzz_core::dice::Dice;

const RANDOM_WORDS: usize = 300;
const LONGEST_RANDOM: usize = 16;

type Word = Vec<usize>;

#[derive(Clone, Debug)]
pub struct Effort {
    /// Every word of up to this many inputs is tried from each state.
    pub depth: usize,
    /// The most connections, beyond those for the first guess.
    pub queries: u64,
    /// When to stop, once there is a first guess.
    pub deadline: Option<std::time::Instant>,
    pub states: usize,
    pub seed: u64,
    /// Words that the machine must agree with, such as the recorded ones.
    pub words: Vec<Vec<usize>>,
}

#[derive(Debug)]
pub struct Learned {
    pub machine: Mealy,
    pub queries: u64,
    /// How many of them contradicted earlier ones.
    pub dissents: u64,
    /// It agrees with the target on every word of up to this many inputs from each state.
    pub depth: usize,
    /// The limit that ended the learning before the machine had passed all its tests.
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Or the deadline.
    Queries,
    States,
}

#[derive(Debug)]
pub enum Unlearned<E> {
    Teacher(E),
    Unsteady(Unsteady),
}

struct Guess {
    access: Vec<Word>,
    /// For each state, the answers to each suffix.
    rows: Vec<Vec<Word>>,
    /// For each state and input, the output and the next state.
    edges: Vec<Vec<(usize, usize)>>,
    greeting: usize,
    /// States past the limit were taken for the nearest known ones.
    is_cut: bool,
}

struct Learner<'a, 'b, E> {
    memory: Memory<'a, 'b, E>,
    effort: &'a Effort,
    inputs: usize,
    /// The first are the inputs themselves.
    suffixes: Vec<Word>,
    depth: usize,
}

pub fn learn<E>(inputs: Vec<Input>, effort: &Effort, teacher: &mut Teacher<E>) -> Result<Learned, Unlearned<E>> {
    let suffixes = (0..inputs.len()).map(|input| vec![input]).collect();
    let mut learner = Learner { memory: Memory::new(teacher), effort, inputs: inputs.len(), suffixes, depth: 0 };
    let mut best = None;
    let limit = match learner.refine(&mut best) {
        Ok(limit) => limit,
        Err(Stop::Spent) => Some(Limit::Queries),
        Err(Stop::Teacher(error)) => return Err(Unlearned::Teacher(error)),
        Err(Stop::Unsteady(unsteady)) => return Err(Unlearned::Unsteady(unsteady)),
    };
    let Learner { memory: Memory { outputs, runs, dissents, .. }, depth, .. } = learner;
    let target = inputs.first().map_or(Side::Server, |input| input.message.from.other());
    let mut machine = Mealy::new(target, inputs, true);
    if let Some(guess) = best {
        machine.greeting = outputs[guess.greeting].clone();
        let edges = |edges: &Vec<(usize, usize)>| {
            let edge =
                |(input, &(output, to)): (usize, &(usize, usize))| Edge { input, output: outputs[output].clone(), to };
            edges.iter().enumerate().map(edge).collect()
        };
        machine.states = guess.edges.iter().map(edges).collect();
        // Nothing leaves the state of a connection that has ended.
        let ended = machine.states.iter().flatten().find(|edge| edge.output.ends).map(|edge| edge.to);
        ended.into_iter().for_each(|state| machine.states[state].clear());
    }
    Ok(Learned { machine, queries: runs, dissents, depth, limit })
}

impl Guess {
    /// The greeting and the outputs, and the state that is reached.
    fn run(&self, word: &[usize]) -> (Word, usize) {
        let (mut outputs, mut state) = (vec![self.greeting], 0);
        for &input in word {
            outputs.push(self.edges[state][input].0);
            state = self.edges[state][input].1;
        }
        (outputs, state)
    }

    /// A few suffixes that tell the state from every other.
    fn identifiers(&self, state: usize) -> Vec<usize> {
        let (row, mut chosen) = (&self.rows[state], Vec::new());
        let mut alike: Vec<&Vec<Word>> = self.rows.iter().filter(|other| *other != row).collect();
        while !alike.is_empty() {
            let left = |suffix: &usize| alike.iter().filter(|other| other[*suffix] == row[*suffix]).count();
            let Some(suffix) = (0..row.len()).min_by_key(left) else { break };
            alike.retain(|other| other[suffix] == row[suffix]);
            chosen.push(suffix);
        }
        chosen
    }
}

impl<E> Learner<'_, '_, E> {
    /// Keeps the latest guess in `best`, so that it outlasts a limit.
    fn refine(&mut self, best: &mut Option<Guess>) -> Result<Option<Limit>, Stop<E>> {
        loop {
            let outvoted = std::mem::take(&mut self.memory.revised);
            let known = best.as_ref().filter(|_| !outvoted).map_or(vec![Word::new()], |guess| guess.access.clone());
            let guess = self.close(known)?;
            if self.memory.revised {
                continue;
            }
            if best.is_none() {
                self.memory.most_runs = self.memory.runs.saturating_add(self.effort.queries);
                self.memory.deadline = self.effort.deadline;
            }
            let guess = &*best.insert(guess);
            self.depth = 0;
            if guess.is_cut {
                return Ok(Some(Limit::States));
            }
            match self.counterexample(guess)? {
                Some(word) => self.split(guess, &word)?,
                None if self.memory.revised => {}
                None => return Ok(None),
            }
        }
    }

    fn row(&mut self, prefix: &[usize], sure: bool) -> Result<Vec<Word>, Stop<E>> {
        let Learner { memory, suffixes, .. } = self;
        let answer = |suffix: &Word| Ok(memory.ask(&[prefix, suffix].concat(), sure)?.split_off(prefix.len() + 1));
        suffixes.iter().map(answer).collect()
    }

    /// A row with a mark for a connection that has ended, which differs from one that any message ends.
    fn marked_row(&mut self, prefix: &[usize], sure: bool) -> Result<Vec<Word>, Stop<E>> {
        let last = self.memory.ask(prefix, sure)?[prefix.len()];
        let has_ended = self.memory.outputs[last].ends;
        let row = self.row(prefix, sure)?;
        Ok(if has_ended { vec![Word::new(); row.len()] } else { row })
    }

    /// Adds states until each edge leads to a known one.
    fn close(&mut self, known: Vec<Word>) -> Result<Guess, Stop<E>> {
        let greeting = self.memory.ask(&[], true)?[0];
        let mut guess = Guess { access: Vec::new(), rows: Vec::new(), edges: Vec::new(), greeting, is_cut: false };
        for word in known {
            let row = self.marked_row(&word, true)?;
            if !guess.rows.contains(&row) {
                guess.rows.push(row);
                guess.access.push(word);
            }
        }
        while let Some(access) = guess.access.get(guess.edges.len()).cloned() {
            let mut edges = Vec::new();
            for input in 0..self.inputs {
                let word = [&access[..], &[input]].concat();
                let mut row = self.marked_row(&word, false)?;
                if !guess.rows.contains(&row) {
                    // One stray answer must not make a state.
                    row = self.marked_row(&word, true)?;
                }
                let to = match guess.rows.iter().position(|known| *known == row) {
                    Some(to) => to,
                    None if guess.rows.len() >= self.effort.states => {
                        guess.is_cut = true;
                        let differences = |to: &usize| guess.rows[*to].iter().zip(&row).filter(|(a, b)| a != b).count();
                        (0..guess.rows.len()).min_by_key(differences).unwrap_or_default()
                    }
                    None => {
                        guess.rows.push(row);
                        guess.access.push(word.clone());
                        guess.rows.len() - 1
                    }
                };
                edges.push((self.memory.ask(&word, true)?[word.len()], to));
            }
            guess.edges.push(edges);
        }
        Ok(guess)
    }

    /// The word as far as the first output that the guess has wrong, if it has.
    fn test(&mut self, guess: &Guess, word: &[usize]) -> Result<Option<Word>, Stop<E>> {
        let (guessed, _) = guess.run(word);
        if self.memory.ask(word, false)? == guessed {
            return Ok(None);
        }
        let wrong = self.memory.ask(word, true)?.iter().zip(&guessed).position(|(seen, guessed)| seen != guessed);
        Ok(wrong.map(|length| word[..length].to_vec()))
    }

    fn counterexample(&mut self, guess: &Guess) -> Result<Option<Word>, Stop<E>> {
        for word in &self.effort.words {
            if let Some(word) = self.test(guess, word)? {
                return Ok(Some(word));
            }
        }
        let identifiers: Vec<Vec<usize>> = (0..guess.rows.len()).map(|state| guess.identifiers(state)).collect();
        for depth in 1..=self.effort.depth {
            for access in &guess.access {
                if let Some(word) = self.explore(guess, &identifiers, access.clone(), depth)? {
                    return Ok(Some(word));
                }
            }
            self.depth = depth;
        }
        let mut dice = Dice(self.effort.seed);
        for _ in 0..RANDOM_WORDS {
            let mut word = dice.pick(&guess.access).cloned().unwrap_or_default();
            for _ in 0..=dice.below(LONGEST_RANDOM) {
                // A word that ends the connection tests little, so such inputs are mostly passed over.
                let edges = &guess.edges[guess.run(&word).1];
                let lasts = |input: &usize| !self.memory.outputs[edges[*input].0].ends;
                word.extend((0..4).map(|_| dice.below(self.inputs)).find(lasts));
            }
            word.push(dice.below(self.inputs));
            if let Some(word) = self.test(guess, &word)? {
                return Ok(Some(word));
            }
        }
        Ok(None)
    }

    /// Tests each way to go on from `word` by `left` inputs, and that it leads to the state that is guessed.
    fn explore(
        &mut self,
        guess: &Guess,
        identifiers: &[Word],
        word: Word,
        left: usize,
    ) -> Result<Option<Word>, Stop<E>> {
        let (outputs, state) = guess.run(&word);
        if self.memory.outputs[outputs.last().copied().unwrap_or(ENDED)].ends
            || (left == 0 && identifiers[state].is_empty())
        {
            return self.test(guess, &word);
        }
        for next in 0..if left == 0 { identifiers[state].len() } else { self.inputs } {
            let found = match left {
                0 => self.test(guess, &[&word[..], &self.suffixes[identifiers[state][next]]].concat())?,
                _ => self.explore(guess, identifiers, [&word[..], &[next]].concat(), left - 1)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Finds where a counterexample leaves the guess, and keeps the rest of it as a suffix that tells two states apart.
    fn split(&mut self, guess: &Guess, word: &[usize]) -> Result<(), Stop<E>> {
        let mut last_output = |at: usize| {
            let swapped = [&guess.access[guess.run(&word[..at]).1], &word[at..]].concat();
            Ok(self.memory.ask(&swapped, true)?.pop())
        };
        let (seen, mut same, mut other) = (last_output(0)?, 0, word.len().saturating_sub(1));
        while same + 1 < other {
            let middle = (same + other) / 2;
            *if last_output(middle)? == seen { &mut same } else { &mut other } = middle;
        }
        // The guess may rest on a stray answer there.
        last_output(same)?;
        let suffix = word[other..].to_vec();
        if !suffix.is_empty() && !self.suffixes.contains(&suffix) {
            self.suffixes.push(suffix);
        } else if !self.memory.revised {
            return Err(Stop::Unsteady(Unsteady { word: word.to_vec(), answers: Vec::new() }));
        }
        Ok(())
    }
}
