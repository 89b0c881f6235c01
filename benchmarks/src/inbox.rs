//! Whether the inbox's first page slows down as more items wait, and how `vsm pending` grows.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use tokio::task::JoinSet;
use vsm_engine::store::StoreAddress;

use crate::durability::median;
use crate::in_process::Served;
use crate::{Context, process, table};

const MACHINE: &str = r#"
    machine Refund;
    role manager;
    #[key] var order: Text(1..=20);
    state Requested { amount: 0.00..=900.00 }
    final state Done;
    start(id: Text(1..=20), amount: 0.00..=900.00) -> Requested { order = id; }
    transition approve: Requested -> Done by manager;
    transition hurry: Requested -> Done { confirm by manager "Pay {amount} for {order} at once?"; }"#;
const TOKEN: &str = "token-of-the-benchmark";
const SIZES: [usize; 2] = [1_000, 100_000];
const WRITERS: usize = 64;
const REQUESTS_IN_A_ROUND: usize = 20;

struct Server {
    process: Child,
    address: String,
}

pub fn run(context: &Context) -> Result<()> {
    let folder = context.scratch.path();
    std::fs::write(folder.join("refund.vsm"), MACHINE)?;
    std::fs::write(
        folder.join("vsm.toml"),
        format!("[[auth.tokens]]\ntoken = '{TOKEN}'\ncaller = 'mia'\nroles = ['manager']\n"),
    )?;
    let (runtime, mut servers, mut listings) = (tokio::runtime::Runtime::new()?, Vec::new(), Vec::new());
    for size in SIZES {
        let path = folder.join(format!("{size}.db"));
        runtime.block_on(fill(&path, size))?;
        let vsm = |arguments: &[&str]| {
            let mut command = Command::new(&context.vsm);
            command
                .current_dir(folder)
                .args(arguments)
                .args(["--store", &format!("sqlite:{}", path.display())]);
            command
        };
        let listing = process::measure(&mut vsm(&["pending", "--json"]), context.repeat)?;
        ensure!(listing.output.lines().count() == size, "`vsm pending` did not list them all");
        listings.push(listing.seconds * 1e3);
        servers.push(Server::start(vsm(&["serve", "refund.vsm", "--http", "0"]))?);
    }
    let row = |work: &str, times: &[f64]| {
        [
            work.to_owned(),
            format!("{:.1} ms", times[0]),
            format!("{:.1} ms", times[1]),
            format!("{:.2}×", times[1] / times[0]),
        ]
    };
    let mut rows = Vec::new();
    for (work, query, requests) in [
        ("The first page", "", REQUESTS_IN_A_ROUND),
        ("The first page, newest first", "?order=newest", REQUESTS_IN_A_ROUND),
        ("A search for one order", "?search=B499x", 1),
        ("The first page, by sum", "?order=largest", 1),
    ] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..context.repeat * 3 {
            for (server, times) in servers.iter().zip(&mut times) {
                times.extend(
                    (0..requests).map(|_| server.milliseconds_for(query)).collect::<Result<Vec<_>>>()?,
                );
            }
        }
        rows.push(row(work, &times.map(median)));
    }
    rows.push(row("`vsm pending`", &listings));
    table::print(["Work", "1,000 waiting", "100,000 waiting", "Ratio"], &rows);
    Ok(())
}

/// Each instance waits for a manager twice: with a step, and with a question.
async fn fill(path: &Path, size: usize) -> Result<()> {
    let served = Served::open(MACHINE, &StoreAddress::Sqlite(path.to_owned())).await?;
    let writers: JoinSet<_> = (0..WRITERS)
        .map(|first| request_refunds(served.clone(), (first..size / 2).step_by(WRITERS)))
        .collect();
    writers.join_all().await.into_iter().collect::<Result<()>>()?;
    served.engine.close().await;
    Ok(())
}

async fn request_refunds(served: Served, numbers: impl Iterator<Item = usize>) -> Result<()> {
    for number in numbers {
        let instance =
            served.start(json!({"id": format!("B{number}x"), "amount": number * 37 % 900})).await?;
        served.try_step(&instance, "hurry", json!({})).await?;
    }
    Ok(())
}

impl Server {
    fn start(mut command: Command) -> Result<Self> {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let url = BufReader::new(process.stdout.take().context("no pipe")?)
            .lines()
            .next()
            .context("it did not start")??;
        Ok(Self { process, address: url.split('/').nth(2).context("no address")?.to_owned() })
    }

    fn milliseconds_for(&self, query: &str) -> Result<f64> {
        let (began, mut page) = (Instant::now(), String::new());
        let mut stream = TcpStream::connect(&self.address)?;
        stream.write_all(
            format!("GET /inbox{query} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n")
                .as_bytes(),
        )?;
        stream.read_to_string(&mut page)?;
        let expected = if query.contains("search") { 2 } else { vsm_engine::inbox::ITEMS_ON_A_PAGE };
        ensure!(page.matches("class=\"asks\"").count() == expected, "the page is wrong: {page}");
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
