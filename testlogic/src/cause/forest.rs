//! A random forest, grown only to learn how much each attribute lowers the Gini impurity.

use super::Table;
use crate::seed::{Dice, shuffle};

const TREES: usize = 64;

/// For each column, its share of the fall in impurity, summed over the trees.
pub(super) fn weigh(table: &Table) -> Vec<f64> {
    let (mut dice, mut weights) = (Dice(1), vec![0.0; table.width]);
    let (count, classes, mut columns) = (table.causes.len(), table.classes(), Vec::from_iter(0..table.width));
    for _ in 0..TREES {
        let mut falls = vec![0.0; table.width];
        let mut open: Vec<Vec<usize>> = vec![(0..count).map(|_| dice.below(count)).collect()];
        while let Some(rows) = open.pop() {
            if rows.iter().all(|row| table.causes[*row] == table.causes[rows[0]]) {
                continue;
            }
            shuffle(&mut columns, &mut dice);
            // An attribute that is constant here does not count among those drawn.
            let cuts = columns.iter().filter_map(|&column| Some((best_cut(table, &rows, column, classes)?, column)));
            let best = cuts.take(table.width.isqrt()).max_by(|a, b| a.0.0.total_cmp(&b.0.0));
            let Some(((fall, cut), column)) = best else { continue };
            falls[column] += fall;
            let (low, high) = rows.iter().partition(|row| table.row(**row)[column] <= cut);
            open.extend([low, high]);
        }
        let all = falls.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        weights.iter_mut().zip(falls).for_each(|(weight, fall)| *weight += fall / all);
    }
    weights
}

/// The greatest fall in impurity, times the number of rows, and the last value on its lower side.
fn best_cut(table: &Table, rows: &[usize], column: usize, classes: usize) -> Option<(f64, f64)> {
    let mut cells: Vec<(f64, usize)> = rows.iter().map(|row| (table.row(*row)[column], table.causes[*row])).collect();
    cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut low, mut high) = (vec![0.0; classes], vec![0.0; classes]);
    cells.iter().for_each(|(_, cause)| high[*cause] += 1.0);
    // A side's impurity, times its size, is its size less the sum of its squared counts over its size.
    let (count, all) = (cells.len() as f64, high.iter().map(|count| count * count).sum::<f64>());
    let (mut squares, mut best) = ([0.0, all], None);
    for (at, pair) in cells.windows(2).enumerate() {
        let ((value, cause), size) = (pair[0], at as f64 + 1.0);
        squares = [squares[0] + 2.0 * low[cause] + 1.0, squares[1] - 2.0 * high[cause] + 1.0];
        (low[cause], high[cause]) = (low[cause] + 1.0, high[cause] - 1.0);
        let fall = squares[0] / size + squares[1] / (count - size) - all / count;
        if value < pair[1].0 && best.is_none_or(|(most, _)| fall > most) {
            best = Some((fall, value));
        }
    }
    best
}
