//! One example for each rule of admission.

mod measured;
mod nesting;
mod order;
mod reading;
mod start_estimate;
mod target_folders;
mod team_queue;
mod validity;
mod waking;
