//! Making a failing list of cases as small as it can be: fewer cases, edits, channels and messages, then smaller
//! values, then fewer fields.

use crate::algorithms::strings::Text;
use crate::algorithms::traversal;
use crate::measure::{Scale, bisect, blob, with_blob};
use crate::reduce::{needed, reduce};
use crate::seed::digest;
use midfuzz_core::case::{Blob, Case, Change, Edit};
use midfuzz_core::conversation::{Action, Conversation, Said};
use midfuzz_core::field::{Role, Shape};
use midfuzz_core::insert::Insert;
use midfuzz_core::path::Path;
use std::collections::{HashMap, HashSet};

/// The longest string whose ends are trimmed byte by byte.
const LONGEST_TRIMMED: usize = 1 << 16;

/// The smallest list found that fails as `cases` do. Ids stay as they are.
///
/// `fails` says whether a list still fails in the same way on a fresh target, or gives `None` once the budget is
/// spent; the result is then the best so far. It is never asked the same thing twice.
pub fn shrink(
    conversations: &[&Conversation],
    cases: Vec<Case>,
    fails: &mut dyn FnMut(&[Case]) -> Option<bool>,
) -> Vec<Case> {
    let mut trials = Trials { fails, answers: HashMap::new(), spent: false };
    let best = reduce(cases, &mut |cases| trials.ask(cases));
    let mut shrinker = Shrinker { trials, best };
    let passes = [Shrinker::edits, Shrinker::steps, Shrinker::values, Shrinker::fields];
    for pass in passes {
        for case in (0..shrinker.best.len()).rev() {
            match conversations.get(shrinker.best[case].conversation) {
                Some(conversation) if !shrinker.trials.spent => pass(&mut shrinker, case, conversation),
                _ => {}
            }
        }
    }
    shrinker.best
}

struct Trials<'a> {
    fails: &'a mut dyn FnMut(&[Case]) -> Option<bool>,
    answers: HashMap<u64, bool>,
    spent: bool,
}

impl Trials<'_> {
    fn ask(&mut self, cases: &[Case]) -> Option<bool> {
        let key = digest(&cases.iter().map(|case| (case.id, case.conversation, &case.edits)).collect::<Vec<_>>());
        if self.spent || self.answers.contains_key(&key) {
            return self.answers.get(&key).copied();
        }
        let answer = (self.fails)(cases);
        self.spent = answer.is_none();
        self.answers.insert(key, answer?);
        answer
    }
}

struct Shrinker<'a> {
    trials: Trials<'a>,
    best: Vec<Case>,
}

