//! A port on loopback. One thread serves all its connections, so an open stream costs only a socket.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::connection::{Connection, Mailbox, Order};

const MOST_CONNECTIONS: usize = 4096;
/// Descriptors that are kept for files, and for telling further clients why they are refused.
const SPARE_DESCRIPTORS: usize = 64;
/// The wait after `accept` has failed, as it does while the system is out of descriptors.
const RETRY: Duration = Duration::from_millis(50);

/// Cuts the bytes of one connection into messages.
pub(crate) trait Decoder: Send + 'static {
    type Message;

    /// No bytes means the end of the connection.
    fn read(&mut self, bytes: &[u8], connection: &Connection) -> Vec<Self::Message>;

    /// When to call [`Self::expire`].
    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn expire(&mut self) -> Option<Self::Message> {
        None
    }

    /// The bytes that tell a client that `limit` connections are open already.
    fn refusal(_limit: usize) -> Vec<u8> {
        Vec::new()
    }
}

/// Dropping it closes the port and every connection.
pub(crate) struct Listener {
    pub address: SocketAddr,
    mailbox: Arc<Mailbox>,
    is_closed: Arc<AtomicBool>,
}

impl Listener {
    /// With port 0, the system chooses one. While `tell` blocks, no connection is read.
    pub(crate) fn start<D: Decoder + Clone>(
        port: u16,
        decoder: D,
        tell: impl FnMut(&Connection, D::Message) + Send + 'static,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        rustix::net::listen(&socket, MOST_CONNECTIONS as i32)?;
        socket.set_nonblocking(true)?;
        let (sender, orders) = mpsc::channel();
        let (bell, rung) = UnixStream::pair()?;
        for end in [&bell, &rung] {
            end.set_nonblocking(true)?;
        }
        let listener = Self {
            address: socket.local_addr()?,
            mailbox: Arc::new(Mailbox { orders: sender, bell }),
            is_closed: Arc::default(),
        };
        let mut port = Port {
            socket,
            decoder,
            tell,
            mailbox: Arc::clone(&listener.mailbox),
            orders,
            rung,
            limit: connection_limit(),
            peers: BTreeMap::new(),
            next_id: 0,
            rests_until: None,
        };
        let is_closed = Arc::clone(&listener.is_closed);
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while !is_closed.load(Ordering::SeqCst) {
                port.serve(&mut buffer);
            }
        })?;
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.mailbox.ring();
    }
}

/// Raises this process's limit on descriptors as far as it is needed and allowed.
fn connection_limit() -> usize {
    // The recording proxy has a second socket for each connection.
    let wanted = 2 * (MOST_CONNECTIONS + SPARE_DESCRIPTORS) as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current.unwrap_or(wanted).max(wanted.min(maximum.unwrap_or(wanted)));
    if current.is_some_and(|current| current < raised) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    }
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(wanted).min(wanted) as usize;
    (descriptors - (descriptors / 50).clamp(20, SPARE_DESCRIPTORS).min(descriptors / 2))
        .min(MOST_CONNECTIONS)
}

struct Port<D, T> {
    socket: TcpListener,
    /// A new one, to copy for each connection.
    decoder: D,
    tell: T,
    mailbox: Arc<Mailbox>,
    orders: mpsc::Receiver<(usize, Order)>,
    rung: UnixStream,
    limit: usize,
    peers: BTreeMap<usize, Peer<D>>,
    next_id: usize,
    rests_until: Option<Instant>,
}

struct Peer<D> {
    stream: TcpStream,
    /// Until the peer has stopped writing. A refused peer has no decoder.
    reader: Option<(Connection, Option<D>)>,
    queue: VecDeque<Order>,
    /// How much of the first order has been written.
    written: usize,
    paused_until: Option<Instant>,
}

impl<D: Decoder + Clone, T: FnMut(&Connection, D::Message)> Port<D, T> {
    /// Waits for something to do, and does it.
    fn serve(&mut self, buffer: &mut [u8]) {
        let ready = self.wait();
        let _ = self.rung.read(buffer);
        let now = Instant::now();
        for (id, peer) in &mut self.peers {
            if ready.binary_search(id).is_ok() {
                peer.read(buffer, &mut self.tell);
            } else if let Some((connection, Some(decoder))) = &mut peer.reader
                && decoder.deadline().is_some_and(|deadline| deadline <= now)
                && let Some(message) = decoder.expire()
            {
                (self.tell)(connection, message);
            }
        }
        for (id, order) in self.orders.try_iter() {
            if let Some(peer) = self.peers.get_mut(&id) {
                peer.queue.push_back(order);
            }
        }
        self.peers.retain(|_, peer| peer.write());
        self.rests_until.take_if(|until| *until <= now);
        while self.rests_until.is_none() && self.accept() {}
    }

