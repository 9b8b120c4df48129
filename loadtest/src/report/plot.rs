//! Line plots, as SVG.

use super::number;
use super::page::escape;

const LEFT: f64 = 64.0;
const TOP: f64 = 10.0;
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 200.0;
/// Okabe and Ito's, which people with any kind of colour vision can tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"];

pub struct Plot {
    pub title: String,
    pub x_label: &'static str,
    /// Each with its name. Both axes start at 0.
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

/// Round values from 0 to at least `highest`.
fn ticks(highest: f64) -> Vec<f64> {
    let highest = if highest > 0.0 { highest } else { 1.0 };
    let magnitude = 10_f64.powf((highest / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|digit| digit * magnitude).into_iter().find(|step| highest <= 5.0 * step);
    let step = step.unwrap_or(10.0 * magnitude);
    (0..=(highest / step).ceil() as u32).map(|index| f64::from(index) * step).collect()
}

fn label(tick: f64) -> String {
    let text = number(tick);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

impl Plot {
    pub(super) fn html(&self) -> String {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let across = ticks(points().map(|(x, _)| *x).fold(0.0, f64::max));
        let up = ticks(points().map(|(_, y)| *y).fold(0.0, f64::max));
        let x = |value: f64| LEFT + WIDTH * value / across[across.len() - 1];
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / up[up.len() - 1]);
        let (mut shapes, mut legend, bottom) = (String::new(), String::new(), TOP + HEIGHT);
        for tick in &up {
            let (y, text) = (y(*tick), label(*tick));
            shapes += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}h{WIDTH}"/>"#);
            shapes += &format!(r#"<text x="{LEFT}" y="{y:.1}" dx="-8" dy="4" text-anchor="end">{text}</text>"#);
        }
        for tick in &across {
            shapes += &format!(r#"<text x="{:.1}" y="{bottom}" dy="18">{}</text>"#, x(*tick), label(*tick));
        }
        shapes += &format!(r#"<text x="{}" y="{bottom}" dy="36">{}</text>"#, LEFT + WIDTH / 2.0, self.x_label);
        for ((name, points), colour) in self.lines.iter().zip(COLOURS.iter().cycle()) {
            let points: Vec<_> = points.iter().map(|point| format!("{:.1},{:.1}", x(point.0), y(point.1))).collect();
            shapes += &format!(r#"<polyline stroke="{colour}" points="{}"/>"#, points.join(" "));
            legend += &format!(r#"<span><i style="background:{colour}"></i>{}</span> "#, escape(name));
        }
        let title = escape(&self.title);
        let svg = format!(r#"<svg viewBox="0 0 510 255" role="img" aria-label="{title}">{shapes}</svg>"#);
        format!("<figure><figcaption>{title}</figcaption>{svg}<p>{legend}</p></figure>\n")
    }
}
