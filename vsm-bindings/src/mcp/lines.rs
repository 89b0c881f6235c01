//! Messages as lines, read and written in bounded memory. Both ends of vsm use these.

use std::io;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, mpsc, oneshot};
use vsm_core::Json;

const CHUNK_BYTES: u64 = 64 << 10;
const MAX_ID_BYTES: usize = 1024;

pub enum Line {
    /// With its line end, if it had one.
    Whole(Vec<u8>),
    TooLong(Outline),
}

/// What the top level of a JSON-RPC message says, even if the message is broken or too long to keep.
#[derive(Default)]
pub struct Outline {
    pub id: Option<Json>,
    pub has_method: bool,
    /// Whether it has a `result` or an `error`.
    pub has_outcome: bool,
    pub has_version: bool,
    /// The start of the member that is being read.
    member: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

pub struct LineReader<R> {
    reader: BufReader<R>,
    /// It may be raised while a line is awaited.
    max_bytes: Arc<AtomicUsize>,
    kept: Vec<u8>,
    overflow: Option<Outline>,
    has_ended: bool,
}

/// Writes whole lines in order, from a task of its own. Dropping it closes the stream after the last one.
pub struct LineWriter {
    queue: mpsc::UnboundedSender<(String, oneshot::Sender<()>)>,
    unwritten: Arc<AtomicUsize>,
    changed: Arc<Notify>,
}

impl Outline {
    pub fn of(message: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(message);
        outline
    }

    /// Whether the message stops before its last brace.
    pub fn is_cut(&self) -> bool {
        self.depth > 0
    }

    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                _ if self.is_in_string => {
                    self.is_in_string = self.is_escaped || byte != b'"';
                    self.is_escaped = !self.is_escaped && byte == b'\\';
                }
                b'"' => self.is_in_string = true,
                b'{' | b'[' if self.depth == 0 => {
                    self.depth = 1;
                    self.member.clear();
                    continue;
                }
                b',' | b'}' | b']' if self.depth == 1 => {
                    self.depth = usize::from(byte == b',');
                    if let Some(id) = take(&mut self.member).strip_prefix(b"\"id\":") {
                        let id = serde_json::from_slice(id).ok();
                        self.id = id.filter(|id| matches!(id, Json::Number(_) | Json::String(_)));
                    }
                    continue;
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b':' if self.depth == 1 => match self.member.as_slice() {
                    b"\"method\"" => self.has_method = true,
                    b"\"result\"" | b"\"error\"" => self.has_outcome = true,
                    b"\"jsonrpc\"" => self.has_version = true,
                    _ => {}
                },
                _ if byte.is_ascii_whitespace() => continue,
                _ => {}
            }
            if self.member.len() < MAX_ID_BYTES {
                self.member.push(byte);
            }
        }
    }
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: R, max_bytes: Arc<AtomicUsize>) -> Self {
        Self { reader: BufReader::new(reader), max_bytes, kept: Vec::new(), overflow: None, has_ended: false }
    }

    /// `None` once the stream has ended or failed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            let is_complete = self.has_ended || self.kept.ends_with(b"\n");
            if self.overflow.is_some() || self.kept.len() > self.max_bytes.load(Ordering::Relaxed) {
                self.overflow.get_or_insert_default().feed(&take(&mut self.kept));
            }
            if is_complete {
                let whole = || (!self.kept.is_empty()).then(|| Line::Whole(take(&mut self.kept)));
                return self.overflow.take().map(Line::TooLong).or_else(whole);
            }
            let read = (&mut self.reader).take(CHUNK_BYTES).read_until(b'\n', &mut self.kept).await;
            self.has_ended = !matches!(read, Ok(1..));
        }
    }
}

impl LineWriter {
    pub fn new(mut stream: impl AsyncWrite + Unpin + Send + 'static) -> Self {
        let (queue, mut lines) = mpsc::unbounded_channel();
        let writer = Self { queue, unwritten: Arc::default(), changed: Arc::default() };
        let (unwritten, changed) = (writer.unwritten.clone(), writer.changed.clone());
        tokio::spawn(async move {
            while let Some((line, written)) = lines.recv().await {
                if stream.write_all(line.as_bytes()).await.is_err() || stream.flush().await.is_err() {
                    break;
                }
                unwritten.fetch_sub(line.len(), Ordering::Relaxed);
                written.send(()).ok();
                changed.notify_one();
            }
            drop(lines);
            changed.notify_one();
        });
        writer
    }

    /// Queues the message at once, with its numbers unpacked. The future only tells how the writing went.
    pub fn write<M: serde::Serialize>(&self, message: &M) -> impl Future<Output = io::Result<()>> + use<M> {
        self.write_text(serde_json::to_string(message))
    }

    pub fn write_text(
        &self,
        message: serde_json::Result<String>,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (written, outcome) = oneshot::channel();
        let queued = message.map(|text| {
            let line = super::numbers::unpack_text(text) + "\n";
            self.unwritten.fetch_add(line.len(), Ordering::Relaxed);
            self.queue.send((line, written)).ok();
        });
        async move {
            queued?;
            outcome.await.map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.load(Ordering::Relaxed)
    }

    pub fn is_broken(&self) -> bool {
        self.queue.is_closed()
    }

    /// Ends when a line has been written, or the stream has broken.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
