//! The command line that starts a browser for profiling, and the throwaway folder that it works in.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::linux::{Error, Result, is_root};

const PROGRAMS: [&str; 6] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge"];
const NO_SANDBOX: &str = "--no-sandbox";
const JS_FLAGS: &str = "--js-flags=";
/// A new profile would otherwise greet the user and download components while it is measured.
const QUIET_START: [&str; 5] = [
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];
const REMOVAL_ATTEMPTS: u32 = 40;
const REMOVAL_PAUSE: Duration = Duration::from_millis(50);

/// What the user asked for.
pub struct Launch<'a> {
    /// `None` searches `PATH`.
    pub program: Option<&'a Path>,
    pub url: Option<&'a OsString>,
    pub flags: &'a [OsString],
    pub no_sandbox: bool,
}

/// Dropping it removes the browser's profile and V8's files.
pub struct Browser {
    pub command: Vec<OsString>,
    /// V8 cannot write the names of its code from inside the sandbox.
    pub is_sandboxed: bool,
    folder: TempDir,
}

impl Browser {
    pub fn prepare(launch: &Launch<'_>) -> Result<Self> {
        let installed = || PROGRAMS.iter().find_map(|name| which::which(name).ok());
        let program = launch.program.map(Path::to_owned).or_else(installed).ok_or_else(|| {
            Error::Refused(format!("found none of {} on PATH; give the browser with --browser", PROGRAMS.join(", ")))
        })?;
        let is_sandboxed = !launch.no_sandbox && !launch.flags.iter().any(|flag| flag == NO_SANDBOX);
        if is_sandboxed && is_root() {
            return Err(Error::Refused(format!(
                "Chrome cannot use its sandbox as root; run as an ordinary user, or add {NO_SANDBOX} if you trust the page"
            )));
        }
        let folder = throwaway_folder()?;
        let path = folder.path().display();
        let mut command = vec![program.into(), format!("--user-data-dir={path}/profile").into()];
        command.extend(QUIET_START.map(OsString::from));
        command.extend_from_slice(launch.flags);
        if !is_sandboxed {
            // The dump has times and lines but loses its tail, which the map has. Each of them also starts V8's log.
            let mut js_flags = format!(
                "{JS_FLAGS}--perf-prof,--perf-prof-path={path},--perf-basic-prof,--perf-basic-prof-path={path},\
                 --interpreted-frames-native-stack,--logfile={path}/v8.log,--no-logfile-per-isolate"
            );
            // Chrome takes only the last use of a flag.
            if let Some(own) = launch.flags.iter().rev().find_map(|flag| flag.to_str()?.strip_prefix(JS_FLAGS)) {
                js_flags = format!("{js_flags},{own}");
            }
            command.extend([NO_SANDBOX.into(), js_flags.into()]);
        }
        command.extend(launch.url.cloned());
        Ok(Self { command, is_sandboxed, folder })
    }
}

impl Drop for Browser {
    /// The browser's children outlive it by a moment, and may still add files.
    fn drop(&mut self) {
        for _ in 0..REMOVAL_ATTEMPTS {
            if std::fs::remove_dir_all(self.folder.path()).is_ok() || !self.folder.path().exists() {
                break;
            }
            std::thread::sleep(REMOVAL_PAUSE);
        }
    }
}

fn throwaway_folder() -> Result<TempDir> {
    // V8's flags are split at commas and blanks, with no way to quote them.
    let fits =
        |folder: &PathBuf| folder.is_absolute() && folder.to_str().is_some_and(|path| !path.contains([',', ' ']));
    let parent = Some(std::env::temp_dir()).filter(fits).unwrap_or("/tmp".into());
    let private = std::fs::Permissions::from_mode(0o700);
    let created = tempfile::Builder::new().prefix("proftrace-chrome-").permissions(private).tempdir_in(&parent);
    created.map_err(|cause| Error::Output { path: parent, cause })
}
