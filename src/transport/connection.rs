//! The loopback listener of one scenario. Each connection has a thread to read and one to write,
//! so a host that stops reading never blocks the script.

use std::{
    io::{self, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak, mpsc},
    thread,
    time::Duration,
};

/// Further connections are closed at once.
const MOST_CONNECTIONS: usize = 256;

enum Out {
    Write(Vec<u8>),
    Pause(Duration),
    Close,
}

/// The writing end of a connection.
#[derive(Clone)]
pub(crate) struct Connection {
    pub id: usize,
    out: mpsc::Sender<Out>,
}

/// None of these can fail: that a peer has gone shows on the reading end.
impl Connection {
    #[cfg(any(test, fuzzing))]
    pub(crate) fn detached(id: usize) -> Self {
        Self { id, out: mpsc::channel().0 }
    }

    pub(crate) fn write(&self, bytes: impl Into<Vec<u8>>) {
        let _ = self.out.send(Out::Write(bytes.into()));
    }

    pub(crate) fn pause(&self, milliseconds: u16) {
        let _ = self.out.send(Out::Pause(Duration::from_millis(milliseconds.into())));
    }

    pub(crate) fn close(&self) {
        let _ = self.out.send(Out::Close);
    }
}

/// Dropping it closes the port and every connection.
pub(crate) struct Listener {
    pub address: SocketAddr,
    /// `None` once closed.
    open: Arc<Mutex<Option<Vec<Weak<TcpStream>>>>>,
}

impl Listener {
    /// With port 0, the system chooses one.
    pub(crate) fn start(
        port: u16,
        read: impl Fn(&TcpStream, Connection) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (address, open) =
            (listener.local_addr()?, Arc::new(Mutex::new(Some(Vec::<Weak<_>>::new()))));
        let registry = Arc::clone(&open);
        thread::Builder::new().spawn(move || {
            for (id, stream) in listener.incoming().map_while(Result::ok).enumerate() {
                let Ok(mut registry) = registry.lock() else { return };
                let Some(open) = registry.as_mut() else { return };
                open.retain(|stream| stream.strong_count() > 0);
                if open.len() < MOST_CONNECTIONS {
                    let stream = Arc::new(stream);
                    open.push(Arc::downgrade(&stream));
                    let _ = serve(id, stream, read.clone());
                }
            }
        })?;
        Ok(Self { address, open })
    }
}

fn serve(
    id: usize,
    stream: Arc<TcpStream>,
    read: impl Fn(&TcpStream, Connection) + Send + 'static,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let ((out, queue), writer) = (mpsc::channel(), Arc::clone(&stream));
    thread::Builder::new().spawn(move || {
        queue.into_iter().try_for_each(|out| match out {
            Out::Write(bytes) => (&*writer).write_all(&bytes),
            Out::Pause(time) => {
                thread::sleep(time);
                Ok(())
            }
            Out::Close => writer.shutdown(Shutdown::Write),
        })
    })?;
    thread::Builder::new().spawn(move || read(&stream, Connection { id, out })).map(drop)
}

impl Drop for Listener {
    fn drop(&mut self) {
        let open = self.open.lock().ok().and_then(|mut open| open.take());
        for stream in open.iter().flatten().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        // Wakes the accepting thread, which then sees that it is closed.
        let _ = TcpStream::connect(self.address);
    }
}
