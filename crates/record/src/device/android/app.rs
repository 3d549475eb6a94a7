//! Installed apps: what they allow, and how to launch them.

use crate::device::error::excerpt;
use crate::device::link::join;
use crate::device::{Error, Link, Result};

const MAIN: &str = "android.intent.action.MAIN";
const LAUNCHER: &str = "android.intent.category.LAUNCHER";

/// An app to stop and start again. It keeps running after the capture.
#[derive(Clone, Debug)]
pub struct Launch {
    /// A package, whose launcher activity is looked up, or `PACKAGE/ACTIVITY`.
    pub app: String,
    /// More arguments for `am start`, such as `--es key value`.
    pub arguments: Vec<String>,
}

impl Launch {
    pub(super) fn package(&self) -> &str {
        self.app.split_once('/').map_or(&self.app, |(package, _)| package)
    }

    /// Finds the activity, before anything on the device is changed for it.
    pub(super) fn resolve(&self, link: &Link<'_>) -> Result<Activity<'_>> {
        let package = self.package();
        if apk_path(link, package)?.is_none() {
            let cure = "`adb shell pm list packages` lists those that are";
            return Err(Error::Failed(format!("the package {package} is not installed on the device; {cure}")));
        }
        let component = match self.app.split_once('/') {
            Some((_, activity)) if !activity.contains('.') => format!("{package}/.{activity}"),
            Some(_) => self.app.clone(),
            None => launcher_activity(link, package)?.ok_or_else(|| {
                Error::Failed(format!("{package} has no launcher activity; name one as {package}/ACTIVITY"))
            })?,
        };
        Ok(Activity { component, arguments: &self.arguments })
    }
}

pub(super) struct Activity<'a> {
    component: String,
    arguments: &'a [String],
}

impl Activity<'_> {
    /// Returns once the activity is on the screen.
    pub fn launch(&self, link: &Link<'_>) -> Result<()> {
        link.note(format!("Launching {}.", self.component));
        let command = join(&["am", "start", "-S", "-W", "-a", MAIN, "-n", &self.component]);
        let reply = link.shell(&format!("{command} {}", join(self.arguments)))?;
        // am reports most failures with status 0.
        if !reply.succeeded || reply.text.lines().any(|line| line.starts_with("Error") || line.starts_with("Exception"))
        {
            let reason: String = reply.text.split_inclusive('\n').filter(|line| !line.starts_with("\tat ")).collect();
            return Err(Error::Failed(format!("cannot launch {}: {}", self.component, excerpt(&reason))));
        }
        Ok(())
    }
}

/// Where a package is installed, if it is.
pub(super) fn apk_path(link: &Link<'_>, package: &str) -> Result<Option<String>> {
    if package.is_empty() || package.starts_with('-') {
        return Ok(None);
    }
    let listing = link.ask(&join(&["pm", "path", package]))?.unwrap_or_default();
    Ok(listing.lines().find_map(|line| line.strip_prefix("package:")).map(str::to_owned))
}

fn launcher_activity(link: &Link<'_>, package: &str) -> Result<Option<String>> {
    let command = join(&["cmd", "package", "resolve-activity", "--brief", "-a", MAIN, "-c", LAUNCHER, package]);
    let resolved = link.ask(&command)?.unwrap_or_default();
    match component_in(&resolved, package) {
        Some(component) => Ok(Some(component.to_owned())),
        // An app with several launcher activities resolves to the system's chooser.
        None => Ok(first_launcher(&dump(link, package)?, package).map(str::to_owned)),
    }
}

/// In `dumpsys package`, a line that names an activity is followed by its actions and categories.
fn first_launcher<'a>(dump: &'a str, package: &str) -> Option<&'a str> {
    let mut component = None;
    dump.lines().find_map(|line| {
        component = component_in(line, package).or(component);
        component.filter(|_| line.contains(&format!("Category: \"{LAUNCHER}\"")))
    })
}

fn component_in<'a>(text: &'a str, package: &str) -> Option<&'a str> {
    text.split_whitespace().find(|word| word.split_once('/').is_some_and(|(owner, _)| owner == package))
}

fn dump(link: &Link<'_>, package: &str) -> Result<String> {
    Ok(link.ask(&join(&["dumpsys", "package", package]))?.unwrap_or_default())
}

/// How far an app lets tools look into it on a release build of Android.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Debuggable,
    Profileable,
    Closed,
}

/// `None` if there is no such app, or the device does not tell.
pub(super) fn access(link: &Link<'_>, package: &str) -> Result<Option<Access>> {
    if apk_path(link, package)?.is_none() {
        return Ok(None);
    }
    let app_type = link.ask(&join(&["simpleperf_app_runner", package, "--show-app-type"]))?;
    Ok(match app_type.as_deref().map(str::trim) {
        Some("debuggable") => Some(Access::Debuggable),
        Some("profileable") => Some(Access::Profileable),
        Some("non_profileable") => Some(Access::Closed),
        // Before Android 12 only the package's flags tell.
        _ => match dump(link, package)? {
            dump if dump.contains("DEBUGGABLE") => Some(Access::Debuggable),
            dump if dump.contains("PROFILEABLE_BY_SHELL") => Some(Access::Profileable),
            dump => dump.contains("lags=[").then_some(Access::Closed),
        },
    })
}

/// The package of a process with a name such as `com.example:remote`.
pub(super) fn package_of(process: &str) -> &str {
    process.split_once(':').map_or(process, |(package, _)| package).trim_end_matches('*')
}

/// Says that an app is not profileable, if that is so.
pub(super) fn profiling_refusal(link: &Link<'_>, package: &str) -> Result<Option<String>> {
    Ok((access(link, package)? == Some(Access::Closed)).then(|| {
        format!(
            "{package} is not profileable; add <profileable android:shell=\"true\"/> to the <application> in its \
             manifest, or install a debuggable build"
        )
    }))
}
