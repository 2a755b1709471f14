//! The Language Server Protocol, on standard input and output. It reads files and nothing else: it
//! starts no program and opens no connection.
//!
//! Mistakes are the loader's (`check`). All other answers come from a `syntax_tree` that
//! needs neither valid syntax nor any evaluation.

mod check;
mod checker;
mod complete;
mod cursor;
mod documents;
mod explain;
mod mend;
mod names;
mod syntax_tree;
mod tokens;
mod vocabulary;

use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::{
    DidChangeTextDocumentParams, DidOpenTextDocumentParams,
    TextDocumentContentChangeEvent as Change, TextDocumentPositionParams,
};
use serde_json::{Value, from_value, json};

use crate::catalog::Folder;
use crate::config::VariableSources;
use cursor::Cursor;
use documents::{Document, Documents, Siblings, path_of};
use vocabulary::{Terms, Vocabulary};

/// That of the main thread, on which the other commands load a stack.
const STACK_SIZE: usize = 8 << 20;

/// A request about one place in a stack.
struct Question<'a> {
    cursor: Cursor<'a>,
    siblings: &'a Siblings,
    vocabulary: &'a Vocabulary,
    /// That of the innermost cluster or component around the cursor.
    folder: Option<&'a Folder>,
}

impl<'a> Question<'a> {
    fn terms(&self) -> Terms<'a> {
        self.vocabulary.terms(&self.cursor.blocks, self.folder)
    }

    fn is_in(&self, kind: &str) -> bool {
        (self.cursor.blocks.last()).is_some_and(|block| block.kind.text == kind)
    }
}

struct Server {
    documents: Documents,
    vocabulary: Vocabulary,
    takes_snippets: bool,
}

/// Serves until the editor says to exit. `variables` go to the stack that `config` names.
pub(crate) fn serve(config: &Path, variables: VariableSources) -> Result<()> {
    let vocabulary = Vocabulary::new()?;
    let (connection, _) = Connection::stdio();
    let (id, client) = connection.initialize_start()?;
    connection.initialize_finish(id, introduction())?;
    let mut server = Server {
        documents: Documents {
            config: std::path::absolute(config)?,
            ..Documents::default()
        },
        vocabulary,
        takes_snippets: client["capabilities"]["textDocument"]["completion"]["completionItem"]["snippetSupport"]
            == true,
    };

    let (changes, changed) = mpsc::channel();
    let sender = connection.sender.clone();
    // If the editor is gone, the loop below ends too.
    let check = move || {
        checker::run(&changed, &variables, |found| {
            drop(sender.send(found.into()))
        })
    };
    std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(check)?;

    for message in &connection.receiver {
        match message {
            Message::Request(request) if connection.handle_shutdown(&request)? => return Ok(()),
            Message::Request(request) => connection.sender.send(server.respond(request).into())?,
            Message::Notification(notification) => {
                if server.hear(notification).is_some() {
                    (changes.send(server.documents.clone()).ok())
                        .context("checking has stopped")?;
                }
            }
            Message::Response(_) => {}
        }
    }
    bail!("the editor left without shutting the language server down")
}

fn introduction() -> Value {
    const WHOLE_TEXT: u8 = 1;
    json!({
        "serverInfo": {"name": "stackctl", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {
            "textDocumentSync": {"openClose": true, "change": WHOLE_TEXT, "save": {"includeText": false}},
            "completionProvider": {"triggerCharacters": [".", "\""]},
            "hoverProvider": true,
            "definitionProvider": true,
        },
    })
}

impl Server {
    /// `Some` if the stacks must be checked again.
    fn hear(&mut self, Notification { method, params }: Notification) -> Option<()> {
        let open = &mut self.documents.open;
        let (uri, version, text) = match method.as_str() {
            "textDocument/didOpen" => {
                let opened = from_value::<DidOpenTextDocumentParams>(params)
                    .ok()?
                    .text_document;
                (opened.uri, opened.version, opened.text)
            }
            "textDocument/didChange" => {
                let mut changed: DidChangeTextDocumentParams = from_value(params).ok()?;
                let text = match changed.content_changes.pop()? {
                    Change::TextDocumentContentChangeWholeDocument(whole) => whole.text,
                    Change::TextDocumentContentChangePartial(part) => part.text,
                };
                let document = changed.text_document;
                (
                    document.text_document_identifier.uri,
                    document.version,
                    text,
                )
            }
            "textDocument/didClose" => {
                let path = path_of(params["textDocument"]["uri"].as_str()?)?;
                return open.remove(&path).map(drop);
            }
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => return Some(()),
            _ => return None,
        };
        let document = Document::opened(uri.0, version.into(), &text)?;
        open.insert(document.path.clone(), Arc::new(document));
        Some(())
    }

    fn respond(&self, Request { id, method, params }: Request) -> Response {
        let answer: fn(&Self, &Question) -> Option<Value> = match method.as_str() {
            "textDocument/completion" => {
                |server, question| Some(question.complete(server.takes_snippets))
            }
            "textDocument/hover" => |_, question| question.hover(),
            "textDocument/definition" => |_, question| question.definition(),
            _ => {
                let message = format!("stackctl does not answer {method}");
                return Response::new_err(id, ErrorCode::MethodNotFound as i32, message);
            }
        };
        match from_value(params) {
            Ok(parameters) => Response::new_ok(id, self.ask(&parameters, answer)),
            Err(error) => Response::new_err(id, ErrorCode::InvalidParams as i32, error.to_string()),
        }
    }

    fn ask(
        &self,
        parameters: &TextDocumentPositionParams,
        answer: fn(&Self, &Question) -> Option<Value>,
    ) -> Option<Value> {
        let document = self
            .documents
            .open
            .get(&path_of(&parameters.text_document.uri.0)?)?;
        let siblings = Some(self.documents.siblings(self.documents.stack_of(document)))
            .filter(Siblings::is_stack)?;
        let cursor = Cursor::new(document, document.offset(parameters.position));
        let owner = cursor
            .blocks
            .iter()
            .rfind(|block| ["cluster", "component"].contains(&block.kind.text.as_str()));
        let folder = owner.and_then(|block| self.vocabulary.folder_of(block, document, &siblings));
        let question = Question {
            cursor,
            siblings: &siblings,
            vocabulary: &self.vocabulary,
            folder: folder.as_deref(),
        };
        answer(self, &question)
    }
}
