//! Probing where the target's answer changes. A check is there, and so is the place for it to be off by one.

use crate::measure::{Scale, between};
use crate::seed::digest;
use midfuzz_core::Name;
use midfuzz_core::case::{Case, Edit, Series};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::outcome::{Answer, Outcome, Verdict};
use midfuzz_core::path::Path;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

const MOST_LINES: usize = 4096;
const MOST_CASES: u64 = 10_000;
const MOST_CASES_A_LINE: usize = 200;
/// How far on each side of an edge values are tried.
const AROUND: i128 = 2;
const ANSWERS: [Answer; 4] = [Answer::Usual, Answer::Other, Answer::Closed, Answer::Silent];

/// Give it every outcome, and run the cases that [`next`](Iterator::next) gives, giving it their outcomes too.
/// `next` gives `None` while it has nothing to ask; it may have more after another outcome.
pub struct Prober {
    first_number: u64,
    issued: u64,
    lines: BTreeMap<Key, Line>,
    /// Lines that have learnt something since they were last searched for gaps.
    changed: BTreeSet<Key>,
    queue: VecDeque<Probe>,
    /// By case number.
    running: HashMap<u64, Probe>,
}

/// The conversation, the step, the field, and a digest of what the edits have in common.
type Key = (usize, usize, Path, u64);
/// A measure, and the index of the answer that it got.
type Point = (i128, usize);

/// The edits of one field that differ only in their measure.
struct Line {
    scale: Scale,
    algorithm: Name,
    /// For each answer, the least and greatest measure that got it: all that is kept, whatever the order.
    extents: [Option<(i128, i128)>; ANSWERS.len()],
    searched: Vec<(i128, i128)>,
    tried: BTreeSet<i128>,
}

struct Probe {
    key: Key,
    point: i128,
    /// The gap that it splits, unless it lies around an edge.
    gap: Option<(Point, Point)>,
}

impl Prober {
    pub fn new(first_number: u64) -> Prober {
        let (lines, changed) = (BTreeMap::new(), BTreeSet::new());
        Prober { first_number, issued: 0, lines, changed, queue: VecDeque::new(), running: HashMap::new() }
    }

    /// Whether the outcome of this case can change which probes are made.
    pub fn heeds(conversation: &Conversation, case: &Case) -> bool {
        matches!(&case.edits[..], [edit] if Scale::of(conversation, edit).is_some())
    }

    /// Only cases that passed teach it anything: a failure has its own search, for a threshold.
    pub fn observe(&mut self, conversation: &Conversation, outcome: &Outcome) {
        let case = &outcome.case;
        let answer = ANSWERS.iter().position(|known| *known == outcome.answer && outcome.verdict == Verdict::Pass);
        if case.id.series == Series::Reactive {
            if let (Some(Probe { key, point, gap: Some((low, high)) }), Some(answer)) =
                (self.running.remove(&case.id.number), answer)
            {
                self.narrow(&key, low, (point, answer));
                self.narrow(&key, (point, answer), high);
            }
            return;
        }
        let ([edit], Some(answer)) = (&case.edits[..], answer) else { return };
        let Some(scale) = Scale::of(conversation, edit) else { return };
        let likeness =
            digest(&(scale.measure, scale.at(scale.recorded), scale.at(scale.recorded.saturating_add(1000))));
        let (key, point) = ((case.conversation, edit.step, edit.path.clone(), likeness), scale.edited);
        let line = self.lines.entry(key.clone()).or_insert_with(|| {
            let usual = scale.meets_recording().then_some((scale.recorded, scale.recorded));
            let (algorithm, extents) = (case.algorithm.clone(), [usual, None, None, None]);
            Line { scale, algorithm, extents, searched: Vec::new(), tried: BTreeSet::new() }
        });
        line.algorithm = line.algorithm.clone().min(case.algorithm.clone());
        let (least, most) = line.extents[answer].unwrap_or((point, point));
        line.extents[answer] = Some((least.min(point), most.max(point)));
        self.changed.insert(key);
        if self.lines.len() > MOST_LINES
            && let Some((last, _)) = self.lines.pop_last()
        {
            self.changed.remove(&last);
        }
    }

    /// Queues what comes next between two measures.
    fn narrow(&mut self, key: &Key, low: Point, high: Point) {
        let Some(line) = self.lines.get_mut(key).filter(|_| low.1 != high.1) else { return };
        line.tried.extend([low.0, high.0]);
        let origin = line.scale.recorded;
        let middle = match origin {
            _ if origin <= low.0 => between(origin, low.0, high.0),
            _ if origin >= high.0 => between(origin, high.0, low.0),
            _ => Some(origin),
        };
        let probe = |point, gap| Probe { key: key.clone(), point, gap };
        match middle {
            Some(point) => self.queue.push_back(probe(point, Some((low, high)))),
            None => {
                let around = (1..=AROUND).flat_map(|by| [high.0.saturating_add(by), low.0.saturating_sub(by)]);
                self.queue.extend(around.map(|point| probe(point, None)));
            }
        }
    }

    fn open_gaps(&mut self, key: &Key) {
        let Some(line) = self.lines.get_mut(key) else { return };
        let ends = line.extents.iter().enumerate().filter_map(|(answer, extent)| Some((answer, (*extent)?)));
        let points: BTreeSet<Point> =
            ends.flat_map(|(answer, (least, most))| [(least, answer), (most, answer)]).collect();
        let mut gaps = Vec::new();
        for (&low, &high) in points.iter().zip(points.iter().skip(1)) {
            let is_searched = line.searched.iter().any(|&(from, to)| from < high.0 && low.0 < to);
            if low.0 < high.0 && low.1 != high.1 && !is_searched && line.searched.len() < MOST_CASES_A_LINE {
                line.searched.push((low.0, high.0));
                gaps.push((low, high));
            }
        }
        gaps.into_iter().for_each(|(low, high)| self.narrow(key, low, high));
    }
}

impl Iterator for Prober {
    type Item = Case;

    fn next(&mut self) -> Option<Case> {
        while self.issued < MOST_CASES {
            let Some(probe) = self.queue.pop_front() else {
                let key = self.changed.pop_first()?;
                self.open_gaps(&key);
                continue;
            };
            let Some(line) = self.lines.get_mut(&probe.key).filter(|line| line.tried.len() < MOST_CASES_A_LINE) else {
                continue;
            };
            let is_recording = line.scale.meets_recording() && probe.point == line.scale.recorded;
            let is_wanted = (line.tried.insert(probe.point) && !is_recording) || probe.gap.is_some();
            let Some(change) = line.scale.at(probe.point).filter(|_| is_wanted) else { continue };
            let (conversation, step, path, _) = probe.key.clone();
            let id = Series::Reactive.id(self.first_number + self.issued);
            self.issued += 1;
            self.running.insert(id.number, probe);
            return Some(Case {
                id,
                conversation,
                algorithm: line.algorithm.clone(),
                edits: vec![Edit { step, path, change }],
            });
        }
        None
    }
}
