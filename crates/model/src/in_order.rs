//! Work that is done in parallel and joined in order.

use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};

const AHEAD_PER_THREAD: usize = 3;

/// Calls `make` on all cores, and passes the results to `take` in the order of the items. Few results exist at a time,
/// so each is still in the cache when it is taken, and its memory serves the next.
pub fn map_in_order<Item: Send, Made: Send>(
    items: impl IntoIterator<Item = Item> + Send,
    make: impl Fn(Item) -> Made + Sync,
    mut take: impl FnMut(Made) + Send,
) {
    let (make, most_ahead) = (&make, AHEAD_PER_THREAD * rayon::current_num_threads());
    rayon::scope_fifo(|scope| {
        let begin = |item| {
            let (sender, result) = mpsc::sync_channel(1);
            scope.spawn_fifo(move |_| _ = sender.send(make(item)));
            result
        };
        let mut results = items.into_iter().map(begin).fuse();
        let mut begun: VecDeque<_> = results.by_ref().take(most_ahead).collect();
        // A result is missing only if `make` panicked, which the scope passes on.
        while let Some(made) = begun.pop_front().and_then(work_until) {
            begun.extend(results.next());
            take(made);
        }
    });
}

/// A value for each thread of the pool, which stays in that thread's cache.
pub struct PerThread<T>(Vec<Mutex<T>>);

impl<T: Default> Default for PerThread<T> {
    fn default() -> Self {
        Self((0..rayon::current_num_threads()).map(|_| Mutex::default()).collect())
    }
}

impl<T: Default> PerThread<T> {
    /// A thread that waits for rayon takes up other work, so it can come here twice. It then gets a new value.
    pub fn with<Outcome>(&self, work: impl FnOnce(&mut T) -> Outcome) -> Outcome {
        match rayon::current_thread_index().and_then(|thread| self.0.get(thread)?.try_lock().ok()) {
            Some(mut own) => work(&mut own),
            None => work(&mut T::default()),
        }
    }
}

fn work_until<Made>(result: mpsc::Receiver<Made>) -> Option<Made> {
    loop {
        match result.try_recv() {
            Ok(made) => return Some(made),
            Err(_) if rayon::yield_local() == Some(rayon::Yield::Executed) => {}
            // No work is left to begin, so another thread is on this one.
            Err(_) => return result.recv().ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn results_come_in_order_whichever_side_is_slow() {
        let items: Vec<u64> = (0..200).collect();
        let pause =
            |is_slow: bool, item: u64| std::thread::sleep(Duration::from_micros(u64::from(is_slow) * (item % 7) * 50));
        for (threads, taking_is_slow) in [(1, false), (5, false), (5, true)] {
            let mut taken = Vec::new();
            let make = |&item: &u64| {
                pause(!taking_is_slow, item);
                item
            };
            let take = |item| {
                pause(taking_is_slow, item);
                taken.push(item);
            };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| map_in_order(&items, make, take));
            assert_eq!(taken, items);
        }
    }
}
