//! What each worktree gets, and gives back: its name and ports, its services, its disk and its processes.

mod gc;
mod gc_safety;
mod listing;
mod orphans;
mod ports;
mod reuse;
mod support;
