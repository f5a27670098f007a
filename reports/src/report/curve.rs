//! Coverage over time, as a drawing's coordinates and as the few rows of a table.

use super::template::{count, grouped};
use crate::store::{Coverage, Point, Summary};
use serde::Serialize;
use std::fmt::Write;

/// The plot's place in a drawing of 640 by 230.
const LEFT: f64 = 52.0;
const RIGHT: f64 = 620.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 202.0;
const ROWS: usize = 8;

#[derive(Serialize)]
pub(super) struct Curve {
    /// What is counted, as a heading.
    unit: &'static str,
    sentence: String,
    /// An SVG path, in steps.
    line: String,
    /// The height of the valid conversations.
    baseline: f64,
    /// The marks of each axis: where, and the label.
    times: Vec<(f64, String)>,
    levels: Vec<(f64, String)>,
    rows: Vec<Point>,
}

/// 1, 2 or 5 times a power of ten, so that about five of them make `whole`.
fn round_step(whole: f64) -> f64 {
    let power = 10f64.powf((whole / 5.0).log10().floor());
    [1.0, 2.0, 5.0, 10.0].into_iter().map(|step| step * power).find(|step| whole / step <= 6.0).unwrap_or(power)
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

impl Curve {
    pub(super) fn of(summary: &Summary) -> Option<Curve> {
        let Coverage { by, baseline, unsteady, reached, kept, history } = summary.coverage.as_ref()?;
        let last = history.last()?;
        let seconds = summary.seconds.max(last.seconds).max(0.01);
        let level = round_step((*reached).max(5) as f64);
        let top = (((*reached).max(1) as f64 / level).ceil() * level).max(level);
        let x = |at: f64| tenths(LEFT + (RIGHT - LEFT) * at / seconds);
        let y = |reached: f64| tenths(BOTTOM - (BOTTOM - TOP) * reached / top);
        let mut line = format!("M{LEFT} {}", y(*baseline as f64));
        history.iter().for_each(|point| _ = write!(line, "H{}V{}", x(point.seconds), y(point.reached as f64)));
        let (size, name) =
            [(3600.0, "h"), (60.0, "min")].into_iter().find(|(size, _)| seconds >= size * 5.0).unwrap_or((1.0, "s"));
        let marks = |step: f64, most: f64| (0..=7).map(move |n| f64::from(n) * step).take_while(move |at| *at <= most);
        let times = marks(round_step(seconds / size), seconds / size);
        let (unit, what) = match by.as_str() {
            "edges" => ("Edges", count(*reached, "edge")),
            _ => ("Replies", format!("{} kinds of reply and transitions", grouped(*reached))),
        };
        let mut sentence =
            format!("The run reached {what}, of which the valid conversations reach {}.", grouped(*baseline));
        if reached > baseline {
            _ = write!(sentence, " The last new one came after {}.", count(last.cases, "case"));
        }
        _ = write!(sentence, " It kept {} to build on", count(*kept, "case"));
        if *unsteady > 0 {
            _ = write!(sentence, ", and ignored {} that the baseline showed to vary", count(*unsteady, "edge"));
        }
        let mut rows: Vec<Point> = (0..ROWS).map(|row| history[row * (history.len() - 1) / (ROWS - 1)]).collect();
        rows.dedup();
        Some(Curve {
            unit,
            sentence: sentence + ".",
            line: format!("{line}H{RIGHT}"),
            baseline: y(*baseline as f64),
            times: times.map(|at| (x(at * size), format!("{} {name}", (at * 1000.0).round() / 1000.0))).collect(),
            levels: marks(level, top).map(|at| (y(at), grouped(at as u64))).collect(),
            rows,
        })
    }
}
