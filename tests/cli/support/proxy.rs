//! A TCP proxy in front of a server, which can fall silent or lose a reply. `cargo xtask` uses this file too.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// This text is in every statement that changes the team's queue or ledger.
const WRITE_STATEMENT: &[u8] = b"update marshal.state";

pub struct Proxy {
    pub port: u16,
    faults: Arc<Faults>,
}

/// The switches and counters that the proxy shares with its threads.
#[derive(Default)]
struct Faults {
    is_cut: AtomicBool,
    is_dropped: AtomicBool,
    loses_next_reply: AtomicBool,
    lost_replies: AtomicUsize,
    cuts_at_next_write: AtomicBool,
    cuts_at_next_loss: AtomicBool,
    connections: AtomicUsize,
}

impl Proxy {
    pub fn to(server: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { port: listener.local_addr()?.port(), faults: Arc::default() };
        let faults = proxy.faults.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !faults.is_dropped.load(SeqCst)) {
                faults.connections.fetch_add(1, SeqCst);
                let faults = faults.clone();
                std::thread::spawn(move || faults.relay(&client, server));
            }
        });
        Ok(proxy)
    }

    /// Holds back all traffic, without refusing any connection, until `restore` is called.
    pub fn cut(&self) {
        self.faults.is_cut.store(true, SeqCst);
    }

    /// Ends a cut. Whatever was sent in the meantime then arrives.
    pub fn restore(&self) {
        self.faults.is_cut.store(false, SeqCst);
    }

    pub fn is_cut(&self) -> bool {
        self.faults.is_cut.load(SeqCst)
    }

    /// Cuts just before the next write, so that it is still on its way when its sender gives up.
    pub fn cut_at_next_write(&self) {
        self.faults.cuts_at_next_write.store(true, SeqCst);
    }

    /// Lets the server commit the next write, and breaks the connection in place of the reply.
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

impl Drop for Proxy {
    fn drop(&mut self) {
        self.faults.is_dropped.store(true, SeqCst);
        self.restore();
        // This wakes the listener.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Faults {
    fn relay(&self, client: &TcpStream, server: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server))?;
        let loses_reply = AtomicBool::new(false);
        let pass_request = |bytes: &[u8]| {
            if bytes.windows(WRITE_STATEMENT.len()).any(|part| part == WRITE_STATEMENT) {
                self.is_cut.fetch_or(self.cuts_at_next_write.swap(false, SeqCst), SeqCst);
                loses_reply.store(self.loses_next_reply.swap(false, SeqCst), SeqCst);
            }
            true
        };
        // The server replies to a statement only after it has committed it.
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

    /// Copies bytes in one direction, until the stream ends or `should_forward` rejects a chunk.
    fn pump(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        should_forward: impl Fn(&[u8]) -> bool,
    ) -> io::Result<()> {
        let mut bytes = [0; 1 << 16];
        to.set_nodelay(true)?;
        while let Ok(length @ 1..) = from.read(&mut bytes)
            && should_forward(&bytes[..length])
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
