//! Orders the slots within each row of a layout so that few lines cross.

/// A line from a slot to one in the next row. A lean says where on its slot the line ends, from -0.5 to 0.5.
pub(super) struct Strand {
    pub slots: [usize; 2],
    pub lean: [f32; 2],
}

struct Rows {
    rows: Vec<Vec<usize>>,
    index: Vec<usize>,
    /// For each slot, the strands above it and below it: the other slot, the lean there, and the lean here.
    beside: Vec<[Vec<(usize, f32, f32)>; 2]>,
}

/// `rows` holds each slot once.
pub(super) fn untangle(rows: Vec<Vec<usize>>, strands: &[Strand]) -> Vec<Vec<usize>> {
    let slots = rows.iter().map(Vec::len).sum();
    let mut beside = vec![[Vec::new(), Vec::new()]; slots];
    for &Strand { slots: [upper, lower], lean } in strands {
        beside[lower][0].push((upper, lean[0], lean[1]));
        beside[upper][1].push((lower, lean[1], lean[0]));
    }
    let mut all = Rows { rows, index: vec![0; slots], beside };
    (0..all.rows.len()).for_each(|row| all.number(row));
    let mut best = (all.crossings(), all.rows.clone());
    for round in 0..(40_000 / slots.max(1)).clamp(4, 48) {
        if best.0 == 0 {
            break;
        }
        all.sweep(round % 2, round % 4 >= 2);
        for _ in 0..8 {
            if !all.swap_neighbours(round % 4 < 2) {
                break;
            }
        }
        let crossings = all.crossings();
        if crossings < best.0 {
            best = (crossings, all.rows.clone());
        }
    }
    best.1
}

impl Rows {
    fn number(&mut self, row: usize) {
        self.rows[row].iter().enumerate().for_each(|(at, &slot)| self.index[slot] = at);
    }

    fn ends(&self, slot: usize, side: usize) -> impl Iterator<Item = f32> {
        self.beside[slot][side].iter().map(|&(other, lean, _)| self.index[other] as f32 + lean)
    }

    /// Sorts each row by the mean of its neighbours on one side. A slot that has none there keeps its place.
    fn sweep(&mut self, side: usize, turn_ties: bool) {
        for step in 0..self.rows.len() {
            let row = if side == 0 { step } else { self.rows.len() - 1 - step };
            let count = |slot: usize| self.beside[slot][side].len();
            let tied = self.rows[row].iter().copied().filter(|&slot| count(slot) > 0);
            let mut sorted: Vec<_> =
                tied.map(|slot| (self.ends(slot, side).sum::<f32>() / count(slot) as f32, slot)).collect();
            if turn_ties {
                sorted.reverse();
            }
            sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
            let places = self.rows[row].iter_mut().filter(|slot| !self.beside[**slot][side].is_empty());
            places.zip(sorted).for_each(|(place, (_, slot))| *place = slot);
            self.number(row);
        }
    }

    /// Whether anything was gained. Swaps that gain nothing, with `level`, let the search leave a plateau.
    fn swap_neighbours(&mut self, level: bool) -> bool {
        let mut gained = false;
        for row in 0..self.rows.len() {
            for at in 1..self.rows[row].len() {
                let (left, right) = (self.rows[row][at - 1], self.rows[row][at]);
                let (mut now, mut swapped) = (0, 0);
                for side in 0..2 {
                    for a in self.ends(left, side) {
                        for b in self.ends(right, side) {
                            now += usize::from(a > b);
                            swapped += usize::from(a < b);
                        }
                    }
                }
                if swapped < now || (level && now > 0 && swapped == now) {
                    self.rows[row].swap(at - 1, at);
                    self.index.swap(left, right);
                    gained |= swapped < now;
                }
            }
        }
        gained
    }

    fn crossings(&self) -> usize {
        let mut count = 0;
        for row in &self.rows {
            let mut lines = Vec::new();
            for &slot in row {
                let starts = self.beside[slot][1].iter().map(|&(_, _, lean)| self.index[slot] as f32 + lean);
                lines.extend(starts.zip(self.ends(slot, 1)));
            }
            lines.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let mut seen: Vec<f32> = Vec::new();
            for (_, end) in lines {
                let at = seen.partition_point(|&other| other <= end);
                count += seen.len() - at;
                seen.insert(at, end);
            }
        }
        count
    }
}
