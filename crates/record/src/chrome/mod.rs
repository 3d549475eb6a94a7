//! Records Chrome: the whole `browser`, or one `renderer` from inside `--renderer-cmd-prefix`.

mod browser;
mod renderer;
mod roles;

pub use browser::{Browser, Launch};
pub use renderer::Renderer;
pub use roles::role_of;
