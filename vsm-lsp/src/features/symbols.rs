//! A document's items, with their variants and fields.

use lsp_types::{BaseSymbolInformation, DocumentSymbol, Location, SymbolInformation, SymbolKind};
use vsm_dsl::outline::{self, Kind};

use crate::workspace::Document;

pub fn nested(document: &Document) -> Vec<DocumentSymbol> {
    let symbols = outline::symbols(&document.text);
    let (mut items, mut members) = (Vec::new(), vec![Vec::new(); symbols.len()]);
    // Going backwards, each symbol is reached after all its members.
    for symbol in symbols.into_iter().rev() {
        let children: Vec<_> = members.pop().into_iter().flatten().rev().collect();
        let Some(kind) = kind(symbol.kind) else { continue };
        #[expect(deprecated, reason = "the protocol's struct has no default")]
        symbol.owner.map_or(&mut items, |owner| &mut members[owner]).push(DocumentSymbol {
            name: symbol.name,
            detail: Some(symbol.summary),
            kind,
            tags: None,
            deprecated: None,
            range: document.lines.range(symbol.whole),
            selection_range: document.lines.range(symbol.span),
            children: Some(children).filter(|children| !children.is_empty()),
        });
    }
    items.reverse();
    items
}

pub fn flat(document: &Document) -> Vec<SymbolInformation> {
    let symbols = outline::symbols(&document.text);
    let each = symbols.iter().filter_map(|symbol| {
        #[expect(deprecated, reason = "the protocol's struct has no default")]
        Some(SymbolInformation {
            deprecated: None,
            location: Location { uri: document.uri.clone(), range: document.lines.range(symbol.whole) },
            base_symbol_information: BaseSymbolInformation {
                name: symbol.name.clone(),
                kind: kind(symbol.kind)?,
                tags: None,
                container_name: symbol.owner.map(|owner| symbols[owner].name.clone()),
            },
        })
    });
    each.collect()
}

fn kind(kind: Kind) -> Option<SymbolKind> {
    Some(match kind {
        Kind::Machine => SymbolKind::Module,
        Kind::LibraryName => SymbolKind::Namespace,
        Kind::Constant => SymbolKind::Constant,
        Kind::Alias => SymbolKind::TypeParameter,
        Kind::Enum => SymbolKind::Enum,
        Kind::Variant => SymbolKind::EnumMember,
        Kind::Struct => SymbolKind::Struct,
        Kind::Field | Kind::StateField => SymbolKind::Field,
        Kind::Variable => SymbolKind::Variable,
        Kind::State => SymbolKind::Class,
        Kind::Prop => SymbolKind::Boolean,
        Kind::Role => SymbolKind::Interface,
        Kind::Query | Kind::Function | Kind::Test => SymbolKind::Function,
        Kind::Effect => SymbolKind::Event,
        Kind::Transition => SymbolKind::Method,
        Kind::Property | Kind::RuleItem => SymbolKind::Property,
        Kind::Parameter | Kind::Local | Kind::Method | Kind::Keyword => return None,
    })
}
