//! One step, run to completion: the queues of events, the timers, and what scripts see of the machine.

use super::configuration::{Cause, Waiting};
use super::{Configuration, Machine};
use crate::script::{Expr, Fault, FieldPath, Host, Interpreter, Owner, Value};
use crate::{duration, fields};
use midfuzz_core::chart::Literal;
use midfuzz_core::tree::Node;
use midfuzz_core::{Name, Side};
use std::collections::VecDeque;

/// Rounds of transitions in one step.
const MAX_ROUNDS: usize = 10_000;
/// Nodes of scripts evaluated in one step.
const MAX_WORK: usize = 1_000_000;
/// Delayed and deferred events. One more is dropped.
const MAX_WAITING: usize = 64;

/// The tree of the message, if it is at hand.
pub(crate) type Fields<'a> = Option<&'a Node>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) configuration: Configuration,
    /// The event itself was taken or deferred.
    pub(crate) charted: bool,
    /// The transitions taken, in order.
    pub(crate) taken: Vec<usize>,
    /// The states entered, in order, with those that were left again.
    pub(crate) entered: Vec<usize>,
    /// What was assumed of each condition that could go either way, with its index in `Machine::atoms`; `None` for an
    /// `if` in a script.
    pub(crate) assumed: Vec<(Option<usize>, bool)>,
    /// False if the step would never end, and was cut short.
    pub(crate) settled: bool,
}

pub(super) struct Run<'a> {
    pub(super) machine: &'a Machine,
    pub(super) step: Step,
    pub(super) fields: Fields<'a>,
    /// The first answers to give where a condition could go either way. After them, it holds.
    answers: &'a [bool],
    now: u64,
    pub(super) cause: Option<Cause>,
    /// States that are complete. They come before raised events.
    pub(super) complete: VecDeque<usize>,
    pub(super) internal: VecDeque<Cause>,
    external: VecDeque<Cause>,
    /// The branches chosen beforehand at junctions.
    pub(super) route: Vec<usize>,
    /// What `done` gave, for the event of the final state being entered.
    pub(super) result: Value,
    work: usize,
}

impl Machine {
    /// Enters the initial states, at time 0.
    pub(crate) fn start(&self) -> Step {
        self.start_with(&[])
    }

    pub(super) fn start_with(&self, answers: &[bool]) -> Step {
        let bits = vec![0; self.bits.div_ceil(64)].into();
        let values = vec![Value::Unknown; self.variables.len()].into();
        let mut run = Run::new(self, Configuration { bits, values, waiting: Vec::new() }, None, 0, answers);
        let declared = self.model.variables.len().min(self.variables.len());
        run.step.configuration.values[..declared].fill(Value::Undefined);
        run.execute(&self.vertices[self.top()].entry);
        run.enter_top();
        run.step.charted = true;
        run.settle()
    }

    /// Takes a message at the time `now`. A guard that cannot be evaluated holds.
    pub(crate) fn step(&self, at: Configuration, name: &Name, by: Option<Side>, fields: Fields, now: u64) -> Step {
        Run::new(self, at, fields, now, &[]).take(Cause::Message(name.clone(), by))
    }

    /// Takes the first timer, if it is due by `now`.
    pub(crate) fn expire(&self, at: &Configuration, now: u64) -> Option<Step> {
        let (timer, due) = at.waiting.iter().enumerate().find_map(|(timer, it)| Some((timer, it.due?)))?;
        (due <= now).then(|| self.ring(at, timer, due, &[]))
    }

    pub(super) fn ring(&self, at: &Configuration, timer: usize, now: u64, answers: &[bool]) -> Step {
        let mut at = at.clone();
        let cause = at.waiting.remove(timer).cause;
        Run::new(self, at, None, now, answers).take(cause)
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        at: Configuration,
        fields: Fields<'a>,
        now: u64,
        answers: &'a [bool],
    ) -> Self {
        let (taken, entered, assumed) = Default::default();
        let step = Step { configuration: at, charted: false, taken, entered, assumed, settled: true };
        let (cause, complete, internal, external, route, result, work) = Default::default();
        Run { machine, step, fields, answers, now, cause, complete, internal, external, route, result, work }
    }

    pub(super) fn take(mut self, cause: Cause) -> Step {
        if self.machine.has_ended(&self.step.configuration) {
            return self.step;
        }
        self.step.charted = self.dispatch(cause);
        self.settle()
    }

    fn dispatch(&mut self, cause: Cause) -> bool {
        // `_event` keeps the last named event.
        if matches!(cause, Cause::Message(..) | Cause::Raised(..)) {
            self.cause = Some(cause.clone());
        }
        if self.fire(Some(&cause)) {
            return true;
        }
        let defers = self.defers(&cause);
        if defers {
            self.wait(None, cause, None);
        }
        defers
    }

    fn settle(mut self) -> Step {
        for _ in 0..MAX_ROUNDS {
            if self.machine.has_ended(&self.step.configuration) {
                self.step.configuration.waiting.clear();
                return self.step;
            }
            if self.machine.has_eventless && (self.pass() || self.fire(None)) {
                continue;
            }
            let next = self.complete.pop_front().map(Cause::Done).or_else(|| self.internal.pop_front());
            let Some(cause) = next.or_else(|| self.recall()).or_else(|| self.external.pop_front()) else {
                return self.step;
            };
            self.dispatch(cause);
        }
        self.step.settled = false;
        self.step
    }