    /// Returns the ids of the peers that may have something to read.
    fn wait(&self) -> Vec<usize> {
        let watched: Vec<_> =
            self.peers.iter().filter(|(_, peer)| !peer.awaits().is_empty()).collect();
        let mut sockets: Vec<_> =
            watched.iter().map(|(_, peer)| PollFd::new(&peer.stream, peer.awaits())).collect();
        sockets.push(PollFd::new(&self.rung, PollFlags::IN));
        if self.rests_until.is_none() {
            sockets.push(PollFd::new(&self.socket, PollFlags::IN));
        }
        let deadline = self.peers.values().filter_map(Peer::deadline).chain(self.rests_until).min();
        let patience = deadline.map(|due| due.saturating_duration_since(Instant::now()));
        let patience = patience.and_then(|time| Timespec::try_from(time).ok());
        if poll(&mut sockets, patience.as_ref()).is_err() {
            thread::sleep(RETRY);
        }
        let ready = watched.iter().zip(&sockets).filter(|(_, socket)| !socket.revents().is_empty());
        ready.map(|((id, _), _)| **id).collect()
    }

    /// Returns whether a connection was waiting.
    fn accept(&mut self) -> bool {
        let accepted = self.socket.accept().and_then(|(stream, address)| {
            stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true))?;
            Ok((stream, address))
        });
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                self.rests_until =
                    (error.kind() != ErrorKind::WouldBlock).then(|| Instant::now() + RETRY);
                return false;
            }
        };
        let connection = Connection::new(self.next_id, address, Arc::clone(&self.mailbox));
        let decoder = (self.peers.len() < self.limit).then(|| self.decoder.clone());
        if decoder.is_none() {
            connection.write(D::refusal(self.limit));
            connection.close();
        }
        let reader = Some((connection, decoder));
        let peer = Peer { stream, reader, queue: VecDeque::new(), written: 0, paused_until: None };
        self.peers.insert(self.next_id, peer);
        self.next_id += 1;
        true
    }
}

impl<D: Decoder> Peer<D> {
    fn awaits(&self) -> PollFlags {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, self.reader.is_some());
        flags.set(PollFlags::OUT, !self.queue.is_empty() && self.paused_until.is_none());
        flags
    }

    fn deadline(&self) -> Option<Instant> {
        let decoder = self.reader.as_ref().and_then(|(_, decoder)| decoder.as_ref());
        decoder.and_then(D::deadline).into_iter().chain(self.paused_until).min()
    }

    fn read(&mut self, buffer: &mut [u8], tell: &mut impl FnMut(&Connection, D::Message)) {
        let Some((connection, decoder)) = &mut self.reader else { return };
        let length = match self.stream.read(buffer) {
            Err(error) if must_retry(&error) => return,
            length => length.unwrap_or(0),
        };
        let messages = decoder.as_mut().map(|decoder| decoder.read(&buffer[..length], connection));
        for message in messages.into_iter().flatten() {
            tell(connection, message);
        }
        self.reader.take_if(|_| length == 0);
    }

    /// Carries out as many orders as it can. Returns whether the connection is still needed.
    fn write(&mut self) -> bool {
        self.paused_until.take_if(|until| *until <= Instant::now());
        while let (Some(order), None) = (self.queue.front(), self.paused_until) {
            match order {
                Order::Write(bytes) => match self.stream.write(&bytes[self.written..]) {
                    Ok(length) if self.written + length < bytes.len() => {
                        self.written += length;
                        continue;
                    }
                    Err(error) if must_retry(&error) => break,
                    // A peer that has gone loses what is written to it.
                    Ok(_) | Err(_) => self.written = 0,
                },
                Order::Pause(time) => self.paused_until = Some(Instant::now() + *time),
                Order::Close => {
                    let _ = self.stream.shutdown(Shutdown::Write);
                }
                Order::Release => return false,
            }
            self.queue.pop_front();
        }
        true
    }
}

fn must_retry(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
