//! What each of Chrome's processes is for. The kernel has one name for all of them.

/// The role of a running process, or `None` if it is not one of Chrome's.
pub fn role_of(pid: i32) -> Option<String> {
    role_in(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/cmdline")).ok()?))
}

fn role_in(command_line: &str) -> Option<String> {
    // Chrome rewrites its command line as one string, which is all that tells the children of a zygote apart.
    let value = |flag: &str| command_line.split(['\0', ' ']).find_map(|word| word.strip_prefix(flag));
    let service = value("--utility-sub-type=").and_then(|service| service.split('.').next());
    Some(match (value("--type="), service) {
        (None, _) => value("--user-data-dir=").and(Some("browser"))?.to_owned(),
        (Some("renderer"), _) if value("--extension-process").is_some() => "extension-renderer".to_owned(),
        (Some("renderer"), _) if value("--top-chrome-webui").is_some() => "ui-renderer".to_owned(),
        (Some(kind), Some(service)) => format!("{kind}-{service}"),
        (Some(kind), None) => kind.to_owned(),
    })
}
