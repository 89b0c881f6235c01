//! Writes to standard error from a thread of its own, so that a log that nobody reads holds up nothing.

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use vsm_engine::lock;

use crate::config::secrets::masked;

const MAX_QUEUED_BYTES: usize = 4 << 20;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// A write that takes this long shows that nobody is reading.
const MAX_WAIT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { texts: VecDeque::new(), bytes: 0, dropped: 0, writing_since: None });
static CHANGED: Condvar = Condvar::new();
static HIDDEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

struct Queue {
    texts: VecDeque<Vec<u8>>,
    bytes: usize,
    dropped: usize,
    writing_since: Option<Instant>,
}

/// Never waits. The text is dropped if too much is unread already.
pub fn write(text: &[u8]) {
    static START: Once = Once::new();
    START.call_once(|| drop(std::thread::Builder::new().spawn(write_queued)));
    let mut queue = lock(&QUEUE);
    if queue.bytes > MAX_QUEUED_BYTES {
        queue.dropped += 1;
        return;
    }
    queue.bytes += text.len();
    queue.texts.push_back(text.to_vec());
    CHANGED.notify_all();
}

/// Waits a moment for what is queued to be written, unless nobody is reading.
pub fn flush() {
    let queue = lock(&QUEUE);
    let time_left = MAX_WAIT.saturating_sub(queue.writing_since.map_or(Duration::ZERO, |it| it.elapsed()));
    drop(CHANGED.wait_timeout_while(queue, time_left, |queue| queue.bytes > 0));
}

/// Keeps these credentials out of the programs' logs from now on.
pub(crate) fn hide<'v>(values: impl Iterator<Item = &'v str>) {
    lock(&HIDDEN).extend(values.map(str::to_owned));
}

/// Passes a program's log on, in whole lines so that it does not break up vsm's own.
pub(crate) async fn copy(log: Option<impl AsyncRead + Unpin>) {
    let Some(mut log) = log.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while matches!((&mut log).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await, Ok(1..)) {
        write(masked(&String::from_utf8_lossy(&line), lock(&HIDDEN).iter().map(String::as_str)).as_bytes());
        line.clear();
    }
}

fn write_queued() {
    loop {
        let waited = CHANGED.wait_while(lock(&QUEUE), |queue| queue.texts.is_empty());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let text = queue.texts.pop_front().unwrap_or_default();
        queue.writing_since = Some(Instant::now());
        drop(queue);
        // There is nowhere left to report a failure.
        std::io::stderr().write_all(&text).ok();
        let mut queue = lock(&QUEUE);
        (queue.bytes, queue.writing_since) = (queue.bytes - text.len(), None);
        let dropped = if queue.texts.is_empty() { std::mem::take(&mut queue.dropped) } else { 0 };
        drop(queue);
        CHANGED.notify_all();
        if dropped > 0 {
            tracing::warn!(lines = dropped, "part of the log was dropped, since standard error was not read");
        }
    }
}
