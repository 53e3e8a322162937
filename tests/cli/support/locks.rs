//! Locks that make stored records look as if their processes were still alive.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::libc;

use super::World;

/// Locks the ticket of each holder and waiter in a state folder, for as long as the files are open.
pub fn lock_tickets(world: &World, state: &str) -> Vec<File> {
    let mut tickets = open_all(world, &format!("{state}/held"));
    tickets.extend(open_all(world, &format!("{state}/tickets")));
    for ticket in &tickets {
        ticket.lock().unwrap();
    }
    tickets
}

/// Locks each lane in a folder, for as long as the files are open.
pub fn lock_lanes(world: &World, folder: &str) -> Vec<File> {
    let whole_file = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    let lanes = open_all(world, folder);
    for lane in &lanes {
        // SAFETY: the descriptor is open, and the call takes a pointer to one `flock`.
        assert_eq!(unsafe { libc::fcntl(lane.as_raw_fd(), libc::F_OFD_SETLK, &raw const whole_file) }, 0);
    }
    lanes
}

fn open_all(world: &World, folder: &str) -> Vec<File> {
    world.files(folder).into_iter().map(|path| File::options().write(true).open(path).unwrap()).collect()
}
