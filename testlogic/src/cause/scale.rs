//! Bringing an attribute to 0..1: standardised, and then scaled by the least and greatest that are known.

use super::quantile;
use serde::{Deserialize, Serialize};

/// An attribute whose greatest value is so many times its median is put on a logarithmic scale. Otherwise a flood would
/// leave no room between normal traffic and none.
const SPREAD: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scale {
    /// On a logarithmic scale, a value `x` counts as `ln(1 + x / unit)`.
    pub(super) unit: Option<f64>,
    mean: f64,
    deviation: f64,
    /// Of the standardised values.
    least: f64,
    greatest: f64,
}

impl Scale {
    /// `None` if the values do not vary.
    pub(super) fn fit(values: &[f64], linear: bool) -> Option<Scale> {
        let (least, greatest) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        let median = quantile(values.iter().copied().filter(|value| *value > 0.0).collect(), 0.5);
        let unit = median.filter(|median| !linear && least >= 0.0 && greatest >= median * SPREAD).map(|it| it / SPREAD);
        let (spread, count) = (values.iter().map(|value| spread(unit, *value)), values.len() as f64);
        let mean = spread.clone().sum::<f64>() / count;
        let deviation = (spread.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        let [least, greatest] = [least, greatest].map(|value| (self::spread(unit, value) - mean) / deviation);
        (least < greatest && deviation.is_normal()).then_some(Scale { unit, mean, deviation, least, greatest })
    }

    /// What lies beyond all that is known counts as the end of the scale. NaN stays.
    pub(super) fn function(&self) -> impl Fn(f64) -> f64 + use<> {
        let (unit, origin) = (self.unit, self.mean + self.least * self.deviation);
        let factor = ((self.greatest - self.least) * self.deviation).recip();
        move |value| ((spread(unit, value) - origin) * factor).clamp(0.0, 1.0)
    }
}

#[inline]
fn spread(unit: Option<f64>, value: f64) -> f64 {
    unit.map_or(value, |unit| (value.clamp(0.0, f64::MAX) / unit).ln_1p())
}
