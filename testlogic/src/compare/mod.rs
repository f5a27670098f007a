//! The comparison oracle: what a target put out, against what was recorded, is expected, or came from another build.

mod fields;

use fields::{Leaf, leaves, matches, plain};
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::path::Path;
use midfuzz_core::text::quote;
use midfuzz_core::tree::{Message, Node};
use midfuzz_core::{Bytes, Name};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

/// In any order, an output that has no exact twin is tried against this many others.
const MOST_CANDIDATES: usize = 256;
const SHOWN_BYTES: usize = 120;
const SHOWN_OTHERS: usize = 5;

/// What counts as the same. Fields are named by some of the words of their path, in order: `GET.value`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub ignore: Vec<String>,
    /// The first that names a field holds for it.
    pub tolerance: Vec<(String, Tolerance)>,
    pub order: Order,
    /// Lists whose items may come in any order.
    pub unordered: Vec<String>,
    /// How far apart two outputs that have a time may be. `None` is any distance.
    pub timing: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tolerance {
    Absolute(f64),
    /// Of the expected value.
    Share(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Order {
    /// Outputs keep their order on each connection or topic.
    #[default]
    Channel,
    Strict,
    Any,
}

/// One thing that a target said.
#[derive(Clone, Debug)]
pub struct Output {
    lane: Name,
    /// `the reply to GET`, or a topic.
    subject: Name,
    /// What the paths of its fields begin with.
    head: Path,
    /// A reply's name and tree.
    message: Option<(Name, Node)>,
    bytes: Bytes,
    time: Option<Duration>,
}

/// A field of some subject's outputs. With an empty path, whether they come, and their kind.
type Spot = (Name, Path);

/// What is left out of a comparison because it has been seen to vary.
#[derive(Clone, Debug, Default)]
pub struct Varying {
    spots: HashSet<Spot>,
    causes: HashSet<String>,
    /// The causes that `spots` would have.
    of_spots: HashSet<String>,
}

#[derive(Clone, Debug)]
pub struct Mismatch {
    spot: Spot,
    cause: String,
    /// The field as it is shown, if one differs.
    field: Option<String>,
    /// `None` is nothing.
    expected: Option<String>,
    actual: Option<String>,
    place: usize,
}

impl Output {
    /// `request` is the name of the last message that the target was sent on that channel.
    pub fn reply(channel: usize, request: Option<&str>, message: &Message, bytes: Bytes) -> Output {
        let subject = request.map_or("the greeting".into(), |name| format!("the reply to {name}").into());
        let head = plain(request.into_iter().chain([&*message.name]));
        let message = Some((message.name.clone(), message.tree.clone()));
        Output { lane: channel.to_string().into(), subject, head, message, bytes, time: None }
    }

    /// Bytes that are the one `field` of something with a name of its own, such as the payload of a topic.
    pub fn named(subject: &str, field: &str, bytes: Bytes) -> Output {
        Output {
            lane: subject.into(),
            subject: subject.into(),
            head: plain([subject, field]),
            message: None,
            bytes,
            time: None,
        }
    }

    /// The same, said at this time.
    pub fn at(self, time: Duration) -> Output {
        Output { time: Some(time), ..self }
    }

    /// The connection or topic.
    pub fn lane(&self) -> &str {
        &self.lane
    }

    fn name(&self) -> Option<&Name> {
        self.message.as_ref().map(|(name, _)| name)
    }
}

impl Varying {
    /// Leaves out these very fields.
    pub fn add(&mut self, mismatches: &[Mismatch]) {
        self.spots.extend(mismatches.iter().map(|mismatch| mismatch.spot.clone()));
        self.of_spots.extend(mismatches.iter().map(|mismatch| mismatch.cause.clone()));
    }

    /// Leaves out those that are further items of a list in which some are left out already.
    pub fn widen(&mut self, mismatches: &[Mismatch]) {
        let alike = mismatches.iter().filter(|it| it.is_of_a_value() && self.of_spots.contains(&it.cause));
        self.spots.extend(alike.map(|mismatch| mismatch.spot.clone()));
    }

    /// Leaves out all that would be the same finding as one of these.
    pub fn add_alike(&mut self, mismatches: &[Mismatch]) {
        self.causes.extend(mismatches.iter().map(|mismatch| mismatch.cause.clone()));
    }

    fn holds(&self, mismatch: &Mismatch) -> bool {
        self.spots.contains(&mismatch.spot) || self.causes.contains(&mismatch.cause)
    }
}

impl Mismatch {
    /// The failure that the first of them is. `other` says whose the expected outputs are: `the reference`.
    pub fn symptom(mismatches: &[Mismatch], other: &str) -> Option<Symptom> {
        let Mismatch { spot: (subject, _), cause, field, expected, actual, .. } = mismatches.first()?;
        let place = field.as_ref().map_or(String::new(), |field| format!("{field} of "));
        let [expected, actual] = [expected, actual].map(|value| value.as_deref().unwrap_or("nothing"));
        let mut detail = format!("For {place}{subject}, the target gave {actual} where {other} has {expected}.");
        let mut seen = HashSet::from([cause]);
        let others: Vec<&str> =
            mismatches.iter().filter(|it| seen.insert(&it.cause)).map(|it| &*it.cause).take(SHOWN_OTHERS).collect();
        if !others.is_empty() {
            detail += &format!(" Also, {}.", others.join("; "));
        }
        Some(Symptom::new(Kind::Difference, cause.clone(), detail))
    }

    /// Whether a value differs, and not which outputs came.
    pub fn is_of_a_value(&self) -> bool {
        self.field.is_some()
    }
}

type Placed<'a> = (usize, &'a Output);

impl Rules {
    /// Where `actual` departs from `expected`, the earliest first.
    pub fn compare(&self, expected: &[Output], actual: &[Output], varying: &Varying) -> Vec<Mismatch> {
        let mut lanes: BTreeMap<&str, [Vec<Placed>; 2]> = BTreeMap::new();
        for (side, outputs) in [expected, actual].into_iter().enumerate() {
            for (at, output) in outputs.iter().enumerate().filter(|(_, output)| !self.ignores(&output.head)) {
                let lane = if self.order == Order::Strict { "" } else { &output.lane };
                lanes.entry(lane).or_default()[side].push((at, output));
            }
        }
        let mut all = Vec::new();
        for [mut expected, mut actual] in lanes.into_values() {
            let same = |one: &Placed, other: &Placed| self.pair(Some(*one), Some(*other), varying).is_empty();
            if self.order == Order::Any {
                strike_in_any_order(&mut expected, &mut actual, self.timing.is_none(), same);
            } else if expected.len() != actual.len() {
                // What follows a missing or extra output is not to blame.
                let start = expected.iter().zip(&actual).take_while(|(one, other)| same(one, other)).count();
                let ends = expected[start..].iter().rev().zip(actual[start..].iter().rev());
                let end = ends.take_while(|(one, other)| same(one, other)).count();
                [expected, actual] = [expected, actual].map(|side| side[start..side.len() - end].to_vec());
            }
            for at in 0..expected.len().max(actual.len()) {
                all.extend(self.pair(expected.get(at).copied(), actual.get(at).copied(), varying));
            }
        }
        all.sort_by_key(|mismatch| mismatch.place);
        all
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignore.iter().any(|name| matches(name, path))
    }

    fn pair(&self, expected: Option<Placed>, actual: Option<Placed>, varying: &Varying) -> Vec<Mismatch> {
        let Some((place, output)) = expected.or(actual) else { return Vec::new() };
        let shown = |side: Option<Placed>| side.map(|(_, output)| quote(&output.bytes, SHOWN_BYTES));
        let whole = || Mismatch {
            spot: (output.subject.clone(), Path::default()),
            cause: format!("{} differs", output.subject),
            field: None,
            expected: shown(expected),
            actual: shown(actual),
            place,
        };
        let mut all = match actual.filter(|_| expected.is_some()).map(|(_, other)| other) {
            Some(other) if other.message.is_none() && other.subject != output.subject => {
                let told = |it: &Output| Some(format!("{} on {}", quote(&it.bytes, SHOWN_BYTES), it.subject));
                vec![Mismatch { expected: told(output), actual: told(other), ..whole() }]
            }
            Some(other) if other.bytes == output.bytes => Vec::new(),
            Some(other) if other.name() == output.name() => self.fields(output, other, &whole()),
            _ => vec![whole()],
        };
        let times = [expected, actual].map(|side| side.and_then(|(_, output)| output.time));
        if let (Some(most), [Some(wanted), Some(given)]) = (self.timing, times)
            && wanted.abs_diff(given) > most
        {
            let [expected, actual] = [wanted, given].map(|time| Some(format!("{:.3} s", time.as_secs_f64())));
            let spot = (output.subject.clone(), plain(["time"]));
            all.push(Mismatch { spot, field: Some("the time".into()), expected, actual, ..whole() });
        }
        all.retain(|mismatch| !varying.holds(mismatch));
        all
    }

    fn fields(&self, expected: &Output, actual: &Output, whole: &Mismatch) -> Vec<Mismatch> {
        let [wanted, given] = [expected, actual].map(|it| leaves(it, &expected.head, &self.unordered));
        let by_path = |leaves: &'_ [(Path, Leaf)]| leaves.iter().cloned().collect::<HashMap<Path, Leaf>>();
        let (in_wanted, in_given) = (by_path(&wanted), by_path(&given));
        let paths = wanted.iter().chain(given.iter().filter(|(path, _)| !in_wanted.contains_key(path)));
        let mismatch = |(path, _): &(Path, Leaf)| {
            let (wanted, given) = (in_wanted.get(path), in_given.get(path));
            if wanted.zip(given).is_some_and(|(wanted, given)| self.agree(path, wanted, given)) || self.ignores(path) {
                return None;
            }
            let mut field = Path(path.0[expected.head.0.len() - 1..].to_vec());
            let shown = field.to_string();
            field.0.iter_mut().for_each(|segment| segment.nth = 0);
            // A reply's name may be any text. And one fault in what an actuator is told moves all of its fields.
            let inner = Some(Path(field.0.split_off(1))).filter(|it| expected.message.is_some() && !it.0.is_empty());
            Some(Mismatch {
                spot: (expected.subject.clone(), path.clone()),
                cause: inner.map_or(whole.cause.clone(), |inner| format!("{} in {inner}", whole.cause)),
                field: Some(shown),
                expected: wanted.map(Leaf::show),
                actual: given.map(Leaf::show),
                place: whole.place,
            })
        };
        paths.filter_map(mismatch).collect()
    }

    fn agree(&self, path: &Path, wanted: &Leaf, given: &Leaf) -> bool {
        let within = || {
            let (_, tolerance) = self.tolerance.iter().find(|(name, _)| matches(name, path))?;
            let (wanted, given) = (wanted.number()?, given.number()?);
            let allowed = match tolerance {
                Tolerance::Absolute(distance) => *distance,
                Tolerance::Share(share) => share * wanted.abs(),
            };
            // Decimal fractions are not exact in binary, and a value on the limit is within it.
            Some((wanted - given).abs() <= allowed + wanted.abs().max(given.abs()) * f64::EPSILON * 4.0)
        };
        wanted == given || within() == Some(true)
    }
}

/// Leaves only the outputs that have no partner.
fn strike_in_any_order<'a>(
    expected: &mut Vec<Placed<'a>>,
    actual: &mut Vec<Placed<'a>>,
    bytes_decide: bool,
    same: impl Fn(&Placed, &Placed) -> bool,
) {
    let mut twins: HashMap<Vec<u8>, [usize; 2]> = HashMap::new();
    for (side, outputs) in [&*actual, &*expected].into_iter().enumerate().filter(|_| bytes_decide) {
        outputs.iter().for_each(|(_, output)| twins.entry(output.bytes.to_vec()).or_default()[side] += 1);
    }
    for (side, outputs) in [&mut *expected, &mut *actual].into_iter().enumerate() {
        outputs.retain(|(_, output)| {
            let left = twins.get_mut(&*output.bytes).map(|counts| &mut counts[side]).filter(|left| **left > 0);
            left.map(|left| *left -= 1).is_none()
        });
    }
    expected.retain(|one| {
        let partner = actual.iter().take(MOST_CANDIDATES).position(|other| same(one, other));
        partner.map(|at| actual.remove(at)).is_none()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each output is `TOPIC PAYLOAD`. Gives the first mismatch's field, or else its cause.
    fn first(rules: &Rules, expected: &[&str], actual: &[&str]) -> Option<String> {
        let output = |text: &&str| text.split_once(' ').map(|(a, b)| Output::named(a, "payload", b.to_owned().into()));
        let [expected, actual] = [expected, actual].map(|all| all.iter().filter_map(output).collect::<Vec<_>>());
        let mismatch = rules.compare(&expected, &actual, &Varying::default()).into_iter().next()?;
        Some(mismatch.field.unwrap_or(mismatch.cause))
    }

    #[test]
    fn order_counts_on_one_topic_across_all_or_nowhere() {
        let differs = |order, actual: [&str; 3]| {
            first(&Rules { order, ..Rules::default() }, &["a 1", "b 1", "a 2"], &actual).is_some()
        };
        let (across, within, other) = (["b 1", "a 1", "a 2"], ["a 2", "b 1", "a 1"], ["a 1", "b 1", "a 1"]);
        assert_eq!([across, within, other].map(|it| differs(Order::Strict, it)), [true, true, true]);
        assert_eq!([across, within, other].map(|it| differs(Order::Channel, it)), [false, true, true]);
        assert_eq!([across, within, other].map(|it| differs(Order::Any, it)), [false, false, true]);
    }

    #[test]
    fn json_is_compared_by_its_keys_within_tolerances() {
        let tolerance = vec![("heat".into(), Tolerance::Absolute(0.2)), ("b".into(), Tolerance::Share(0.1))];
        let rules = Rules { ignore: vec!["at".into()], tolerance, unordered: vec!["set".into()], ..Rules::default() };
        let against = |actual| first(&rules, &[r#"a {"heat":20.1,"at":1,"set":[1,2],"list":[1,2]}"#], &[actual]);
        assert_eq!(against(r#"a {"list": [1.0,2], "set": [2,1], "heat": 20.3}"#), None);
        assert_eq!(against(r#"a {"list": [1,2], "set": [2,1], "heat": 20.31}"#).unwrap(), "payload.heat");
        assert_eq!(against(r#"a {"list": [1,2,3], "set": [2,1], "heat": 20}"#).unwrap(), "payload.list.item[2]");
        assert_eq!(
            [first(&rules, &["b 50"], &["b 55"]), first(&rules, &["b 50"], &["b 56"])],
            [None, Some("payload".into())]
        );
    }

    #[test]
    fn a_missing_output_is_told_from_a_changed_one() {
        assert_eq!(first(&Rules::default(), &["a 1", "a 2", "a 3"], &["a 1", "a 3"]).unwrap(), "a differs");
    }
}
