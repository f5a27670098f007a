//! The similarity of two rows whose values lie in 0..1. Each measure gives 1 for equal rows, and never less than 0.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    Cosine,
    /// The cosine once each attribute's mean is taken off, moved from -1..1 to 0..1.
    AdjustedCosine,
    /// The sum of the lesser values over that of the greater.
    Jaccard,
    /// This and the next two are 1 less the distance as a share of the greatest that there can be.
    Euclidean,
    Manhattan,
    Minkowski,
    /// Of all the others.
    Mean,
}

impl Measure {
    pub const ALL: [Measure; 7] = {
        use Measure::*;
        [Cosine, AdjustedCosine, Jaccard, Euclidean, Manhattan, Minkowski, Mean]
    };

    pub fn name(self) -> &'static str {
        ["cosine", "adjusted_cosine", "jaccard", "euclidean", "manhattan", "minkowski", "mean"][self as usize]
    }

    /// `means` are those of the attributes, and `power` is Minkowski's. A NaN in `new` leaves that attribute out.
    pub fn similarity(self, new: &[f64], known: &[f64], means: &[f64], power: f64) -> f64 {
        Sums::of(new, known, means, power).similarities()[self as usize]
    }
}

/// All that the measures need, from one pass over two rows.
#[derive(Default)]
pub(super) struct Sums {
    /// Of the products: one row with the other, and each with itself.
    plain: [f64; 3],
    centred: [f64; 3],
    both: f64,
    /// Of the differences, to the first, the second and Minkowski's power.
    apart: [f64; 3],
    count: f64,
    power: f64,
}

impl Sums {
    pub(super) fn of(new: &[f64], known: &[f64], means: &[f64], power: f64) -> Sums {
        let mut sums = Sums { power, ..Sums::default() };
        for ((&a, &b), &mean) in new.iter().zip(known).zip(means) {
            if !a.is_nan() {
                sums.add(a, b, mean);
            }
        }
        sums
    }

    #[inline]
    pub(super) fn add(&mut self, a: f64, b: f64, mean: f64) {
        let plus = |sums: [f64; 3], more: [f64; 3]| [sums[0] + more[0], sums[1] + more[1], sums[2] + more[2]];
        let (apart, x, y) = ((a - b).abs(), a - mean, b - mean);
        let raised = if self.power == 3.0 { apart * apart * apart } else { apart.powf(self.power) };
        self.plain = plus(self.plain, [a * b, a * a, b * b]);
        self.centred = plus(self.centred, [x * y, x * x, y * y]);
        self.apart = plus(self.apart, [apart, apart * apart, raised]);
        self.both += a + b;
        self.count += 1.0;
    }

    /// In the order of [`Measure::ALL`].
    pub(super) fn similarities(&self) -> [f64; 7] {
        if self.count == 0.0 || self.apart[0] == 0.0 {
            return [self.count.min(1.0); 7];
        }
        let cosine = |[both, a, b]: [f64; 3]| if a * b > 0.0 { both / (a * b).sqrt() } else { 0.0 };
        let [first, second, raised] = self.apart.map(|sum| sum / self.count);
        let mut all = [
            cosine(self.plain),
            (1.0 + cosine(self.centred)) / 2.0,
            (self.both - self.apart[0]) / (self.both + self.apart[0]),
            1.0 - second.sqrt(),
            1.0 - first,
            1.0 - raised.powf(self.power.recip()),
            0.0,
        ];
        all[6] = all.iter().sum::<f64>() / 6.0;
        all.map(|similarity| similarity.clamp(0.0, 1.0))
    }
}
