//! Signal handlers cannot be removed, so once a recording is over they must stand in for the default action.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};

static UNGUARDED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Once it is dropped, the signals end the process again. A process may have one at a time.
#[must_use]
pub struct SignalGuard(());

impl SignalGuard {
    pub(crate) fn new(signals: impl IntoIterator<Item = i32>) -> io::Result<Self> {
        let guard = Self(());
        UNGUARDED.store(false, SeqCst);
        for signal in signals {
            signal_hook::flag::register_conditional_default(signal, UNGUARDED.clone())?;
        }
        Ok(guard)
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        UNGUARDED.store(true, SeqCst);
    }
}
