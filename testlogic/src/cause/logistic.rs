//! Multinomial logistic regression with the usual penalty (half the squared weights, `C` = 1), fitted by L-BFGS.

use super::Table;
use std::collections::VecDeque;

const MOST_STEPS: usize = 100;
const REMEMBERED: usize = 8;
/// Of the gradient's length, for each row.
const TOLERANCE: f64 = 1e-6;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(to: &mut [f64], times: f64, more: &[f64]) {
    to.iter_mut().zip(more).for_each(|(sum, value)| *sum += times * value);
}

/// For each column, the sum of its squared weights.
pub(super) fn weigh(table: &Table) -> Vec<f64> {
    let (width, classes, means) = (table.width, table.classes(), table.means());
    // The intercept, which is last, has no penalty. So centring changes no weight, and it saves many steps.
    let centred = |row: &[f64]| row.iter().zip(&means).map(|(value, mean)| value - mean).chain([1.0]).collect();
    let rows: Vec<Vec<f64>> = table.values.chunks(width).map(centred).collect();
    // Two classes are by custom one vector of weights. Here each has half of it.
    let penalty = if classes == 2 { 2.0 } else { 1.0 };
    let loss = |weights: &[f64]| {
        let mut gradient: Vec<f64> = weights.iter().map(|weight| penalty * weight).collect();
        gradient.iter_mut().skip(width).step_by(width + 1).for_each(|intercept| *intercept = 0.0);
        let (mut loss, mut odds) = (dot(&gradient, weights) / 2.0, vec![0.0; classes]);
        for (row, &cause) in rows.iter().zip(&table.causes) {
            odds.iter_mut().zip(weights.chunks(width + 1)).for_each(|(odds, weights)| *odds = dot(weights, row));
            let most = odds.iter().copied().fold(f64::MIN, f64::max);
            let all = most + odds.iter().map(|odds| (odds - most).exp()).sum::<f64>().ln();
            loss += all - odds[cause];
            for (class, gradient) in gradient.chunks_mut(width + 1).enumerate() {
                add(gradient, (odds[class] - all).exp() - f64::from(class == cause), row);
            }
        }
        (loss, gradient)
    };
    let weights = minimise(vec![0.0; classes * (width + 1)], loss, TOLERANCE * rows.len() as f64);
    (0..width)
        .map(|column| weights.iter().skip(column).step_by(width + 1).map(|weight| weight * weight).sum())
        .collect()
}

/// `function` is strictly convex, and gives its value and gradient.
fn minimise(mut at: Vec<f64>, function: impl Fn(&[f64]) -> (f64, Vec<f64>), tolerance: f64) -> Vec<f64> {
    let (mut value, mut gradient) = function(&at);
    // Each earlier step, and how it changed the gradient.
    let mut past = VecDeque::<(Vec<f64>, Vec<f64>)>::new();
    for _ in 0..MOST_STEPS {
        let slope = dot(&gradient, &gradient).sqrt();
        if slope < tolerance {
            break;
        }
        let (mut uphill, mut shares) = (gradient.clone(), Vec::new());
        for (step, change) in past.iter().rev() {
            shares.push(dot(step, &uphill) / dot(step, change));
            add(&mut uphill, -shares[shares.len() - 1], change);
        }
        let size = past.back().map_or(slope.recip(), |(step, change)| dot(step, change) / dot(change, change));
        uphill.iter_mut().for_each(|part| *part *= size);
        for ((step, change), share) in past.iter().zip(shares.into_iter().rev()) {
            let excess = share - dot(change, &uphill) / dot(step, change);
            add(&mut uphill, excess, step);
        }
        let lower = (0..30).map(|halvings| 0.5f64.powi(halvings)).find_map(|length| {
            let mut next = at.clone();
            add(&mut next, -length, &uphill);
            let (lower, slopes) = function(&next);
            (lower < value - 1e-4 * length * dot(&gradient, &uphill)).then_some((next, lower, slopes))
        });
        let Some((next, lower, slopes)) = lower else { break };
        let less = |new: &[f64], old: &[f64]| new.iter().zip(old).map(|(new, old)| new - old).collect();
        past.push_back((less(&next, &at), less(&slopes, &gradient)));
        past.drain(..past.len().saturating_sub(REMEMBERED));
        (at, value, gradient) = (next, lower, slopes);
    }
    at
}
