//! Which threads ran in a range of time.

use std::cmp::Reverse;

use proftrace_model::Nanos;
use serde::Serialize;

use super::Timeline;

const MOST_THREADS: usize = 100;

#[derive(Debug, Serialize)]
pub struct Running<'a> {
    /// Each with its time on a CPU, the longest first.
    threads: Vec<(&'a str, Nanos)>,
    /// Of all threads.
    total: Nanos,
    omitted: usize,
}

impl Timeline {
    pub fn running(&self, [start, end]: [Nanos; 2]) -> Running<'_> {
        let lanes = self.rows.iter().filter_map(|row| Some((&*row.name, row.running()?)));
        let times = lanes.map(|(name, lane)| (name, lane.busy_until(end) - lane.busy_until(start)));
        let mut threads: Vec<_> = times.filter(|&(_, time)| time > 0).collect();
        threads.sort_by_key(|&(_, time)| Reverse(time));
        let total = threads.iter().fold(0, |sum: Nanos, thread| sum.saturating_add(thread.1));
        let omitted = threads.len().saturating_sub(MOST_THREADS);
        threads.truncate(MOST_THREADS);
        Running { threads, total, omitted }
    }
}
