#[cfg(unix)]
mod command;
mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(unix)]
mod mcp;
#[cfg(all(unix, feature = "http", feature = "sqlite"))]
mod mistakes;
#[cfg(feature = "sqlite")]
mod sqlite;