impl Shrinker<'_> {
    /// Gives a case these edits if the list still fails with them.
    fn attempt(&mut self, case: usize, edits: Vec<Edit>) -> Option<bool> {
        let old = std::mem::replace(&mut self.best[case].edits, edits);
        let answer = if old == self.best[case].edits { Some(true) } else { self.trials.ask(&self.best) };
        if answer != Some(true) {
            self.best[case].edits = old;
        }
        answer
    }

    fn attempt_change(&mut self, case: usize, edit: usize, change: Change) -> Option<bool> {
        let mut edits = self.best[case].edits.clone();
        edits[edit].change = change;
        self.attempt(case, edits)
    }

    /// Adds as many of `cuts` as the failure allows, and gives back the others. `with` makes the case's edits.
    fn cut<T: Clone>(&mut self, case: usize, cuts: &[T], with: &dyn Fn(Vec<T>) -> Vec<Edit>) -> Vec<T> {
        let spared = needed((0..cuts.len()).collect(), &mut |spared| {
            let made = (0..cuts.len()).filter(|at| spared.binary_search(at).is_err());
            self.attempt(case, with(made.map(|at| cuts[at].clone()).collect()))
        });
        spared.into_iter().map(|at| cuts[at].clone()).collect()
    }

    fn edits(&mut self, case: usize, _: &Conversation) {
        // Bringing back a step that a case drops would not make it smaller.
        let ends = |edit: &Edit| is_drop(edit) || matches!(edit.change, Change::Close | Change::Reset);
        let (drops, edits): (Vec<Edit>, _) = self.best[case].edits.iter().cloned().partition(ends);
        needed(edits, &mut |edits| self.attempt(case, [edits, &drops].concat()));
        for edit in 0..self.best[case].edits.len() {
            let Change::Insert(mut insert) = self.best[case].edits[edit].change.clone() else { continue };
            let mut attempt = |insert: Insert| self.attempt_change(case, edit, Change::Insert(insert.into()));
            insert.edits =
                needed(insert.edits.clone(), &mut |edits| attempt(Insert { edits: edits.to_vec(), ..*insert.clone() }));
            bisect(0, insert.times as i128, &mut |times| {
                attempt(Insert { times: times.max(1) as usize, ..*insert.clone() })
            });
        }
    }

    fn steps(&mut self, case: usize, conversation: &Conversation) {
        let steps = &conversation.steps;
        let opens: Vec<usize> =
            (0..steps.len()).filter(|&at| matches!(steps[at].action, Action::Open { .. })).collect();
        let edits = self.best[case].edits.iter().filter(|edit| !is_drop(edit));
        let edited: HashSet<usize> = edits.filter_map(|edit| Some(steps.get(edit.step)?.channel)).collect();
        // The program reaches its hooks whatever a case says.
        let can_drop = |at: &usize| !conversation.is_hooked(steps[*at].channel);
        let opens: Vec<usize> = opens.into_iter().filter(can_drop).collect();
        if opens.len() > 1 {
            self.drop_steps(case, opens.into_iter().filter(|&open| !edited.contains(&steps[open].channel)).collect());
        }
        let left = remaining(conversation, &self.best[case]).map(|(step, _)| step);
        self.drop_steps(case, left.filter(can_drop).collect());
    }

    fn drop_steps(&mut self, case: usize, mut steps: Vec<usize>) {
        let edits = self.best[case].edits.clone();
        steps.retain(|step| edits.iter().all(|edit| edit.step != *step || edit.change.is_aside()));
        let drop = |step| Edit { step, path: Path::default(), change: Change::Drop };
        self.cut(case, &steps, &|steps| edits.iter().cloned().chain(steps.into_iter().map(drop)).collect());
    }

    fn values(&mut self, case: usize, conversation: &Conversation) {
        for edit in 0..self.best[case].edits.len() {
            let scale = Scale::of(conversation, &self.best[case].edits[edit]);
            if let Some(scale) = &scale {
                bisect(scale.least, scale.edited, &mut |point| self.attempt_change(case, edit, scale.at(point)?));
            }
            if scale.is_none_or(|scale| !scale.meets_recording() && scale.measure == "length") {
                self.simplify(case, edit, conversation);
            }
        }
    }

    /// Plain letters if the content does not matter, and otherwise only the part that does.
    fn simplify(&mut self, case: usize, edit: usize, conversation: &Conversation) -> Option<()> {
        let Edit { step, path, change } = self.best[case].edits[edit].clone();
        let old = blob(&change).filter(|old| !old.is_empty())?;
        let node = conversation.said(step)?.message.tree.get(&path)?;
        let sized = Text::any(node).is_some_and(|text| text.shape.size.is_some());
        let overwrites = matches!(change, Change::Splice { remove, .. } if remove == old.len());
        let mut attempt = |new: Blob| self.attempt_change(case, edit, with_blob(&change, new));
        if attempt(Blob::repeated("A", old.len()))? {
            if !sized && !overwrites {
                bisect(0, old.len() as i128, &mut |size| attempt(Blob::repeated("A", size as usize)));
            }
        } else if !sized && !overwrites && old.len() <= LONGEST_TRIMMED && old.0.iter().all(|piece| piece.times == 1) {
            // The start of a path names a folder, which is not harmless.
            let bytes = Some(old.to_bytes()).filter(|bytes| memchr::memmem::find(bytes, traversal::FILE).is_none())?;
            let end = bisect(0, bytes.len() as i128, &mut |end| attempt(Blob::of(bytes.slice(..end as usize)))).fails;
            bisect(end, 0, &mut |start| attempt(Blob::of(bytes.slice(start as usize..end as usize))));
        }
        Some(())
    }

    fn fields(&mut self, case: usize, conversation: &Conversation) {
        let edits = self.best[case].edits.clone();
        let sent: Vec<_> = remaining(conversation, &self.best[case]).collect();
        let all: Vec<Edit> = sent.into_iter().flat_map(|(step, said)| field_cuts(step, said, &edits)).collect();
        let lies_in = |inner: usize, outer: usize| {
            inner != outer && all[inner].step == all[outer].step && all[inner].path.starts_with(&all[outer].path)
        };
        let (mut open, mut made): (Vec<usize>, Vec<usize>) = ((0..all.len()).collect(), Vec::new());
        // From the outside in: what lies inside a removed item needs no trial.
        while !open.is_empty() && !self.trials.spent {
            let mut outermost: Vec<usize> = Vec::new();
            open.retain(|&at| {
                let is_inner = outermost.last().is_some_and(|&outer| lies_in(at, outer));
                outermost.extend((!is_inner).then_some(at));
                is_inner
            });
            let spared = self.cut(case, &outermost, &|mut cuts| {
                // From the last to the first, so that no removal renumbers the path of another.
                cuts.extend(&made);
                cuts.sort_unstable_by(|one, other| other.cmp(one));
                edits.iter().chain(cuts.into_iter().map(|at| &all[at])).cloned().collect()
            });
            open.retain(|&at| spared.iter().any(|&outer| lies_in(at, outer)));
            made.extend(outermost.into_iter().filter(|at| spared.binary_search(at).is_err()));
        }
    }
}

