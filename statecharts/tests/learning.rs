//! The active learner, against seeded random machines that it must find exactly, with and without noise.

use midfuzz_core::Side;
use midfuzz_core::dice::Dice;
use midfuzz_core::tree::Message;
use midfuzz_statecharts::learn::{Effort, Input, Learned, Limit, Output, Unlearned, learn};
use std::collections::HashSet;

const INPUTS: usize = 3;

/// For each state and input, the reply and the next state.
type Table = Vec<Vec<(usize, usize)>>;

fn named(from: Side, name: String) -> Message {
    Message { name: name.into(), ..Message::unparsed(from, Default::default()) }
}

/// Reply 0 is a close.
fn output(reply: usize) -> Output {
    let mut output = Output::default();
    if reply == 0 {
        output.end()
    } else {
        output.hear(named(Side::Server, format!("R{reply}")))
    }
    output
}

fn random(dice: &mut Dice) -> Table {
    let states = 2 + dice.below(5);
    let mut edge = |_| (if dice.one_in(12) { 0 } else { 1 + dice.below(2) }, dice.below(states));
    (0..states).map(|_| (0..INPUTS).map(&mut edge).collect()).collect()
}

/// One reply in `noise` is a stray one, and with 0 none is.
fn learned(table: &Table, noise: usize, states: usize) -> Result<Learned, Unlearned<()>> {
    let input = |at| Input { label: format!("M{at}").into(), message: named(Side::Client, format!("M{at}")) };
    let (effort, mut dice) =
        (Effort { depth: 4, queries: 100_000, deadline: None, states, seed: 1, words: Vec::new() }, Dice(7));
    learn((0..INPUTS).map(input).collect(), &effort, &mut |word| {
        let (mut outputs, mut state) = (vec![Output::default()], 0);
        for &input in word {
            let (reply, next) = table[state][input];
            let is_stray = noise > 0 && dice.one_in(noise);
            outputs.push(output(if is_stray { 3 } else { reply }));
            if reply == 0 {
                break;
            }
            state = next;
        }
        Ok(outputs)
    })
}

/// Two machines of up to six states that differ do so on a word that meets no pair of their states twice.
fn assert_same(table: &Table, learned: &Learned) {
    let (mut open, mut seen) = (vec![(Vec::new(), 0)], HashSet::new());
    while let Some((word, state)) = open.pop() {
        for (input, &(reply, next)) in table[state].iter().enumerate() {
            let word = [&word[..], &[input]].concat();
            let (answer, reached) = learned.machine.answer(&word).expect("the machine has every edge");
            assert_eq!(*answer, output(reply), "{word:?} in {table:?}");
            open.extend((reply != 0 && seen.insert((next, reached))).then_some((word, next)));
        }
    }
}

#[test]
fn random_machines_are_learned_exactly_also_when_one_reply_in_twenty_is_stray() {
    for seed in 0..24 {
        let table = random(&mut Dice(seed));
        assert_same(&table, &learned(&table, if seed % 2 == 0 { 0 } else { 20 }, 100).unwrap());
    }
}

#[test]
fn a_target_that_is_wrong_half_the_time_is_refused() {
    assert!(matches!(learned(&random(&mut Dice(3)), 2, 100), Err(Unlearned::Unsteady(_))));
}

#[test]
fn a_machine_past_the_limit_of_states_is_cut_short_and_said_to_be() {
    let counter: Table = (0..9).map(|state| vec![(4 + state, (state + 1) % 9); INPUTS]).collect();
    let learned = learned(&counter, 0, 5).unwrap();
    assert_eq!((learned.limit, learned.machine.states()), (Some(Limit::States), 5));
}
