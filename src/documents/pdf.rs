//! A PDF's text, page by page, with the values of its form fields.

use super::guard::unreadable;
use super::pdf_layout::{self, Glyph};
use super::{ENCRYPTED, Line, Place, check_line_count, guarded};
use anyhow::{Result, bail, ensure};
use hayro_interpret::font::{self, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, RectExt, RenderContent, SoftMask, TransformExt, interpret_page,
};

/// These stand for a page among others that are read, so that the gap is not silent.
const UNREADABLE_PAGE: &str = "[This page can't be read.]";
const SCANNED_PAGE: &str = "[This page is a picture, with no text.]";
/// A glyph's own coordinates have this many units to the font's size.
const EM: f64 = 1000.0;
/// The size that a field's value is taken to have, if the file does not draw it.
const FIELD_SIZE: f64 = 9.0;

pub fn lines(bytes: &[u8]) -> Result<Vec<Line>> {
    let file = match Pdf::new(bytes.to_vec()) {
        Ok(file) => file,
        Err(LoadPdfError::Decryption(_)) => bail!(ENCRYPTED),
        Err(error) => return Err(unreadable(error)),
    };
    let (cache, mut lines, mut has_text) = (InterpreterCache::new(), Vec::new(), false);
    for (number, page) in (1..).zip(file.pages().iter()) {
        let texts = match guarded(|| anyhow::Ok(contents(page, &cache))) {
            Ok(drawn) if drawn.glyphs.is_empty() && drawn.has_picture => vec![SCANNED_PAGE.into()],
            Ok(drawn) => {
                has_text |= !drawn.glyphs.is_empty();
                pdf_layout::lines(drawn.glyphs)
            }
            Err(_) => vec![UNREADABLE_PAGE.into()],
        };
        lines.extend(texts.into_iter().map(|text| Line { text, place: Place::Page(number), is_heading: false }));
        check_line_count(lines.len())?;
    }
    ensure!(has_text, "it has no text; if it is a scan, run OCR on it first");
    Ok(lines)
}

/// What is drawn on a page, and in its fields and annotations.
fn contents<'a>(page: &'a Page<'a>, cache: &InterpreterCache<'a>) -> Drawn {
    let upright = page.initial_transform(true).to_kurbo();
    let draw = |render_content: RenderContent| {
        let (width, height) = page.render_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let settings = InterpreterSettings { render_content, ..InterpreterSettings::default() };
        let mut drawn = Drawn::default();
        interpret_page(page, &mut Context::new(upright, area, cache, page.xref(), settings), &mut drawn);
        drawn
    };
    let (mut drawn, mut annotations) = (draw(RenderContent::PAGE), draw(RenderContent::ANNOTATIONS).glyphs);
    for field in page.raw().get::<Array>(b"Annots").iter().flat_map(|all| all.filter_iter::<Dict>()) {
        let (Some(text), Some(area)) = (field_value(&field), field.get::<object::Rect>(b"Rect")) else { continue };
        let area = upright.transform_rect_bbox(area.to_kurbo());
        // What a field draws may be out of date, or nothing at all.
        annotations.retain(|glyph| !area.contains(glyph.origin));
        let origin =
            Point::new(area.x0 + 2.0, area.y0 + (area.height() / 2.0 + FIELD_SIZE / 3.0).min(2.0 * FIELD_SIZE));
        let width = area.width().min(text.len() as f64 * FIELD_SIZE / 2.0);
        drawn.glyphs.push(Glyph {
            text: format!(" {text} "),
            origin,
            along: Vec2::new(1.0, 0.0),
            width,
            size: FIELD_SIZE,
        });
    }
    drawn.glyphs.extend(annotations);
    drawn
}

/// The text in a form's field, or the state of its check box. `None` for an empty field or another annotation.
fn field_value(field: &Dict) -> Option<String> {
    field.get::<Name>(b"Subtype").filter(|subtype| &**subtype == b"Widget")?;
    if let Some(state) = field.get::<Name>(b"AS") {
        return Some(if &*state == b"Off" { "[ ]" } else { "[x]" }.into());
    }
    let value = field.get::<object::String>(b"V").or_else(|| field.get::<Dict>(b"Parent")?.get(b"V"))?;
    let text = super::one_line(&encoding_rs::WINDOWS_1252.decode(&value).0);
    (!text.is_empty()).then_some(text)
}

#[derive(Default)]
struct Drawn {
    glyphs: Vec<Glyph>,
    has_picture: bool,
}

impl<'a> Device<'a> for Drawn {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let text = match glyph.as_unicode() {
                Some(BfString::Char(letter)) => letter.into(),
                Some(BfString::String(text)) => text,
                None => char::REPLACEMENT_CHARACTER.into(),
            };
            let advance = match &**glyph {
                font::Glyph::Outline(outline) => outline.advance_width(),
                font::Glyph::Type3(drawing) => drawing.advance_width(),
            };
            let placed: Affine = props.transform * glyph.transform();
            let origin = placed * Point::ZERO;
            let (along, up) = (placed * Point::new(EM, 0.0) - origin, placed * Point::new(0.0, EM) - origin);
            let width = along.length() * advance.map_or(0.5, |units| f64::from(units) / EM);
            if origin.is_finite() && width.is_finite() && up.length().is_normal() {
                self.glyphs.push(Glyph { text, origin, along, width, size: up.length() });
            }
        }
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_picture = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}
