//! The part of a recording that the user asked about.

use std::ops::Range;

use crate::{Nanos, Table, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// On the recording's clock. `None` keeps all times.
    pub window: Option<Range<Nanos>>,
    /// For each thread, whether it is kept. `None` keeps all threads.
    pub threads: Option<Table<ThreadId, bool>>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.window.is_none() && self.threads.is_none()
    }

    #[inline]
    pub fn has_time(&self, time: Nanos) -> bool {
        self.window.as_ref().is_none_or(|window| window.contains(&time))
    }

    /// The part of a stretch of time that is kept.
    pub fn clip(&self, times: Range<Nanos>) -> Option<Range<Nanos>> {
        let Some(window) = &self.window else { return Some(times) };
        Some(times.start.max(window.start)..times.end.min(window.end)).filter(|kept| !kept.is_empty())
    }

    #[inline]
    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads[thread])
    }
}
