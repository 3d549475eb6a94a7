//! A CPU profile, by Perfetto's sampler where the device has it and by simpleperf elsewhere.

use std::path::Path;

use super::config::path;
use super::sampling::PERF_SOURCE;
use super::{TraceConfig, api, api_level, app, is_user_build, perfetto, processes, simpleperf, sources};
use crate::device::fetch::Destination;
use crate::device::session::Session;
use crate::device::{Link, Result, Saved};

/// Records what a config, such as that of a [`super::Sampling`], asks for, and saves it at `output`.
///
/// The file is a Perfetto trace, or simpleperf's perf.data if the device cannot sample with Perfetto.
pub fn profile(link: &Link<'_>, config: &TraceConfig, output: &Path) -> Result<Saved> {
    let destination = Destination::new(output)?;
    let session = Session::open(link)?;
    let api_level = api_level(link)?;
    let wanted = config.values(path::SOURCE_NAME);
    let offered = sources::query(link)?.unwrap_or_default();
    let has_sampler = offered.iter().any(|source| source.name == PERF_SOURCE);
    if wanted.iter().any(|name| name == PERF_SOURCE) && (!has_sampler || api_level < api::ANDROID_13) {
        let lack = if has_sampler { "is older than Android 13" } else { "has no linux.perf data source" };
        link.note(format!("The device {lack}, so simpleperf records instead."));
        return simpleperf::record(&session, config, destination);
    }
    perfetto::wake_service(&session, api_level)?;
    if !offered.is_empty() {
        wanted.iter().for_each(|name| sources::warn_of_missing_source(link, name, &offered));
    }
    refusals(link, &config.values(path::TARGET_NAME))?.iter().for_each(|refusal| link.warn(refusal));
    perfetto::record(&session, config, destination, || Ok(()))
}

/// The likely reason why a profile with this config holds no stacks. The device itself gives none.
pub fn explain_empty_profile(link: &Link<'_>, config: &TraceConfig) -> Result<String> {
    if !config.values(path::SOURCE_NAME).iter().any(|name| name == PERF_SOURCE) {
        return Ok(format!("the config has no {PERF_SOURCE} data source"));
    }
    let names = config.values(path::TARGET_NAME);
    if let refusals @ [_, ..] = &*refusals(link, &names)? {
        return Ok(refusals.join("; "));
    }
    let running = processes::list(link)?;
    if !names.is_empty() && !running.iter().any(|process| names.iter().any(|name| process.matches(name))) {
        return Ok(format!("no process named {} is running; start it, or match a part with -p", names.join(" or ")));
    }
    let system = if is_user_build(link)? { ", or are not apps, which needs a userdebug build" } else { "" };
    Ok(format!("the processes were idle, or the CPU cannot count the event, or they ended too soon{system}"))
}

/// Why the device will keep silent about some of these processes.
fn refusals(link: &Link<'_>, names: &[String]) -> Result<Vec<String>> {
    if !is_user_build(link)? {
        return Ok(Vec::new());
    }
    let packages: std::collections::BTreeSet<_> = names.iter().map(|name| app::package_of(name)).collect();
    packages.into_iter().filter_map(|package| app::profiling_refusal(link, package).transpose()).collect()
}
