//! What the server can tell about a document, one feature to a module.

mod completion;
mod definition;
mod diagnostics;
mod formatting;
mod hints;
mod hover;
mod symbols;

pub use diagnostics::diagnostics;
use lsp_server::ErrorCode;
use lsp_types::{
    CompletionParams, DocumentFormattingParams, DocumentSymbolParams, InlayHintParams,
    TextDocumentIdentifier, TextDocumentPositionParams,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::workspace::Workspace;

/// The optional parts of the protocol that the client has.
#[derive(Clone, Copy, Default)]
pub struct Client {
    pub watches_files: bool,
    pub refreshes_hints: bool,
    nests_symbols: bool,
}

type Refusal = (ErrorCode, String);

impl Client {
    /// Reads only what is needed, so that an oddity elsewhere turns no editor away.
    pub fn new(capabilities: &Value) -> Self {
        let has = |pointer| capabilities.pointer(pointer) == Some(&Value::Bool(true));
        Self {
            watches_files: has("/workspace/didChangeWatchedFiles/dynamicRegistration"),
            refreshes_hints: has("/workspace/inlayHint/refreshSupport"),
            nests_symbols: has("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"),
        }
    }
}

pub fn capabilities() -> Value {
    json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": { "openClose": true, "change": lsp_types::TextDocumentSyncKind::Full, "save": true },
        "hoverProvider": true,
        "definitionProvider": true,
        "completionProvider": { "triggerCharacters": [".", ":"] },
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
        "inlayHintProvider": true,
    })
}

/// The answer about a document that is not open is null.
pub fn answer(workspace: &Workspace, client: Client, method: &str, params: Value) -> Result<Value, Refusal> {
    let open = |document: &TextDocumentIdentifier| workspace.documents.get(&document.uri.0);
    Ok(match method {
        "textDocument/hover" => {
            let TextDocumentPositionParams { text_document, position } = read(params)?;
            json!(open(&text_document).and_then(|it| hover::hover(workspace, it, position)))
        }
        "textDocument/definition" => {
            let TextDocumentPositionParams { text_document, position } = read(params)?;
            json!(open(&text_document).and_then(|it| definition::definition(workspace, it, position)))
        }
        "textDocument/completion" => {
            let CompletionParams { text_document_position_params: at, context, .. } = read(params)?;
            let is_triggered = context.is_some_and(|context| context.trigger_character.is_some());
            json!(open(&at.text_document).map(|it| completion::completion(
                workspace,
                it,
                at.position,
                is_triggered
            )))
        }
        "textDocument/documentSymbol" => {
            let document = open(&read::<DocumentSymbolParams>(params)?.text_document);
            if client.nests_symbols {
                json!(document.map(symbols::nested))
            } else {
                json!(document.map(symbols::flat))
            }
        }
        "textDocument/formatting" => {
            json!(open(&read::<DocumentFormattingParams>(params)?.text_document).and_then(formatting::edits))
        }
        "textDocument/inlayHint" => {
            let InlayHintParams { text_document, range, .. } = read(params)?;
            json!(open(&text_document).map(|it| hints::hints(it, range)))
        }
        _ => return Err((ErrorCode::MethodNotFound, format!("there is no method `{method}`"))),
    })
}

fn read<P: DeserializeOwned>(params: Value) -> Result<P, Refusal> {
    serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, error.to_string()))
}
