//! Draws a query's rows as a chart. The first column runs along the bottom, and each column of numbers is a series.

use crate::tables::{Rows, Value};
use crate::units::brief;
use anyhow::{Result, anyhow, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use jiff::civil::DateTime;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

pub const MOST_POINTS: usize = 50_000;
const MOST_BARS: usize = 120;
const SIZE: (u32, u32) = (960, 600);
const FONT: &str = "sans-serif";
const LABEL_CHARACTERS: usize = 24;
/// How many pixels a character of a label takes, roughly.
const CHARACTER: usize = 7;
/// In seconds.
const YEAR: f64 = 31_556_952.0;
/// Okabe and Ito's, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
];

#[derive(Clone, Copy, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Bars,
    Lines,
    Points,
}

enum Axis {
    Numbers,
    /// As seconds since 1970.
    Times,
    Years,
    /// Each at its index.
    Names(IndexSet<String>),
}

pub struct Chart {
    mark: Mark,
    title: String,
    axis: Axis,
    captions: [String; 2],
    series: IndexMap<String, Vec<(f64, f64)>>,
}

pub fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case("svg") || own.eq_ignore_ascii_case("png"))
}

impl Chart {
    /// A further column of text names the series that its row is in.
    pub fn new(mark: Mark, title: &str, Rows { columns, rows, is_cut, .. }: &Rows) -> Result<Self> {
        ensure!(!is_cut, "it has over {MOST_POINTS} rows; group them");
        let rows = Vec::from_iter(rows.iter().filter(|row| row[0] != Value::Null));
        let has_text = |column: &usize| rows.iter().any(|row| matches!(row[*column], Value::Text(_)));
        let (groups, figures): (Vec<usize>, Vec<usize>) = (1..columns.len()).partition(has_text);
        let axis = if mark != Mark::Bars && !has_text(&0) {
            Axis::Numbers
        } else if mark != Mark::Bars && rows.iter().all(|row| seconds(&row[0]).is_some()) {
            let times = padded(rows.iter().filter_map(|row| seconds(&row[0])));
            if times.end - times.start > 6.0 * YEAR { Axis::Years } else { Axis::Times }
        } else {
            Axis::Names(rows.iter().map(|row| row[0].to_string()).collect())
        };
        let mut series: IndexMap<String, Vec<(f64, f64)>> = IndexMap::new();
        for (row, figure) in rows.iter().flat_map(|row| figures.iter().map(move |figure| (row, *figure))) {
            let x = match &axis {
                Axis::Numbers => row[0].number(),
                Axis::Times => seconds(&row[0]),
                Axis::Years => seconds(&row[0]).map(|seconds| 1970.0 + seconds / YEAR),
                Axis::Names(names) => names.get_index_of(&row[0].to_string()).map(|index| index as f64),
            };
            let mut name = Vec::from_iter(groups.iter().map(|group| row[*group].to_string()));
            name.extend((groups.is_empty() || figures.len() > 1).then(|| columns[figure].clone()));
            let point = x.zip(row[figure].number()).filter(|(x, y)| x.abs() < 1e100 && y.abs() < 1e100);
            point.into_iter().for_each(|point| series.entry(name.join(", ")).or_default().push(point));
        }
        ensure!(!series.is_empty(), "a chart needs a column of labels, and then one of numbers");
        ensure!(series.len() <= COLOURS.len(), "it has over {} series; give fewer columns", COLOURS.len());
        series.values_mut().for_each(|points| points.sort_by(|one, other| one.0.total_cmp(&other.0)));
        let repeats = series.values().any(|points| points.windows(2).any(|pair| pair[0].0 == pair[1].0));
        ensure!(mark == Mark::Points || !repeats, "it has several rows for one {}; group them", columns[0]);
        ensure!(
            mark != Mark::Bars || series.values().flatten().count() <= MOST_BARS,
            "it has over {MOST_BARS} bars; keep the largest"
        );
        let captions =
            [columns[0].clone(), Vec::from_iter(figures.iter().map(|figure| columns[*figure].as_str())).join(", ")];
        Ok(Self { mark, title: title.into(), axis, captions, series })
    }

