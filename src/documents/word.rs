//! A Word file's paragraphs, table rows and footnotes.

use super::archive::{Archive, check_not_encrypted};
use super::guard::unreadable;
use super::word_numbering::{Membership, Numbering};
use super::xml::{Node, attribute, walk};
use super::{COMPOUND_FILE, Line, OLD_WORD, Place, check_line_count, one_line, table_row};
use anyhow::{Result, ensure};
use quick_xml::events::BytesStart;
use std::collections::{HashMap, HashSet};

pub fn lines(bytes: &[u8]) -> Result<Vec<Line>> {
    check_not_encrypted(bytes)?;
    ensure!(!bytes.starts_with(COMPOUND_FILE), OLD_WORD);
    let mut archive = Archive::open(bytes)?;
    let document = match archive.text("word/document.xml")? {
        Some(document) => document,
        // Word for the web gives the main part this name.
        None => archive.text("word/document2.xml")?.ok_or_else(|| unreadable("it holds no Word document"))?,
    };
    let styles = archive.text("word/styles.xml")?.unwrap_or_default();
    let mut body = Body {
        heading_styles: heading_styles(&styles)?,
        numbering: Numbering::new(&archive.text("word/numbering.xml")?.unwrap_or_default(), &styles)?,
        has_pages: document.contains("lastRenderedPageBreak"),
        ..Default::default()
    };
    for part in ["word/footnotes.xml", "word/endnotes.xml"] {
        read_notes(&archive.text(part)?.unwrap_or_default(), &mut body.notes)?;
    }
    walk(&document, |node| body.visit(node))?;
    ensure!(!body.lines.is_empty(), "it has no text; if it holds scanned pages, run OCR on them first");
    Ok(body.lines)
}

#[derive(Default)]
struct Paragraph {
    text: String,
    is_heading: bool,
    membership: Membership,
    /// Whether its text so far ends in a superscript.
    ends_raised: bool,
    /// How many page breaks came before its first word.
    page_breaks: usize,
}

#[derive(Default)]
struct Body {
    heading_styles: HashSet<String>,
    numbering: Numbering,
    /// Whether the open run of text is a superscript.
    is_raised: bool,
    /// How many more columns the open cell covers.
    covered: usize,
    /// Footnotes and endnotes by element name and id.
    notes: HashMap<(String, String), String>,
    /// Whether the file records where its pages broke when it was last laid out.
    has_pages: bool,
    lines: Vec<Line>,
    page_breaks: usize,
    paragraph_count: usize,
    note_count: usize,
    /// The open paragraphs. A text box puts one inside another.
    paragraphs: Vec<Paragraph>,
    /// The cells of the open table row. A table inside a cell becomes part of that cell's text.
    cells: Vec<String>,
    row_depth: usize,
    is_row_deleted: bool,
    page_breaks_before_row: usize,
    /// The notes to write after the current paragraph or row.
    due_notes: Vec<String>,
}

impl Body {
    fn visit(&mut self, node: Node) -> Result<()> {
        match node {
            Node::Open("p", _) => self.paragraphs.push(Paragraph::default()),
            Node::Close("p") => self.close_paragraph(),
            Node::Open(name @ ("pStyle" | "numId" | "ilvl"), element) => {
                if let Some(paragraph) = self.paragraphs.last_mut() {
                    paragraph.membership.note(name, attribute(element, "val"));
                    paragraph.is_heading = self.heading_styles.contains(&paragraph.membership.style);
                }
            }
            Node::Open("r", _) => self.is_raised = false,
            Node::Open("vertAlign", element) => self.is_raised = attribute(element, "val") == "superscript",
            // These are the exponent and the denominator in an equation.
            Node::Open("sup", _) => self.write("^"),
            Node::Open("den", _) => self.write("/"),
            Node::Open("gridSpan", element) if self.row_depth == 1 => {
                self.covered = attribute(element, "val").parse::<u8>().unwrap_or(1).saturating_sub(1).into();
            }
            Node::Close("tc") if self.row_depth == 1 => {
                self.cells.resize(self.cells.len() + std::mem::take(&mut self.covered), String::new());
            }
            Node::Open("tr", _) => self.open_row(),
            Node::Close("tr") => self.close_row(),
            Node::Open("tc", _) if self.row_depth == 1 => self.cells.push(String::new()),
            // A deletion in a row's properties, which come before its cells, deletes the row.
            Node::Open("del", _) if self.row_depth == 1 && self.cells.is_empty() => self.is_row_deleted = true,
            // Word records a break in each cell of a row that it splits, so a row counts for one at most.
            Node::Open("lastRenderedPageBreak", _) if self.row_depth > 0 => {
                self.page_breaks = self.page_breaks_before_row + 1;
            }
            Node::Open("lastRenderedPageBreak", _) => self.page_breaks += 1,
            Node::Open("footnoteReference", element) => self.cite_note("footnote", element),
            Node::Open("endnoteReference", element) => self.cite_note("endnote", element),
            Node::Open("tab" | "br" | "cr", _) => self.write(" "),
            Node::Open("noBreakHyphen", _) => self.write("-"),
            Node::Text(text) => self.write(text),
            _ => {}
        }
        check_line_count(self.lines.len() + self.paragraphs.len() + self.cells.len())
    }

