//! What a person at a terminal sees of a long search, and how they stop it.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(250);
const CLEAR_LINE: &str = "\r\x1b[2K";
/// The shell's status for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// From now on, the first Ctrl-C sets this flag, so that a search can report what it knows. The second ends
/// the process.
pub fn interrupt_flag() -> Arc<AtomicBool> {
    static FLAG: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    let install = || {
        let flag = Arc::new(AtomicBool::new(false));
        let seen = flag.clone();
        // Without the handler, Ctrl-C simply ends the process.
        let _ = ctrlc::set_handler(move || {
            if seen.swap(true, Ordering::Relaxed) {
                std::process::exit(INTERRUPTED);
            }
        });
        flag
    };
    FLAG.get_or_init(install).clone()
}

/// Runs `work`. If it takes a while and standard error is a terminal, one line there shows `status`.
pub fn with_status_line<T>(status: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (running, finished) = mpsc::channel::<()>();
    let began = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let _ = write!(std::io::stderr(), "{CLEAR_LINE}{}s {}", began.elapsed().as_secs(), status());
            }
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        });
        let result = work();
        drop(running);
        result
    })
}
