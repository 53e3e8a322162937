//! Jobs, and the commands that look at past runs.

mod detached;
mod durable;
mod history;
mod logs;
mod naming;
mod share;
mod tail;