    fn write(&mut self, text: &str) {
        let Some(paragraph) = self.paragraphs.last_mut() else { return };
        if self.is_raised && !paragraph.ends_raised && text.starts_with(super::starts_exponent) {
            paragraph.text.push('^');
        }
        paragraph.ends_raised = self.is_raised;
        if paragraph.text.is_empty() || paragraph.text == "^" {
            paragraph.page_breaks = self.page_breaks;
            paragraph.text.push_str(text.trim_start());
        } else {
            paragraph.text.push_str(text);
        }
    }

    fn cite_note(&mut self, kind: &str, reference: &BytesStart) {
        let Some(note) = self.notes.remove(&(kind.into(), attribute(reference, "id"))) else { return };
        self.note_count += 1;
        self.write(&format!("[^{}]", self.note_count));
        self.due_notes.push(format!("[^{}]: {}", self.note_count, one_line(&note)));
    }

    fn close_paragraph(&mut self) {
        let Some(mut paragraph) = self.paragraphs.pop() else { return };
        if let Some(label) = self.numbering.label(&paragraph.membership) {
            paragraph.text.insert_str(0, &format!("{label} "));
        }
        if let Some(cell) = self.cells.last_mut() {
            cell.push(' ');
            cell.push_str(&paragraph.text);
        } else {
            self.add(Paragraph { text: one_line(&paragraph.text), ..paragraph });
        }
    }

    fn open_row(&mut self) {
        if self.row_depth == 0 {
            self.page_breaks_before_row = self.page_breaks;
            self.is_row_deleted = false;
        }
        self.row_depth += 1;
    }

    fn close_row(&mut self) {
        self.row_depth = self.row_depth.saturating_sub(1);
        if self.row_depth > 0 {
            return;
        }
        let cells: Vec<String> = self.cells.drain(..).map(|cell| one_line(&cell)).collect();
        if !self.is_row_deleted {
            self.add(Paragraph { text: table_row(&cells), page_breaks: self.page_breaks, ..Paragraph::default() });
        }
    }

    fn add(&mut self, paragraph: Paragraph) {
        if paragraph.text.is_empty() {
            return;
        }
        self.paragraph_count += 1;
        let place = if self.has_pages {
            Place::Page(paragraph.page_breaks + 1)
        } else {
            Place::Paragraph(self.paragraph_count)
        };
        self.lines.push(Line { text: paragraph.text, place: place.clone(), is_heading: paragraph.is_heading });
        for text in self.due_notes.drain(..) {
            self.lines.push(Line { text, place: place.clone(), is_heading: false });
        }
    }
}

/// The ids of the heading styles. An id is in the author's language, but the name of a built-in style is English.
fn heading_styles(styles: &str) -> Result<HashSet<String>> {
    let mut headings: HashSet<String> = (1..=9).map(|level| format!("Heading{level}")).collect();
    let mut id = String::new();
    walk(styles, |node| {
        let Node::Open(name, element) = node else { return Ok(()) };
        let value = attribute(element, "val").to_lowercase();
        match name {
            "style" => id = attribute(element, "styleId"),
            "name" if value == "title" || value.starts_with("heading ") => {
                headings.insert(id.clone());
            }
            // Level 9 means body text.
            "outlineLvl" if value != "9" => {
                headings.insert(id.clone());
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(headings)
}

fn read_notes(xml: &str, notes: &mut HashMap<(String, String), String>) -> Result<()> {
    let mut id = String::new();
    let mut note = String::new();
    walk(xml, |node| {
        match node {
            Node::Open("footnote" | "endnote", element) => id = attribute(element, "id"),
            Node::Open("p" | "tab" | "br", _) => note.push(' '),
            Node::Text(text) => note.push_str(text),
            Node::Close(kind @ ("footnote" | "endnote")) => {
                notes.insert((kind.into(), id.clone()), std::mem::take(&mut note));
            }
            _ => {}
        }
        Ok(())
    })
}
