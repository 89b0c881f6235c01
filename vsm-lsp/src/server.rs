//! Handles one connection, from `initialize` to `exit`, and dispatches its messages.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;

use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::{
    DidChangeTextDocumentParams, DidChangeWatchedFilesParams, DidCloseTextDocumentParams,
    DidOpenTextDocumentParams, DidSaveTextDocumentParams, PublishDiagnosticsParams,
    TextDocumentContentChangeEvent,
};
use serde_json::{Value, from_value, json};

use crate::features::{self, Client};
use crate::prover::{Outcome, Prover};
use crate::workspace::{Proof, Workspace};
use crate::{Ending, Event};

const DID_CHANGE: &str = "textDocument/didChange";
/// The protocol's `MessageType.Error`.
const ERROR: u8 = 1;

pub struct Server<'o> {
    output: &'o mut dyn Write,
    outbox: Vec<Message>,
    phase: Phase,
    client: Client,
    workspace: Workspace,
    prover: Prover,
    requests_sent: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Serving,
    ShutDown,
}

impl<'o> Server<'o> {
    pub fn new(output: &'o mut dyn Write, workspace: Workspace, prover: Prover) -> Self {
        let client = Client::default();
        Self { output, outbox: Vec::new(), phase: Phase::New, client, workspace, prover, requests_sent: 0 }
    }

    pub fn run(mut self, events: &Receiver<Event>) -> io::Result<Ending> {
        loop {
            let waiting = events.try_recv().ok();
            // Of a burst of edits only the last is compiled, and before anything else is handled.
            if !matches!(&waiting, Some(Event::Received(Ok(Message::Notification(it)))) if it.method == DID_CHANGE)
            {
                self.check_stale(false);
            }
            self.outbox.drain(..).try_for_each(|message| message.write(&mut self.output))?;
            match waiting.or_else(|| events.recv().ok()) {
                None | Some(Event::InputEnded) => break,
                Some(Event::Proved(outcome)) => self.conclude(outcome),
                Some(Event::Received(Err(malformed))) => malformed.answer(self.output)?,
                Some(Event::Received(Ok(message))) => match message {
                    Message::Notification(it) if it.method == "exit" => break,
                    Message::Notification(it) if self.phase == Phase::Serving => self.notice(it),
                    Message::Request(request) => self.answer(request),
                    Message::Notification(_) | Message::Response(_) => {}
                },
            }
        }
        Ok(if self.phase == Phase::ShutDown { Ending::Orderly } else { Ending::Abrupt })
    }

    fn answer(&mut self, Request { id, method, params }: Request) {
        let refuse = |code, reason: &str| Err((code, reason.to_owned()));
        let result = match (self.phase, method.as_str()) {
            (Phase::New, "initialize") => {
                (self.phase, self.client) = (Phase::Serving, Client::new(&params["capabilities"]));
                let about = json!({ "name": "vsm", "version": env!("CARGO_PKG_VERSION") });
                Ok(json!({ "capabilities": features::capabilities(), "serverInfo": about }))
            }
            (Phase::New, _) => refuse(ErrorCode::ServerNotInitialized, "`initialize` must come first"),
            (Phase::Serving, "initialize") => {
                refuse(ErrorCode::InvalidRequest, "`initialize` may come only once")
            }
            (Phase::Serving, "shutdown") => {
                self.phase = Phase::ShutDown;
                self.workspace.documents.clear();
                Ok(Value::Null)
            }
            (Phase::Serving, _) => self
                .guarded(|server| features::answer(&server.workspace, server.client, &method, params))
                .unwrap_or_else(|| refuse(ErrorCode::InternalError, "this is a defect in vsm")),
            (Phase::ShutDown, _) => refuse(ErrorCode::InvalidRequest, "only `exit` may follow `shutdown`"),
        };
        self.outbox.push(Message::Response(match result {
            Ok(value) => Response::new_ok(id, value),
            Err((code, reason)) => Response::new_err(id, code as i32, reason),
        }));
    }

    fn notice(&mut self, Notification { method, params }: Notification) {
        if let Err(error) = self.apply(&method, params) {
            self.complain("window/logMessage", &format!("`{method}` was ignored: {error}"));
        }
        if method != DID_CHANGE {
            self.check_stale(true);
        }
    }