    fn defers(&self, cause: &Cause) -> bool {
        let (Cause::Message(name, _) | Cause::Raised(name, _)) = cause else { return false };
        let model = &self.machine.model;
        let mut deferred = self.machine.active(&self.step.configuration).flat_map(|state| &model.states[state].defer);
        deferred.any(|event| {
            let mut aliases = model.aliases.iter().filter(|alias| self.machine.describes(event, &alias.event));
            self.machine.describes(event, name)
                || aliases.any(|alias| alias.pattern.names.iter().any(|it| it.eq_ignore_ascii_case(name)))
        })
    }

    /// The oldest deferred event that no active state defers any more. Its fields are no longer at hand.
    fn recall(&mut self) -> Option<Cause> {
        let waiting = &self.step.configuration.waiting;
        let at = waiting.iter().position(|it| it.due.is_none() && !self.defers(&it.cause))?;
        self.fields = None;
        Some(self.step.configuration.waiting.remove(at).cause)
    }

    pub(super) fn wait(&mut self, delay: Option<u64>, cause: Cause, id: Option<Name>) {
        let (due, waiting) = (delay.map(|delay| self.now.saturating_add(delay)), &mut self.step.configuration.waiting);
        // Timeouts that are due together go in document order, so that the order of entry leaves no trace.
        let rank = |cause: &Cause| if let Cause::Timeout(transition) = cause { Some(*transition) } else { None };
        if rank(&cause).is_some() || waiting.iter().filter(|it| rank(&it.cause).is_none()).count() < MAX_WAITING {
            let at = waiting.partition_point(|it| (it.due, rank(&it.cause)) <= (due, rank(&cause)));
            waiting.insert(at, Waiting { due, cause, id });
        }
    }

    pub(super) fn execute(&mut self, scripts: &[Expr]) {
        scripts.iter().for_each(|script| _ = self.evaluate(script));
    }

    /// After a fault, the value is undefined.
    pub(super) fn evaluate(&mut self, expr: &Expr) -> Value {
        Interpreter(self).eval(expr).unwrap_or_else(|Fault| {
            self.internal.push_back(Cause::Raised("error.execution".into(), Value::Undefined));
            Value::Undefined
        })
    }

    /// One condition gets one answer throughout a step.
    pub(super) fn assume(&mut self, atom: Option<usize>) -> bool {
        let assumed = &mut self.step.assumed;
        if let Some((_, answer)) = assumed.iter().find(|(earlier, _)| atom.is_some() && *earlier == atom) {
            return *answer;
        }
        let answer = self.answers.get(assumed.len()).copied().unwrap_or(true);
        assumed.push((atom, answer));
        answer
    }

    fn raised_data(&self, of: Owner) -> Option<&Value> {
        if let (Owner::Event, Some(Cause::Raised(_, data))) = (of, &self.cause) { Some(data) } else { None }
    }
}

impl Host for Run<'_> {
    fn variables(&mut self) -> &mut [Value] {
        &mut self.step.configuration.values
    }

    fn is_active(&self, state: usize) -> bool {
        self.step.configuration.is_active(state)
    }

    fn event_name(&self) -> Value {
        match &self.cause {
            Some(Cause::Message(name, _) | Cause::Raised(name, _)) => Value::Text(name.clone()),
            _ => Value::Undefined,
        }
    }

    fn field(&self, path: &FieldPath, of: Owner) -> Result<Value, Fault> {
        if let Some(data) = self.raised_data(of) {
            let member = |whole: Value, (name, index): &(Name, Option<u32>)| {
                let member = whole.member(name)?;
                index.map_or(Some(member.clone()), |index| member.member(&index.to_string()))
            };
            return path.iter().try_fold(data.clone(), member).ok_or(Fault);
        }
        let missing = if of == Owner::Unsaid { Value::Unknown } else { Value::Undefined };
        Ok(self.fields.map_or(Value::Unknown, |tree| fields::value(tree, path).unwrap_or(missing)))
    }

    fn field_is(&self, path: &FieldPath, of: Owner, value: &Value) -> bool {
        let literal = || Literal { bytes: value.to_string().into(), number: None };
        self.raised_data(of).is_none() && self.fields.is_some_and(|tree| fields::has(tree, path, &[literal()]))
    }

    fn guess(&mut self) -> bool {
        self.assume(None)
    }

    fn act(&mut self, name: &str, arguments: Vec<Value>) -> Result<(), Fault> {
        let mut arguments = arguments.into_iter();
        let [first, data, delay, id] = std::array::from_fn(|_| arguments.next().unwrap_or_default());
        let word = Name::from(first.to_string());
        let delay = match delay {
            Value::Undefined | Value::Null => 0,
            Value::Number(_) => (delay.number() * 1000.0) as u64,
            _ => duration::parse(&delay.to_string()).ok_or(Fault)?,
        };
        self.spend(100)?;
        match name {
            "done" => self.result = first,
            "cancel" => self.step.configuration.waiting.retain(|it| it.id.as_ref() != Some(&word)),
            "raise" => self.internal.push_back(Cause::Raised(word, data)),
            _ if delay == 0 => self.external.push_back(Cause::Raised(word, data)),
            _ => self.wait(
                Some(delay),
                Cause::Raised(word, data),
                (id != Value::Undefined).then(|| id.to_string().into()),
            ),
        }
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Result<(), Fault> {
        self.work += work;
        self.step.settled &= self.work <= MAX_WORK;
        if self.step.settled { Ok(()) } else { Err(Fault) }
    }
}
