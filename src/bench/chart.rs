//! Throughput against depth, as an SVG with one panel for prefill and one for decode.

use super::Measurement;
use std::fmt::Write;

const PANEL: [f64; 2] = [420.0, 300.0];
/// Left, top, right and bottom.
const MARGIN: [f64; 4] = [56.0, 36.0, 24.0, 48.0];
const LEGEND_LINE: f64 = 20.0;
/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];

type Rate = fn(&Measurement) -> Option<f64>;

pub fn draw(measurements: &[Measurement]) -> String {
    let mut series: Vec<(String, Vec<&Measurement>)> = Vec::new();
    for point in measurements {
        let label = format!(
            "{}, {}, prompt of {}",
            point.model,
            crate::units::count(point.threads, "thread"),
            point.prompt_tokens
        );
        match series.iter_mut().find(|(other, _)| *other == label) {
            Some((_, points)) => points.push(point),
            None => series.push((label, vec![point])),
        }
    }
    series.iter_mut().for_each(|(_, points)| points.sort_by_key(|point| point.depth));

    let (width, height) = (2.0 * PANEL[0], PANEL[1] + LEGEND_LINE * (series.len() as f64 + 0.5));
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" "#
    );
    svg += "font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n";
    let panels: [(&str, Rate); 2] =
        [("Prefill", |point| point.prefill_tokens_per_second), ("Decode", |point| point.decode_tokens_per_second)];
    for (index, (title, rate)) in panels.into_iter().enumerate() {
        let _ = writeln!(svg, r#"<g transform="translate({})">"#, index as f64 * PANEL[0]);
        svg += &panel(title, rate, measurements, &series);
        svg += "</g>\n";
    }
    for (index, (label, _)) in series.iter().enumerate() {
        let (x, y) = (MARGIN[0], PANEL[1] + LEGEND_LINE * (index as f64 + 0.5));
        let label = label.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, " ");
        let _ = writeln!(
            svg,
            r#"<path d="M{x} {y}h28" {}/><text x="{}" y="{y}" dy="4">{label}</text>"#,
            stroke(index),
            x + 36.0
        );
    }
    svg + "</svg>\n"
}

fn panel(title: &str, rate: Rate, all: &[Measurement], series: &[(String, Vec<&Measurement>)]) -> String {
    let [left, top, right, bottom] = [MARGIN[0], MARGIN[1], PANEL[0] - MARGIN[2], PANEL[1] - MARGIN[3]];
    let depths = ticks(all.iter().map(|point| point.depth as f64).fold(5.0, f64::max));
    let rates = ticks(all.iter().filter_map(rate).fold(5.0, f64::max));
    let x = |depth: f64| left + (right - left) * depth / depths[depths.len() - 1];
    let y = |rate: f64| bottom - (bottom - top) * rate / rates[rates.len() - 1];

    let mut svg = format!("<text x=\"{left}\" y=\"20\" font-weight=\"bold\">{title}, tokens a second</text>\n");
    let _ = writeln!(
        svg,
        r#"<text x="{}" y="{}" text-anchor="middle">tokens already in the context</text>"#,
        left.midpoint(right),
        bottom + 36.0
    );
    for rate in &rates {
        let (y, x) = (y(*rate), left - 8.0);
        let _ = writeln!(
            svg,
            r##"<path d="M{left} {y:.1}H{right}" stroke="#ddd"/><text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{rate}</text>"##
        );
    }
    for depth in &depths {
        let _ =
            writeln!(svg, r#"<text x="{:.1}" y="{}" text-anchor="middle">{depth}</text>"#, x(*depth), bottom + 18.0);
    }
    for (index, (_, points)) in series.iter().enumerate() {
        let points: Vec<_> = points.iter().filter_map(|point| Some((x(point.depth as f64), y(rate(point)?)))).collect();
        let line: String = points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        let _ = writeln!(svg, r#"<polyline points="{line}" fill="none" {}/>"#, stroke(index));
        for (x, y) in points {
            let _ =
                writeln!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{}"/>"#, COLOURS[index % COLOURS.len()]);
        }
    }
    svg
}

/// Once the colours are used up, dashes tell the lines apart.
fn stroke(index: usize) -> String {
    let (colour, gap) = (COLOURS[index % COLOURS.len()], 3 * (index / COLOURS.len()));
    format!(r#"stroke="{colour}" stroke-width="2" stroke-dasharray="6 {gap}""#)
}

/// At most seven round numbers, from zero to just past `largest`.
fn ticks(largest: f64) -> Vec<f64> {
    let magnitude = 10f64.powf((largest / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|step| largest <= 6.0 * step * magnitude).unwrap_or(10.0) * magnitude;
    (0..=(largest / step).ceil() as usize).map(|index| index as f64 * step).collect()
}
