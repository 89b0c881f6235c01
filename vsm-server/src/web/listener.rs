//! Accepting connections, and letting go of them.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Settings, SiteError};

/// It also ends idle connections, so it is longer than common proxies keep theirs.
const TIME_FOR_HEADERS: Duration = Duration::from_secs(75);
/// For results on their way out. An open event stream would never end by itself.
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// `address` is `HOST:PORT`, or a bare port of `127.0.0.1`. Without `[auth]` it must be one of loopback.
    pub async fn bind(address: &str, settings: &Settings) -> Result<Self, SiteError> {
        let unavailable = |cause| SiteError::Unavailable { address: address.to_owned(), cause };
        let port = address.trim_start_matches(':').parse::<u16>();
        let whole = port.map_or_else(|_| address.to_owned(), |port| format!("127.0.0.1:{port}"));
        let candidates: Vec<_> = lookup_host(whole).await.map_err(unavailable)?.collect();
        let is_exposed = candidates.iter().any(|candidate| !candidate.ip().to_canonical().is_loopback());
        let exposed = is_exposed.then_some(address).or_else(|| settings.names().next());
        if let Some(name) = exposed.filter(|_| settings.auth.is_none()) {
            return Err(SiteError::Exposed(name.to_owned()));
        }
        let socket = TcpListener::bind(&candidates[..]).await.map_err(unavailable)?;
        Ok(Self { address: socket.local_addr().map_err(unavailable)?, socket })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` is cancelled.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(serve_connection(stream, peer, router.clone(), stop.clone()));
                }
                Err(error) => {
                    // Most likely there are no file descriptors left, until some connections end.
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
        drop(self.socket);
        timeout(TIME_TO_FINISH, async { while connections.join_next().await.is_some() {} }).await.ok();
    }
}

async fn serve_connection(stream: TcpStream, peer: SocketAddr, router: Router, stop: CancellationToken) {
    // An event stream's small writes would otherwise wait for each other's acknowledgements.
    stream.set_nodelay(true).ok();
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(TIME_FOR_HEADERS);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
