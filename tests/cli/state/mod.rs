//! The state folder and its stored formats.

#[cfg(target_os = "linux")]
mod every_format;
mod formats;
mod interference;
mod planted;
