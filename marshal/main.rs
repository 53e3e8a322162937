//! The `cargo-marshal` binary.

fn main() -> std::process::ExitCode {
    marshal::cli::main()
}
