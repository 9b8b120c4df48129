//! A TCP relay in front of Postgres, which can lose a commit's answer or turn to another server.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use memchr::memmem;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

const BUFFER_BYTES: usize = 64 << 10;
/// `ReadyForQuery`, outside any transaction: Postgres has committed.
const COMMITTED: &[u8] = b"Z\0\0\0\x05I";

struct Trap {
    bait: &'static str,
    sprung: oneshot::Sender<()>,
}

struct Shared {
    upstream: AtomicU16,
    trap: Mutex<Option<Trap>>,
}

pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(upstream: u16) -> anyhow::Result<Self> {
        let port = goalpost_local::free_port()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let shared = Arc::new(Shared { upstream: upstream.into(), trap: Mutex::default() });
        let for_task = shared.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(relay(client, for_task.clone()));
            }
        });
        Ok(Self { port, shared, _task: AbortOnDropHandle::new(task) })
    }

    /// New connections go to this port.
    pub fn turn_to(&self, upstream: u16) {
        self.shared.upstream.store(upstream, Ordering::Relaxed);
    }

    /// Lets the next statement that holds `bait` commit, and then cuts its connection in place of the answer.
    pub async fn lose_answer_to(&self, bait: &'static str) -> anyhow::Result<()> {
        let (sprung, cut) = oneshot::channel();
        *self.shared.trap.lock() = Some(Trap { bait, sprung });
        Ok(cut.await?)
    }
}

async fn relay(mut client: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, shared.upstream.load(Ordering::Relaxed))).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let caught = Mutex::new(None);
    let statements = async {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            let takes_bait = |trap: &mut Trap| memmem::find(&buffer[..length], trap.bait.as_bytes()).is_some();
            let trap = shared.trap.lock().take_if(takes_bait);
            if let Some(trap) = trap {
                *caught.lock() = Some(trap.sprung);
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let answers = async {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            if caught.lock().is_none() {
                to_client.write_all(&buffer[..length]).await?;
            } else if buffer[..length].ends_with(COMMITTED) {
                caught.lock().take().map(|sprung| sprung.send(()));
                break;
            }
        }
        Ok(())
    };
    tokio::select! { ended = statements => ended, ended = answers => ended }
}
