//! The chain of work and waits that decided when a run ended.
//!
//! It is found backwards from the last thread to run. Where that thread was woken by another recorded thread, its own
//! wait did not matter, so the chain goes on in the waker. Waits for timers, devices and outsiders stay on it.

use super::{Span, Waker, Wall};
use crate::{Nanos, Tasks, ThreadId};

pub fn find(wall: &Wall, tasks: &Tasks) -> Vec<Span> {
    let Some(last) = wall.spans.iter().filter(|span| span.wait.is_none()).max_by_key(|span| span.end) else {
        return Vec::new();
    };
    let was_alive =
        |thread: ThreadId, time: Nanos| wall.spans_of(thread).first().is_some_and(|first| first.start < time);
    let (mut thread, mut time) = (last.thread, last.end);
    let mut path = Vec::new();
    // Two threads that seem to wake each other at one instant must not hand the chain back and forth.
    let mut just_arrived = false;
    loop {
        let spans = wall.spans_of(thread);
        let Some(&span) = spans[..spans.partition_point(|span| span.start < time)].last() else {
            match tasks.threads[thread]
                .creator
                .filter(|&creator| creator < thread && !wall.spans_of(creator).is_empty())
            {
                Some(creator) => thread = creator,
                None => break,
            }
            continue;
        };
        if span.end < time {
            // An exiting thread wakes others after its last record.
            path.push(Span {
                start: span.end,
                end: time,
                wait: None,
                stack: None,
                waker: None,
                sampled: false,
                ..span
            });
            time = span.end;
        }
        match span.waker {
            Some(Waker::Thread { thread: waker, .. })
                if span.end == time && !just_arrived && waker != thread && was_alive(waker, time) =>
            {
                (thread, just_arrived) = (waker, true);
            }
            _ => {
                path.push(Span { end: time, ..span });
                (time, just_arrived) = (span.start, false);
            }
        }
    }
    path.reverse();
    path
}
