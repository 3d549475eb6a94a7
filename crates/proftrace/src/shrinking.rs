//! Files are read through memory mappings, so one that shrinks meanwhile raises SIGBUS.

const MESSAGE: &[u8] = b"proftrace: a file became shorter while it was being read; try again once it is complete\n";

/// Turns the signal into an ordinary failure. An export takes its name only when complete, so none is harmed.
pub fn fail_cleanly() {
    extern "C" fn fail(_: libc::c_int) {
        // SAFETY: both calls may be made in a signal handler, and the message is a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
    // SAFETY: the handler has the signature that `signal` expects, and never returns.
    unsafe { libc::signal(libc::SIGBUS, fail as *const () as libc::sighandler_t) };
}
