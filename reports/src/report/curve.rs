//! Cases, findings and coverage over time, each as a drawing's coordinates and as the few rows of a table.

use super::template::{count, grouped};
use crate::store::{Coverage, Milestone, Summary};
use serde::Serialize;
use std::fmt::Write;

/// The plot's place in a drawing of 320 by 170.
const LEFT: f64 = 44.0;
const RIGHT: f64 = 304.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 146.0;
const ROWS: usize = 6;

#[derive(Serialize)]
pub(super) struct Curve {
    /// What is counted, as a heading.
    name: &'static str,
    sentence: String,
    /// An SVG path.
    line: String,
    /// The height of the valid conversations, for coverage.
    baseline: Option<f64>,
    /// The marks of each axis: where, and the label.
    times: Vec<(f64, String)>,
    levels: Vec<(f64, String)>,
    /// Seconds, and the count by then.
    rows: Vec<(f64, u64)>,
}

/// 1, 2 or 5 times a power of ten, so that about four of them make `whole`.
fn round_step(whole: f64) -> f64 {
    let power = 10f64.powf((whole / 4.0).log10().floor());
    [1.0, 2.0, 5.0, 10.0].into_iter().map(|step| step * power).find(|step| whole / step <= 4.5).unwrap_or(power)
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// `20k`, `1.5M`.
fn short(level: f64) -> String {
    let (size, name) = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|it| level >= it.0).unwrap_or((1.0, ""));
    format!("{}{name}", tenths(level / size))
}

pub(super) fn curves(summary: &Summary, timeline: &[Milestone]) -> Vec<Curve> {
    let (mut all, seconds) = (Vec::new(), summary.seconds);
    let series = |of: fn(&Milestone) -> u64| -> Vec<_> {
        [(0.0, 0)].into_iter().chain(timeline.iter().map(|moment| (moment.seconds, of(moment)))).collect()
    };
    if let Some(last) = timeline.last() {
        let rate = grouped((last.cases as f64 / seconds.max(0.001)).round() as u64);
        let sentence = format!("{} ran, at {rate} a second.", count(last.cases, "case"));
        all.push(Curve::new("Cases", sentence, &series(|moment| moment.cases), seconds, 'L'));
        let sentence = match timeline.iter().find(|moment| moment.findings == last.findings && last.findings > 0) {
            Some(moment) => format!("The last new finding came after {}.", count(moment.cases, "case")),
            None => "There was no finding.".into(),
        };
        all.push(Curve::new("Findings", sentence, &series(|moment| moment.findings), seconds, 'H'));
    }
    all.extend(summary.coverage.as_ref().and_then(|coverage| of_coverage(coverage, seconds)));
    all
}

fn of_coverage(coverage: &Coverage, seconds: f64) -> Option<Curve> {
    let Coverage { by, baseline, unsteady, reached, kept, history } = coverage;
    let (name, what) = match by.as_str() {
        "edges" => ("Edges reached", count(*reached, "edge")),
        _ => ("Replies and transitions seen", format!("{} kinds of reply and transitions", grouped(*reached))),
    };
    let mut sentence =
        format!("The run reached {what}, of which the valid conversations reach {}.", grouped(*baseline));
    if reached > baseline {
        _ = write!(sentence, " The last new one came after {}.", count(history.last()?.cases, "case"));
    }
    _ = write!(sentence, " It kept {} to build on", count(*kept, "case"));
    if *unsteady > 0 {
        _ = write!(sentence, ", and ignored {} that the baseline showed to vary", count(*unsteady, "edge"));
    }
    let points: Vec<_> =
        [(0.0, *baseline)].into_iter().chain(history.iter().map(|point| (point.seconds, point.reached))).collect();
    let curve = Curve::new(name, sentence + ".", &points, seconds, 'H');
    Some(Curve { baseline: Some(height(*baseline as f64, scale(&points).1)), ..curve })
}

/// The step between two levels, and the highest.
fn scale(points: &[(f64, u64)]) -> (f64, f64) {
    let most = points.iter().map(|point| point.1).max().unwrap_or(0).max(1) as f64;
    let step = round_step(most.max(4.0));
    (step, (most / step).ceil() * step)
}

fn height(level: f64, top: f64) -> f64 {
    tenths(BOTTOM - (BOTTOM - TOP) * level / top)
}

impl Curve {
    /// `points` start at 0 seconds. They are joined by straight lines (`L`) or by steps (`H`).
    fn new(name: &'static str, sentence: String, points: &[(f64, u64)], seconds: f64, join: char) -> Curve {
        let seconds = points.iter().map(|point| point.0).fold(seconds.max(0.01), f64::max);
        let (step, top) = scale(points);
        let x = |at: f64| tenths(LEFT + (RIGHT - LEFT) * at / seconds);
        let mut line = format!("M{LEFT} {}", height(points[0].1 as f64, top));
        for (at, level) in &points[1..] {
            _ = write!(line, "{join}{}{}{}", x(*at), if join == 'H' { 'V' } else { ' ' }, height(*level as f64, top));
        }
        let (size, unit) =
            [(3600.0, "h"), (60.0, "min")].into_iter().find(|(size, _)| seconds >= size * 4.0).unwrap_or((1.0, "s"));
        let marks = |step: f64, most: f64| (0..=5).map(move |n| f64::from(n) * step).take_while(move |at| *at <= most);
        let times = marks(round_step(seconds / size), seconds / size);
        let mut rows: Vec<_> = (0..ROWS).map(|row| points[row * (points.len() - 1) / (ROWS - 1)]).collect();
        rows.dedup();
        Curve {
            name,
            sentence,
            line: format!("{line}H{RIGHT}"),
            baseline: None,
            times: times.map(|at| (x(at * size), format!("{} {unit}", (at * 1000.0).round() / 1000.0))).collect(),
            levels: marks(step, top).map(|at| (height(at, top), short(at))).collect(),
            rows,
        }
    }
}