fn is_drop(edit: &Edit) -> bool {
    edit.change == Change::Drop
}

/// The messages that a case still sends.
fn remaining<'a>(conversation: &'a Conversation, case: &Case) -> impl Iterator<Item = (usize, &'a Said)> + use<'a> {
    let dropped: HashSet<usize> = case.edits.iter().filter(|edit| is_drop(edit)).map(|edit| edit.step).collect();
    let opens = dropped.iter().filter_map(|&step| conversation.steps.get(step)).filter(|step| step.said().is_none());
    let closed: HashSet<usize> = opens.map(|step| step.channel).collect();
    let ends: Vec<Edit> =
        case.edits.iter().filter(|it| matches!(it.change, Change::Close | Change::Reset)).cloned().collect();
    conversation.sent().filter(move |(step, _)| {
        !dropped.contains(step)
            && !closed.contains(&conversation.steps[*step].channel)
            && !conversation.drops(&ends, *step)
    })
}

/// The edits that would each make a message shorter and leave its other edits as they are, in wire order.
fn field_cuts(step: usize, said: &Said, edits: &[Edit]) -> Vec<Edit> {
    let edits: Vec<&Edit> = edits.iter().filter(|edit| edit.rewrites(step)).collect();
    // An edit to the encoded message counts on its offsets and its length.
    if edits.iter().any(|edit| matches!(edit.change, Change::Wire { .. })) {
        return Vec::new();
    }
    let (mut cuts, mut ended, mut above) = (Vec::new(), false, Vec::new());
    said.message.tree.walk(&mut |path, node| {
        above.truncate(path.0.len());
        let removable = matches!(above.last(), Some(&&(Shape::Repeat | Shape::Optional)));
        above.push(&node.field.shape);
        ended |= edits.iter().any(|edit| edit.change == Change::Cut && edit.path == *path);
        let involved = edits.iter().any(|edit| match edit.change {
            Change::Remove | Change::Repeat(_) | Change::Swap if passes_a_peer(edit, path) => true,
            _ => path.starts_with(&edit.path) || edit.path.starts_with(path),
        });
        let is_free = |text: Text| text.shape.size.is_none() && !text.value.is_empty() && node.field.role == Role::Data;
        let change = match &node.source {
            _ if ended || involved => return,
            source if removable && source.as_ref().is_none_or(|source| !source.bytes.is_empty()) => Change::Remove,
            _ if Text::any(node).is_some_and(is_free) => Change::Bytes(Blob::default()),
            _ => return,
        };
        cuts.push(Edit { step, path: path.clone(), change });
    });
    cuts
}

/// Whether `path` leads through a namesake of the node that `edit` moves: the edit renumbers those, and counts on them.
fn passes_a_peer(edit: &Edit, path: &Path) -> bool {
    let Some((last, parent)) = edit.path.0.last().zip(edit.path.parent()) else { return false };
    let sibling = path.0.get(parent.0.len()).filter(|_| path.starts_with(&parent));
    sibling.is_some_and(|next| next.name == last.name)
}
