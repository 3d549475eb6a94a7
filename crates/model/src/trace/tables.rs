//! The tables of a timeline. Large ones are stored as columns, under the field names of their row type.

use rayon::prelude::*;

use super::{ArgSetId, TaskState, TrackId, Value};
use crate::{Nanos, StringId, ThreadId, define_id};

/// The duration of something whose end the trace does not hold.
pub const UNFINISHED: Nanos = -1;

/// Declares a row type, and a table that has a vector for each of its fields.
macro_rules! columns {
    ($(#[$doc:meta])* $table:ident of $row:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $row { $($(#[$field_doc])* pub $field: $type,)* }

        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $table { $($(#[$field_doc])* pub $field: Vec<$type>,)* }

        impl $table {
            #[inline(always)]
            pub fn push(&mut self, row: $row) {
                $(self.$field.push(row.$field);)*
            }

            pub fn reserve(&mut self, rows: usize) {
                $(self.$field.reserve(rows);)*
            }

            /// Gets the memory for rows that are about to be added.
            pub fn make_room(&mut self, rows: usize) {
                $(crate::pages::make_room(&mut self.$field, rows);)*
            }

            /// Replaces each row, given with its number, or drops it. It takes no new memory.
            #[inline]
            pub fn rewrite(&mut self, mut rewritten: impl FnMut(usize, $row) -> Option<$row>) {
                let mut kept = 0;
                for number in 0..self.len() {
                    if let Some(row) = rewritten(number, self.get(number)) {
                        $(self.$field[kept] = row.$field;)*
                        kept += 1;
                    }
                }
                $(
                    self.$field.truncate(kept);
                    self.$field.shrink_to_fit();
                )*
            }

            #[inline]
            pub fn get(&self, row: usize) -> $row {
                $row { $($field: self.$field[row],)* }
            }

            pub fn iter(&self) -> impl ExactSizeIterator<Item = $row> + DoubleEndedIterator {
                (0..self.len()).map(|row| self.get(row))
            }

            #[inline]
            pub fn len(&self) -> usize {
                self.time.len()
            }

            pub fn is_empty(&self) -> bool {
                self.time.is_empty()
            }
        }

        impl FromIterator<$row> for $table {
            fn from_iter<Rows: IntoIterator<Item = $row>>(rows: Rows) -> Self {
                let mut table = Self::default();
                rows.into_iter().for_each(|row| table.push(row));
                table
            }
        }
    };
}

define_id!(
    /// A row of [`Slices`].
    SliceId
);

impl SliceId {
    /// The parent of an outermost slice.
    pub const NONE: Self = Self(u32::MAX);
}

columns! {
    /// Named stretches of time, in the order in which they were added. An instant has a duration of 0.
    Slices of Slice {
        time: Nanos,
        /// Never negative, except for [`UNFINISHED`].
        duration: Nanos,
        track: TrackId,
        name: StringId,
        category: StringId,
        args: ArgSetId,
        parent: SliceId,
        depth: u32,
    }
}

columns! {
    /// Readings of counters, in the order of time once the trace is finished. Each holds until the next on its track.
    Counters of Counter {
        time: Nanos,
        track: TrackId,
        /// An integer or a float, exactly as the file has it.
        value: Value,
    }
}

impl Counters {
    /// Keeps ties as they are.
    pub(super) fn sort_by_time(&mut self) {
        if !self.time.is_sorted() {
            let mut rows: Vec<u32> = (0..self.len() as u32).collect();
            rows.par_sort_by_key(|&row| self.time[row as usize]);
            // One column at a time, so that each can take the memory of the one before.
            reorder(&mut self.value, &rows);
            reorder(&mut self.time, &rows);
            reorder(&mut self.track, &rows);
        }
    }
}

fn reorder<T: Copy + Send + Sync>(column: &mut Vec<T>, rows: &[u32]) {
    *column = rows.par_iter().map(|&row| column[row as usize]).collect();
}

columns! {
    /// What each thread was doing. The rows of one thread are in the order of time, and so are one CPU's running rows.
    ThreadStates of StateSpan {
        time: Nanos,
        /// [`UNFINISHED`] if it lasts to the end of the trace.
        duration: Nanos,
        thread: ThreadId,
        state: TaskState,
        /// The state that followed, or `Unknown` if the row ends at lost data or at the end of the trace.
        end_state: TaskState,
        /// Where it ran, or else [`crate::NO_CPU`].
        cpu: u32,
        /// The kernel's priority while it ran.
        priority: i32,
        /// Whether a wake-up began this runnable row, as opposed to losing the CPU.
        woken: bool,
        /// The thread that was on the CPU where the wake-up happened, or [`ThreadId::UNKNOWN`].
        waker: ThreadId,
        /// Whether the wake-up came from an interrupt, which makes `waker` a bystander.
        woken_by_interrupt: bool,
        /// Whether `sched_blocked_reason` said that it waited for I/O.
        io_wait: bool,
        /// The kernel function that `sched_blocked_reason` named, or empty.
        blocked_function: StringId,
    }
}

/// When something ends, given the end of its trace.
#[inline]
pub fn end_time(time: Nanos, duration: Nanos, trace_end: Nanos) -> Nanos {
    if duration == UNFINISHED { trace_end.max(time) } else { time.saturating_add(duration) }
}

/// An arrow from one slice to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub from: SliceId,
    pub to: SliceId,
}

/// A frame of Android's frame timeline. Its slice gives its times, and the slice's track its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DisplayFrame {
    pub slice: SliceId,
    /// False for the schedule that the frame should have kept.
    pub actual: bool,
    /// Empty for a frame of the whole display.
    pub layer: StringId,
    pub token: i64,
    pub display_token: i64,
    /// Android's number for how it was shown: 1 on time, 2 late, 3 early, 4 dropped, 0 or 5 unknown.
    pub present: u8,
    /// Android's bit mask of the causes of jank.
    pub jank: u32,
}

impl DisplayFrame {
    /// The meaning of each bit of `jank`, after the lowest, which says that there was none.
    const JANK_CAUSES: [&str; 10] = [
        "SurfaceFlinger scheduling",
        "prediction error",
        "display HAL",
        "SurfaceFlinger CPU deadline missed",
        "SurfaceFlinger GPU deadline missed",
        "app deadline missed",
        "buffer stuffing",
        "unknown",
        "SurfaceFlinger stuffing",
        "dropped frame",
    ];

    /// Why the frame was janky; nothing if it was not.
    pub fn jank_causes(&self) -> impl Iterator<Item = &'static str> + use<> {
        let causes = self.jank >> 1;
        let known = Self::JANK_CAUSES.into_iter().enumerate().filter(move |(bit, _)| causes >> bit & 1 != 0);
        known.map(|(_, cause)| cause).chain((causes >> Self::JANK_CAUSES.len() != 0).then_some("other"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub time: Nanos,
    pub thread: ThreadId,
    /// As on Android: 2 verbose, 3 debug, 4 info, 5 warning, 6 error, 7 fatal.
    pub priority: u8,
    pub tag: StringId,
    pub message: StringId,
}
