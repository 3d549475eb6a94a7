//! With `PROFTRACE_FUZZ_FINDINGS=FOLDER`, a panic does not end the run. The first input for each place that panics is
//! saved there under that place's name, so that one run finds many faults.

use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static KEEPS_GOING: LazyLock<bool> = LazyLock::new(|| {
    let folder = std::env::var_os("PROFTRACE_FUZZ_FINDINGS").map(PathBuf::from);
    folder.map(|folder| panic::set_hook(Box::new(move |panic| save(&folder, panic)))).is_some()
});

pub fn watch(input: &[u8], work: impl FnOnce()) {
    input.clone_into(&mut INPUT.lock().unwrap());
    step(work);
}

pub fn step(work: impl FnOnce()) {
    if *KEEPS_GOING { _ = panic::catch_unwind(AssertUnwindSafe(work)) } else { work() }
}

fn save(folder: &Path, panic: &PanicHookInfo<'_>) {
    let place = panic.location().map(ToString::to_string).unwrap_or_default();
    let path = folder.join(place.rsplit("crates/").next().unwrap_or_default().replace(['/', ':'], "-"));
    if !path.exists() {
        eprintln!("{panic}\n{}", std::backtrace::Backtrace::capture());
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(path, &*INPUT.lock().unwrap())).unwrap();
    }
}
