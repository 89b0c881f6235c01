//! Keeps calls away from a server for as long as its `Retry-After` header asks.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep_until};
use vsm_engine::lock;

/// A longer pause is more likely a mistake, and only a restart could end it.
const MAX_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

/// The time before which nothing is sent to one server. All calls to that server share it.
#[derive(Debug, Default)]
pub(crate) struct RetryAfter(Mutex<Option<Instant>>);

impl RetryAfter {
    /// Takes the header's value, which is a number of seconds or a date. Anything else is ignored.
    pub fn note(&self, header: &str) {
        let header = header.trim();
        let until_date = || httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok();
        if let Some(pause) = header.parse().map(Duration::from_secs).ok().or_else(until_date) {
            let mut end = lock(&self.0);
            *end = (*end).max(Some(Instant::now() + pause.min(MAX_PAUSE)));
        }
    }

    /// Waits until a call may be sent, or says at once how many seconds that would take.
    ///
    /// It uses at most half of the time until `deadline`. A call that was sent with no time left for its
    /// answer would be in doubt for nothing.
    pub async fn wait(&self, deadline: Instant) -> Result<(), u128> {
        let latest = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        // Another call's answer may make the pause longer meanwhile.
        loop {
            let now = Instant::now();
            let Some(end) = lock(&self.0).filter(|end| *end > now) else { return Ok(()) };
            if end > latest {
                return Err(seconds(end - now));
            }
            sleep_until(end).await;
        }
    }

    /// How many seconds of the pause are left, if any.
    pub fn seconds_left(&self) -> Option<u128> {
        let left = (*lock(&self.0))?.saturating_duration_since(Instant::now());
        (!left.is_zero()).then(|| seconds(left))
    }
}

fn seconds(duration: Duration) -> u128 {
    duration.as_nanos().div_ceil(1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    #[tokio::test(start_paused = true)]
    async fn a_short_pause_is_waited_out_and_a_long_one_is_reported() {
        let (pause, start) = (RetryAfter::default(), Instant::now());
        pause.note("10");
        pause.note("2");
        pause.wait(start + TIMEOUT).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), 10);
        pause.note("20");
        assert_eq!(pause.wait(Instant::now() + TIMEOUT).await, Err(20));
        assert_eq!(start.elapsed().as_secs(), 10);
    }

    #[tokio::test(start_paused = true)]
    async fn a_header_holds_seconds_or_a_date() {
        for (header, expected) in [
            (" 7 ", Some(7)),
            ("18446744073709551615", Some(86_400)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(86_400)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            let pause = RetryAfter::default();
            pause.note(header);
            assert_eq!(pause.seconds_left(), expected, "{header}");
        }
    }
}
