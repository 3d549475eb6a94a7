//! Shows a recording, or the difference between two, in a browser.
//!
//! A [`Viewer`] answers the page's questions (`api`) with no more than its pixels need: `profile` sums stacks with the
//! code that reports use, and `timeline` indexes spans so that any window is a few searches. A [`Server`] carries
//! questions and answers over loopback, and [`write_html`] stores the answers in the page instead. The page itself is
//! the ES modules in `web/`, which are embedded as they are.

mod api;
mod assets;
mod difference;
mod html;
mod names;
mod profile;
mod server;
#[cfg(feature = "sql")]
mod sql;
mod timeline;

pub use api::{Opened, Viewer};
pub use difference::Run;
pub use html::write_html;
pub use server::Server;
