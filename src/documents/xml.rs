//! Walks the XML of an Office file, passing over what a reader doesn't see.

use super::guard::unreadable;
use anyhow::Result;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

/// Elements that hold tracked deletions, earlier formatting, tab stops, and the second copy of a text box that is
/// kept for old programs.
const UNSEEN: [&str; 6] = ["del", "moveFrom", "pPrChange", "rPrChange", "tabs", "Fallback"];

/// Elements go by their names without a namespace prefix.
pub enum Node<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    Text(&'a str),
}

/// An unseen element is opened, and its content and its end are skipped.
pub fn walk(xml: &str, mut visit: impl FnMut(Node) -> Result<()>) -> Result<()> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    // Text outside a `t` element is indentation or a field's code.
    let mut is_in_text = false;
    loop {
        match reader.read_event().map_err(unreadable)? {
            Event::Start(element) => {
                let name = element.local_name().into_inner();
                is_in_text = name == "t";
                visit(Node::Open(name, &element))?;
                if UNSEEN.contains(&name) {
                    reader.read_to_end(element.name()).map_err(unreadable)?;
                }
            }
            Event::End(element) => {
                is_in_text = false;
                visit(Node::Close(element.local_name().into_inner()))?;
            }
            Event::Text(text) if is_in_text => visit(Node::Text(&text))?,
            Event::CData(text) if is_in_text => visit(Node::Text(&text))?,
            Event::GeneralRef(reference) if is_in_text => match reference.resolve_char_ref().map_err(unreadable)? {
                Some(character) => visit(Node::Text(&character.to_string()))?,
                None => visit(Node::Text(resolve_predefined_entity(&reference).unwrap_or_default()))?,
            },
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// An attribute's value, or an empty string.
pub fn attribute(element: &BytesStart, name: &str) -> String {
    let mut attributes = element.attributes();
    let found = attributes.with_checks(false).flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found.map(|attribute| attribute.value.into_owned()).unwrap_or_default()
}
