//! One example for each rule of admission.

mod busy_slots;
mod memory;
mod nesting;
mod order;
mod reading;
mod start_estimate;
mod target_folders;
mod team_queue;
mod validity;
mod waking;
