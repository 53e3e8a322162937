//! A proxy in front of a server, which can fall silent or lose a reply. `cargo xtask` uses this file too.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// It is in every statement that changes the line or the ledger.
const A_WRITE: &[u8] = b"update marshal.state";

pub struct Wire {
    pub port: u16,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    is_cut: AtomicBool,
    is_gone: AtomicBool,
    loses_next_reply: AtomicBool,
    lost_replies: AtomicUsize,
    cuts_at_next_write: AtomicBool,
    cuts_at_next_loss: AtomicBool,
    connections: AtomicUsize,
}

impl Wire {
    pub fn to(server: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let wire = Self { port: listener.local_addr()?.port(), faults: Arc::default() };
        let faults = wire.faults.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !faults.is_gone.load(SeqCst)) {
                faults.connections.fetch_add(1, SeqCst);
                let faults = faults.clone();
                std::thread::spawn(move || faults.relay(&client, server));
            }
        });
        Ok(wire)
    }

    /// Nothing passes and nothing is refused. What was sent meanwhile arrives once it is mended.
    pub fn cut(&self) {
        self.faults.is_cut.store(true, SeqCst);
    }

    pub fn mend(&self) {
        self.faults.is_cut.store(false, SeqCst);
    }

    pub fn is_cut(&self) -> bool {
        self.faults.is_cut.load(SeqCst)
    }

    /// That write is still on its way when its sender gives up.
    pub fn cut_at_next_write(&self) {
        self.faults.cuts_at_next_write.store(true, SeqCst);
    }

    /// The server commits the next write, and the connection breaks in place of the reply.
    pub fn lose_next_reply(&self) {
        self.faults.loses_next_reply.store(true, SeqCst);
    }

    pub fn lose_next_reply_and_cut(&self) {
        self.faults.cuts_at_next_loss.store(true, SeqCst);
        self.lose_next_reply();
    }

    pub fn lost_replies(&self) -> usize {
        self.faults.lost_replies.load(SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.faults.connections.load(SeqCst)
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.faults.is_gone.store(true, SeqCst);
        self.mend();
        // This wakes the listener.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Faults {
    fn relay(&self, client: &TcpStream, server: u16) -> io::Result<()> {
        let (server, loses_reply) =
            (TcpStream::connect((Ipv4Addr::LOCALHOST, server))?, AtomicBool::new(false));
        let pass_request = |bytes: &[u8]| {
            if bytes.windows(A_WRITE.len()).any(|part| part == A_WRITE) {
                self.is_cut.fetch_or(self.cuts_at_next_write.swap(false, SeqCst), SeqCst);
                loses_reply.store(self.loses_next_reply.swap(false, SeqCst), SeqCst);
            }
            true
        };
        // The server says nothing of a statement until it has committed it.
        let pass_reply = |_: &[u8]| {
            let is_lost = loses_reply.load(SeqCst);
            if is_lost {
                self.is_cut.fetch_or(self.cuts_at_next_loss.swap(false, SeqCst), SeqCst);
                self.lost_replies.fetch_add(1, SeqCst);
            }
            !is_lost
        };
        std::thread::scope(|scope| {
            scope.spawn(|| self.pump(client, &server, pass_request));
            self.pump(&server, client, pass_reply)
        })
    }

    fn pump(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        passes: impl Fn(&[u8]) -> bool,
    ) -> io::Result<()> {
        let mut bytes = [0; 1 << 16];
        to.set_nodelay(true)?;
        while let Ok(length @ 1..) = from.read(&mut bytes)
            && passes(&bytes[..length])
        {
            while self.is_cut.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(5));
            }
            if to.write_all(&bytes[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Write)
    }
}
