//! Tells how Android's runtime ran each frame: interpreted, compiled just in time, or compiled ahead of time.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    Jit,
    Interpreted,
    AheadOfTime,
    CommonFrame,
    CommonInterpreterFrame,
}

impl Tag {
    /// What is added to a function's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Jit => " [jit]",
            Self::Interpreted => " [interp]",
            Self::AheadOfTime => " [aot]",
            Self::CommonFrame => " [common-frame]",
            Self::CommonInterpreterFrame => " [common-frame-interp]",
        }
    }
}

/// What a frame is by itself. Its tag also depends on its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Native,
    Trampoline,
    Managed(Tag),
    Runtime(Tag),
}

impl Role {
    pub fn of(raw_name: &str, module_path: &str) -> Self {
        const INTERPRETER: [&str; 5] = ["nterp_", "Nterp", "ExecuteNterp", "ExecuteSwitchImpl", "_ZN3art11interpreter"];
        let extension = module_path.rfind('.').map_or("", |dot| &module_path[dot..]);
        let starts_with_any = |text: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
        if raw_name == "art_jni_trampoline" {
            Self::Trampoline
        } else if is_jit_cache(module_path) {
            Self::Managed(Tag::Jit)
        } else if starts_with_any(extension, &[".dex", ".vdex", ".jar", ".apk"]) {
            Self::Managed(Tag::Interpreted)
        } else if starts_with_any(extension, &[".oat", ".odex"]) {
            Self::Managed(Tag::AheadOfTime)
        } else if !module_path.ends_with("/libart.so") && !module_path.ends_with("/libartd.so") {
            Self::Native
        } else if starts_with_any(raw_name, &INTERPRETER) {
            Self::Runtime(Tag::CommonInterpreterFrame)
        } else {
            Self::Runtime(Tag::CommonFrame)
        }
    }
}

pub fn is_jit_cache(module_path: &str) -> bool {
    module_path.starts_with("/memfd:jit-cache") || module_path.starts_with("/memfd:jit-zygote-cache")
}

/// Tags the frames of one stack, from the root.
#[derive(Default)]
pub struct Walk {
    is_managed: bool,
    after_trampoline: bool,
}

impl Walk {
    pub fn step(&mut self, role: Role) -> Option<Tag> {
        // What a trampoline calls is the body of a native method, wherever it lies.
        if std::mem::take(&mut self.after_trampoline) {
            self.is_managed = true;
            return None;
        }
        match role {
            Role::Native => None,
            Role::Trampoline => {
                self.after_trampoline = true;
                Some(Tag::CommonFrame)
            }
            Role::Managed(tag) => {
                self.is_managed = true;
                Some(tag)
            }
            Role::Runtime(tag) => self.is_managed.then_some(tag),
        }
    }
}
