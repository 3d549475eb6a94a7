fn main() -> std::process::ExitCode {
    proftrace::run(std::env::args_os()).into()
}