    fn apply(&mut self, method: &str, params: Value) -> Result<(), Box<dyn std::error::Error>> {
        match method {
            "initialized" if self.client.watches_files => {
                let watch = "workspace/didChangeWatchedFiles";
                let options = json!({ "watchers": [{ "globPattern": "**/*.vsm" }] });
                let registration = json!({ "id": watch, "method": watch, "registerOptions": options });
                self.request("client/registerCapability", json!({ "registrations": [registration] }));
            }
            "textDocument/didOpen" => {
                let opened = from_value::<DidOpenTextDocumentParams>(params)?.text_document;
                self.workspace.open(opened.uri, opened.version, opened.text);
            }
            DID_CHANGE => {
                let DidChangeTextDocumentParams { text_document, mut content_changes } = from_value(params)?;
                let Some(TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument(whole)) =
                    content_changes.pop()
                else {
                    return Err("it must give the whole text".into());
                };
                self.workspace.change(
                    &text_document.text_document_identifier.uri,
                    text_document.version,
                    whole.text,
                );
            }
            "textDocument/didSave" => {
                self.workspace.touch(&from_value::<DidSaveTextDocumentParams>(params)?.text_document.uri);
            }
            "textDocument/didClose" => {
                let uri = from_value::<DidCloseTextDocumentParams>(params)?.text_document.uri;
                self.workspace.documents.remove(&uri.0);
                self.workspace.touch(&uri);
                self.publish(&uri.0);
            }
            "workspace/didChangeWatchedFiles" => {
                let changes = from_value::<DidChangeWatchedFilesParams>(params)?.changes;
                changes.iter().for_each(|change| self.workspace.touch(&change.uri));
            }
            _ => {}
        }
        Ok(())
    }

    fn check_stale(&mut self, proves: bool) {
        let stale = self.workspace.documents.iter().filter(|(_, document)| document.is_stale);
        for uri in stale.map(|(uri, _)| uri.clone()).collect::<Vec<_>>() {
            self.guarded(|server| server.check(&uri, proves));
        }
    }

    fn check(&mut self, uri: &str, proves: bool) {
        let stage =
            |workspace: &Workspace| workspace.documents.get(uri).map(|it| std::mem::discriminant(&it.proof));
        let before = stage(&self.workspace);
        if let Some(document) = self.workspace.compile(uri)
            && proves
            && matches!(document.proof, Proof::Absent)
        {
            document.proof = self.prover.submit(&document.compilation).map_or(Proof::Absent, Proof::Running);
        }
        self.publish(uri);
        if stage(&self.workspace) != before {
            self.refresh_hints();
        }
    }

    /// Shows what a proof found, unless it was abandoned.
    fn conclude(&mut self, outcome: Outcome) {
        let mut documents = self.workspace.documents.values_mut();
        let Some(document) =
            documents.find(|it| matches!(&it.proof, Proof::Running(ticket) if ticket.is_for(&outcome)))
        else {
            return;
        };
        let uri = document.uri.0.clone();
        match outcome.verdicts {
            Ok(verdicts) => document.proof = Proof::Done(verdicts),
            Err(reason) => {
                document.proof = Proof::Absent;
                self.complain("window/showMessage", &reason);
            }
        }
        self.publish(&uri);
        self.refresh_hints();
    }

    /// Sends the diagnostics of a document, which has none once it is closed.
    fn publish(&mut self, uri: &str) {
        let document = self.workspace.documents.get(uri);
        let params = PublishDiagnosticsParams {
            uri: uri.into(),
            version: document.map(|document| document.version),
            diagnostics: document.map(|it| features::diagnostics(&self.workspace, it)).unwrap_or_default(),
        };
        self.outbox.push(Notification::new("textDocument/publishDiagnostics".to_owned(), params).into());
    }

    fn refresh_hints(&mut self) {
        if self.client.refreshes_hints {
            self.request("workspace/inlayHint/refresh", Value::Null);
        }
    }

    /// Nothing depends on the client's answer.
    fn request(&mut self, method: &str, params: Value) {
        self.requests_sent += 1;
        self.outbox
            .push(Request::new(self.requests_sent.to_string().into(), method.to_owned(), params).into());
    }

    fn complain(&mut self, method: &str, message: &str) {
        self.outbox
            .push(Notification::new(method.to_owned(), json!({ "type": ERROR, "message": message })).into());
    }

    /// Keeps a defect that one text brings out from ending the service of all the others.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        if result.is_none() {
            self.complain("window/logMessage", "a text could not be analysed, which is a defect in vsm");
        }
        result
    }
}
