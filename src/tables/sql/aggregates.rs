//! The statistics that SQLite lacks. Each skips NULL and text that is not a number.

use super::functions::{FLAGS, number};
use rusqlite::functions::{Aggregate, Context};
use rusqlite::{Connection, Error, Result};

/// The values of a group are held in memory.
const MOST_VALUES: usize = 30_000_000;

#[derive(Clone, Copy)]
enum Statistic {
    Median,
    /// The second argument is a fraction, or a percentage if it is above 1.
    Percentile,
    /// These two are a sample's.
    Variance,
    Deviation,
    Correlation,
}

pub fn add(connection: &Connection) -> Result<()> {
    let statistics = [
        ("median", 1, Statistic::Median),
        ("percentile", 2, Statistic::Percentile),
        ("variance", 1, Statistic::Variance),
        ("stddev", 1, Statistic::Deviation),
        ("corr", 2, Statistic::Correlation),
    ];
    statistics
        .into_iter()
        .try_for_each(|(name, arguments, own)| connection.create_aggregate_function(name, arguments, FLAGS, own))
}

/// The values of the first and of the second argument.
#[derive(Default)]
struct Group {
    first: Vec<f64>,
    second: Vec<f64>,
}

impl Aggregate<Group, Option<f64>> for Statistic {
    fn init(&self, _: &mut Context) -> Result<Group> {
        Ok(Group::default())
    }

    fn step(&self, call: &mut Context, group: &mut Group) -> Result<()> {
        if group.first.len() + group.second.len() >= MOST_VALUES {
            return Err(Error::UserFunctionError(
                "a group has too many values for this statistic; filter the rows".into(),
            ));
        }
        let Some(first) = number(call, 0) else { return Ok(()) };
        if call.len() > 1 {
            let Some(second) = number(call, 1) else { return Ok(()) };
            group.second.push(second);
        }
        group.first.push(first);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, group: Option<Group>) -> Result<Option<f64>> {
        let Group { first, second } = group.unwrap_or_default();
        if first.is_empty() {
            return Ok(None);
        }
        let count = first.len() as f64;
        let result = match self {
            Self::Median => percentile(first, 0.5),
            Self::Percentile if !(0.0..=100.0).contains(&second[0]) => {
                return Err(Error::UserFunctionError("a percentile must be from 0 to 1, or up to 100".into()));
            }
            Self::Percentile => percentile(first, if second[0] > 1.0 { second[0] / 100.0 } else { second[0] }),
            Self::Variance => scatter(&first, &first) / (count - 1.0),
            Self::Deviation => (scatter(&first, &first) / (count - 1.0)).sqrt(),
            Self::Correlation => {
                scatter(&first, &second) / (scatter(&first, &first) * scatter(&second, &second)).sqrt()
            }
        };
        Ok(result.is_finite().then_some(result))
    }
}

/// Interpolates between the two nearest values.
fn percentile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let place = fraction * (values.len() - 1) as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// The sum of the products of the values' distances from their means.
fn scatter(first: &[f64], second: &[f64]) -> f64 {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let (first_mean, second_mean) = (mean(first), mean(second));
    first.iter().zip(second).map(|(a, b)| (a - first_mean) * (b - second_mean)).sum()
}
