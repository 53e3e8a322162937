//! A stand-in for a pooler that cannot be installed. It answers each login with one error.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The body of the message with which a client asks for TLS.
const TLS_REQUEST: [u8; 4] = 80_877_103_u32.to_be_bytes();

pub struct RefusingServer {
    pub port: u16,
    is_dropped: Arc<AtomicBool>,
}

impl RefusingServer {
    pub fn start(sqlstate: &str, message: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), is_dropped: Arc::default() };
        let is_dropped = server.is_dropped.clone();
        let fields = format!("SFATAL\0C{sqlstate}\0M{message}\0\0");
        let reply = [b"E", &(fields.len() as u32 + 4).to_be_bytes()[..], fields.as_bytes()].concat();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_dropped.load(SeqCst)) {
                let _ = refuse(client, &reply);
            }
        });
        server
    }
}

impl Drop for RefusingServer {
    fn drop(&mut self) {
        self.is_dropped.store(true, SeqCst);
        // This wakes the listener.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn refuse(mut client: TcpStream, reply: &[u8]) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length).saturating_sub(4) as usize];
        client.read_exact(&mut body)?;
        if body != TLS_REQUEST {
            return client.write_all(reply);
        }
        client.write_all(b"N")?;
    }
}
