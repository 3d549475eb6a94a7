//! The files of the page.

pub const PAGE: &str = include_str!("../web/index.html");
pub const STYLE: &str = include_str!("../web/style.css");

macro_rules! modules {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../web/", $name)))),*] };
}

/// Each module's name and text.
pub const MODULES: &[(&str, &str)] = modules![
    "about.js",
    "api.js",
    "calls.js",
    "colors.js",
    "details.js",
    "difference.js",
    "dom.js",
    "flame.js",
    "functions.js",
    "main.js",
    "names.js",
    "source.js",
    "sql.js",
    "state.js",
    "table.js",
    "timeline-draw.js",
    "timeline-input.js",
    "timeline-layout.js",
    "timeline.js",
    "toolbar.js",
    "units.js",
];
