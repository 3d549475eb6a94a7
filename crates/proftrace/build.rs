fn main() {
    let target = |part: &str| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    let is_static = target("FEATURE").split(',').any(|feature| feature == "crt-static");
    // DataFusion's tables hold 300,000 pointers. At a fixed address the linker fills them in, where otherwise the
    // loader would at every start.
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && !is_static
        && std::env::var_os("CARGO_FEATURE_SQL").is_some()
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
