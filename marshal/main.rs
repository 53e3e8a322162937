//! The `cargo-marshal` binary.

fn main() -> std::process::ExitCode {
    marshal::commands::main()
}
