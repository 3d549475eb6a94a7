//! Recording on devices. All but `choosing` and `flags` run on the rig in `tests/rig` at the top of the repository.
#![cfg(unix)]

mod common;

mod devices {
    mod choosing;
    mod flags;
    mod gpu;
    mod interruptions;
    mod ohos;
    mod profile;
    mod rig;
    mod trace;
}