    /// The bytes of a PNG file if `path` names one, and otherwise of an SVG file.
    pub fn picture(&self, path: &Path) -> Result<Vec<u8>> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| anyhow!("the font is damaged"))?;
        if !path.extension().is_some_and(|own| own.eq_ignore_ascii_case("png")) {
            let mut text = String::new();
            self.draw(SVGBackend::with_string(&mut text, SIZE).into_drawing_area())
                .map_err(|error| anyhow!("{error}"))?;
            return Ok(text.into_bytes());
        }
        let names = if let Axis::Names(names) = &self.axis { Vec::from_iter(names) } else { Vec::new() };
        let mut texts = names.into_iter().chain(self.series.keys()).chain(&self.captions).chain([&self.title]);
        if let Some(text) =
            texts.find(|text| text.contains(|letter| matches!(letter, '\u{590}'..='\u{1dff}' | '\u{2e80}'..)))
        {
            bail!("the built-in font can't write '{text}'; save the chart as SVG");
        }
        let (mut pixels, mut bytes) = (vec![0; (SIZE.0 * SIZE.1 * 3) as usize], Vec::new());
        self.draw(BitMapBackend::with_buffer(&mut pixels, SIZE).into_drawing_area())
            .map_err(|error| anyhow!("{error}"))?;
        let mut encoder = png::Encoder::new(&mut bytes, SIZE.0, SIZE.1);
        encoder.set_color(png::ColorType::Rgb);
        encoder.write_header()?.write_image_data(&pixels)?;
        Ok(bytes)
    }

    fn draw<B: DrawingBackend>(&self, area: DrawingArea<B, Shift>) -> Result<(), DrawingAreaErrorKind<B::ErrorType>> {
        let points = || self.series.values().flatten();
        let heights = padded(points().map(|point| point.1).chain((self.mark == Mark::Bars).then_some(0.0)));
        let (widths, ticks, longest) = match &self.axis {
            Axis::Names(names) => {
                let longest = names.iter().map(|name| label(name).chars().count()).max().unwrap_or(0);
                (-0.6..names.len() as f64 - 0.4, (names.len() + 2).min(50), longest * CHARACTER)
            }
            _ => (padded(points().map(|point| point.0)), 7, 0),
        };
        let is_turned = (longest + CHARACTER) * ticks > SIZE.0 as usize;
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(brief(&self.title, 70).replace(char::is_control, " "), (FONT, 24))
            .margin(20)
            .x_label_area_size(if is_turned { 40 + longest as u32 } else { 55 })
            .y_label_area_size(95)
            .build_cartesian_2d(widths.clone(), heights.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .label_style((FONT, 15))
            .x_labels(ticks)
            .x_label_formatter(&|x| if is_turned { String::new() } else { self.name_at(*x, widths.end - widths.start) })
            .y_label_formatter(&|y| Value::Real(*y).to_string())
            .x_desc(label(&self.captions[0]))
            .y_desc(label(&self.captions[1]))
            .draw()?;
        // The library would centre a turned label on its tick.
        if let (Axis::Names(names), true) = (&self.axis, is_turned) {
            let style = TextStyle::from((FONT, 15).into_font().transform(FontTransform::Rotate90))
                .pos(Pos::new(HPos::Left, VPos::Center));
            for (index, name) in names.iter().enumerate().step_by(names.len().div_ceil(ticks)) {
                let (x, y) = chart.backend_coord(&(index as f64, heights.start));
                area.draw_text(&label(name), &style, (x, y + 10))?;
            }
        }
        let width = 0.8 / self.series.len() as f64;
        for (index, ((name, points), colour)) in self.series.iter().zip(COLOURS).enumerate() {
            let left = index as f64 * width - 0.4;
            let bar = |&(x, y): &(f64, f64)| Rectangle::new([(x + left, 0.0), (x + left + width, y)], colour.filled());
            let drawn = match self.mark {
                Mark::Bars => chart.draw_series(points.iter().map(bar))?,
                Mark::Lines => chart.draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?,
                Mark::Points => {
                    chart.draw_series(points.iter().map(|point| Circle::new(*point, 3, colour.mix(0.7).filled())))?
                }
            };
            drawn
                .label(label(name))
                .legend(move |(x, y)| Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour.filled()));
        }
        if self.series.len() > 1 {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::UpperLeft)
                .background_style(WHITE.mix(0.85))
                .label_font((FONT, 15))
                .draw()?;
        }
        area.present()
    }

    /// The label at `x`, on an axis of that `length`.
    fn name_at(&self, x: f64, length: f64) -> String {
        match &self.axis {
            Axis::Numbers | Axis::Years => Value::Real(x).to_string(),
            Axis::Times => {
                let format = if length > 10.0 * 86_400.0 { "%F" } else { "%m-%d %H:%M" };
                jiff::Timestamp::from_second(x as i64).map(|time| time.strftime(format).to_string()).unwrap_or_default()
            }
            Axis::Names(names) if x > -0.1 && (x - x.round()).abs() < 1e-6 => {
                names.get_index(x.round() as usize).map(|name| label(name)).unwrap_or_default()
            }
            Axis::Names(_) => String::new(),
        }
    }
}

fn label(text: &str) -> String {
    brief(text, LABEL_CHARACTERS).replace(char::is_control, " ")
}

fn seconds(value: &Value) -> Option<f64> {
    let Value::Text(text) = value else { return None };
    Some(text.parse::<DateTime>().ok()?.duration_since(DateTime::new(1970, 1, 1, 0, 0, 0, 0).ok()?).as_secs_f64())
}

/// From the least to the greatest with some room, but not beyond zero.
fn padded(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (least, greatest) =
        values.fold((f64::MAX, f64::MIN), |(least, greatest), own| (own.min(least), own.max(greatest)));
    let room = ((greatest - least) / 25.0).max(if greatest - least > greatest.abs() * 1e-9 {
        0.0
    } else {
        1.0 + greatest.abs() / 100.0
    });
    (if least == 0.0 { 0.0 } else { least - room })..greatest + room
}
