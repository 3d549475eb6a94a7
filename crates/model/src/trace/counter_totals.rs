//! What the readings of each counter come to.

use std::cmp::Ordering;

use super::{Counter, Trace, TrackId, Value};
use crate::{Id, Nanos, Table};

/// A reading that is not a number is counted, and is neither the least nor the most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterTotal {
    pub count: u64,
    pub least: Value,
    pub most: Value,
    pub last: Value,
    pub(super) first_time: Nanos,
    pub(super) last_time: Nanos,
}

impl Trace {
    /// Takes a reading that gets no row in [`Trace::counters`], for a caller that needs only totals.
    #[inline(always)]
    pub fn add_up_reading(&mut self, reading: Counter) {
        add(&mut self.readings_without_rows, reading);
    }

    /// The total of each track that has readings.
    pub fn counter_totals(&self) -> Table<TrackId, Option<CounterTotal>> {
        let mut totals = self.readings_without_rows.clone();
        self.counters.iter().for_each(|reading| add(&mut totals, reading));
        totals.into()
    }
}

#[inline(always)]
fn add(totals: &mut Vec<Option<CounterTotal>>, Counter { time, track, value }: Counter) {
    if totals.len() <= track.index() {
        totals.resize(track.index() + 1, None);
    }
    let total = totals[track.index()].get_or_insert_with(|| {
        let (least, most) = (Value::Null, Value::Null);
        CounterTotal { count: 0, least, most, last: value, first_time: time, last_time: time }
    });
    total.count += 1;
    total.first_time = total.first_time.min(time);
    if time >= total.last_time {
        (total.last_time, total.last) = (time, value);
    }
    if is_beyond(value, total.least, Ordering::Less) {
        total.least = value;
    }
    if is_beyond(value, total.most, Ordering::Greater) {
        total.most = value;
    }
}

#[inline(always)]
fn is_beyond(value: Value, bound: Value, side: Ordering) -> bool {
    if let (Value::Int(value), Value::Int(bound)) = (value, bound) {
        return value.cmp(&bound) == side;
    }
    ranks_beyond(value, bound, side)
}

fn ranks_beyond(value: Value, bound: Value, side: Ordering) -> bool {
    let Some(value) = rank(value) else { return false };
    rank(bound).is_none_or(|bound| value.partial_cmp(&bound) == Some(side))
}

/// Orders numbers without ties, so that the order of the readings never matters: a float cannot tell large integers
/// apart, and 5 is written unlike 5.0, as 0.0 is unlike -0.0.
fn rank(value: Value) -> Option<(f64, i128, u8)> {
    match value {
        Value::Int(number) => Some((number as f64, number.into(), 1)),
        Value::Uint(number) => Some((number as f64, number.into(), 1)),
        Value::Float(number) if !number.is_nan() => {
            Some((number, number as i128, 2 * u8::from(number.is_sign_positive())))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_numbers_of_two_types_give_the_same_extremes_in_any_order() {
        const LARGE: i64 = 1 << 53;
        let values = [Value::Float(0.0), Value::Int(0), Value::Int(LARGE + 1), Value::Float(LARGE as f64)];
        for order in [[0, 1, 2, 3], [3, 2, 1, 0]] {
            let mut trace = Trace::default();
            order
                .into_iter()
                .for_each(|at| trace.add_up_reading(Counter { time: 0, track: TrackId(0), value: values[at] }));
            let total = trace.counter_totals()[TrackId(0)].unwrap();
            assert_eq!((total.least, total.most), (Value::Int(0), Value::Int(LARGE + 1)));
        }
    }

    #[test]
    fn readings_come_to_one_total_in_any_order_and_nan_hides_no_extreme() {
        let readings = [(10, f64::NAN), (20, 5.0), (30, f64::NAN), (40, 1.0), (50, 2.0)];
        let readings = readings.map(|(time, value)| Counter { time, track: TrackId(1), value: Value::Float(value) });
        let stored = Trace { counters: readings.into_iter().collect(), ..Trace::default() };
        let mut added_up = Trace::default();
        readings.into_iter().rev().for_each(|reading| added_up.add_up_reading(reading));
        let [least, most, last] = [1.0, 5.0, 2.0].map(Value::Float);
        let total = CounterTotal { count: 5, least, most, last, first_time: 10, last_time: 50 };
        for trace in [stored, added_up] {
            assert_eq!(*trace.counter_totals(), [None, Some(total)]);
            assert_eq!((trace.span(), trace.is_empty()), (Some(10..50), false));
        }
    }
}
