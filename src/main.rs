//! The `midfuzz` command.

fn main() -> std::process::ExitCode {
    midfuzz::Builder::new().main()
}
