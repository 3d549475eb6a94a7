//! Makes an app's GPU driver report render stages.

use super::app::{self, Access};
use super::{api, is_user_build, property};
use crate::device::session::Session;
use crate::device::settings::{self, Key};
use crate::device::{Error, Link, Result};

pub(super) const RENDER_STAGES: &str = "gpu.renderstages";
const LAYER: &str = "VkRenderStagesProducer";
const DRIVER_PROPERTY: &str = "ro.gfx.driver.1";
const OVERRIDE_SETTING: &str = "gapid.driver_package_override";
const SUPPORT_PROPERTY: &str = "graphics.gpu.profiler.support";
const LAYER_PROPERTY: &str = "graphics.gpu.profiler.vulkan_layer_apk";

struct Driver {
    /// The package that holds the Vulkan layer. A driver without one reports by itself.
    layer_package: Option<String>,
    /// A driver that the user installed serves only the apps that are on a list.
    needs_opt_in: bool,
}

/// Changes the settings that the app reads when it starts.
pub(super) fn set_up_render_stages(session: &Session<'_>, package: &str, api_level: u32) -> Result<()> {
    let link = session.link;
    let Some(driver) = find_driver(link)? else {
        link.warn(format!(
            "the device has no GPU driver that reports render stages: {DRIVER_PROPERTY} names no installed developer \
             driver, and {SUPPORT_PROPERTY} is not set; install the vendor's developer driver"
        ));
        return Ok(());
    };
    let mut changes = Vec::new();
    let opted_in;
    if driver.needs_opt_in {
        let family = if api_level < api::ANDROID_12 { "game" } else { "updatable" };
        let list = Key::setting(&format!("{family}_driver_prerelease_opt_in_apps"));
        opted_in = with_entry(&list.read(link)?.unwrap_or_default(), package);
        changes.push((list, &*opted_in));
    }
    if let Some(layer_package) = &driver.layer_package {
        if app::access(link, package)?.is_some_and(|access| access != Access::Debuggable) && is_user_build(link)? {
            link.warn(format!("{package} is not debuggable, so Android may refuse to load the render stage layer"));
        }
        changes.extend([
            (Key::setting("enable_gpu_debug_layers"), "1"),
            (Key::setting("gpu_debug_app"), package),
            (Key::setting("gpu_debug_layer_app"), layer_package),
            (Key::setting("gpu_debug_layers"), LAYER),
        ]);
    }
    changes.push((Key::property("debug.graphics.gpu.profiler.perfetto"), "1"));
    settings::change(session, &changes)
}

/// The first of: the package in the override setting, an installed developer driver, and the system's driver.
fn find_driver(link: &Link<'_>) -> Result<Option<Driver>> {
    let missing = |package: &str, origin: &str| {
        Error::Failed(format!("the GPU driver package {package}, which {origin} names, is not installed; install it"))
    };
    let checked = |package: String, origin: &str| match app::apk_path(link, &package)? {
        Some(_) => Ok(Some(Driver { layer_package: Some(package), needs_opt_in: false })),
        None => Err(missing(&package, origin)),
    };
    let developer = Key::property(DRIVER_PROPERTY).read(link)?.unwrap_or_default().trim().to_owned();
    let overriding = Key::setting(OVERRIDE_SETTING).read_or_empty(link)?;
    if !overriding.is_empty() && overriding != developer {
        return checked(overriding, OVERRIDE_SETTING);
    }
    let developer_apk = app::apk_path(link, &developer)?;
    // The developer driver that comes with the system is an empty stub.
    if developer_apk.as_ref().is_some_and(|path| path.starts_with("/data/app") || !overriding.is_empty()) {
        return Ok(Some(Driver { layer_package: Some(developer), needs_opt_in: true }));
    }
    if matches!(&*property(link, SUPPORT_PROPERTY)?, "true" | "1") {
        return match property(link, LAYER_PROPERTY)? {
            package if package.is_empty() => Ok(Some(Driver { layer_package: None, needs_opt_in: false })),
            package => checked(package, LAYER_PROPERTY),
        };
    }
    if developer.is_empty() || developer_apk.is_some() { Ok(None) } else { Err(missing(&developer, DRIVER_PROPERTY)) }
}

/// A list that is separated by commas, with an entry added unless it is there.
fn with_entry(list: &str, entry: &str) -> String {
    match list {
        "" => entry.to_owned(),
        _ if list.split(',').any(|listed| listed == entry) => list.to_owned(),
        _ => format!("{list},{entry}"),
    }
}
