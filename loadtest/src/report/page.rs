//! The report as one page that needs no script and no network.

use super::{Plot, Report, Table};

const STYLE: &str = include_str!("page.css");

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Report {
    pub fn html(&self) -> String {
        let (title, verdict, class) =
            (escape(&self.title), self.verdict(), if self.passed { "passed" } else { "failed" });
        let plots: String = self.plots.iter().map(Plot::html).collect();
        let tables: String = self.tables.iter().map(Table::html).collect();
        let json = escape(&format!("{:#}", self.json));
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
<h1>{title}</h1>
<p class="{class}">{verdict}</p>
<section>{plots}</section>
<section>{tables}</section>
<details><summary>The scenario and every figure, as JSON</summary><pre>{json}</pre></details>
</html>
"#
        )
    }
}

impl Table {
    fn html(&self) -> String {
        let row = |(index, cells): (usize, &Vec<String>)| {
            let tag = if index == 0 { "th" } else { "td" };
            format!(
                "<tr>{}</tr>\n",
                cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect::<String>()
            )
        };
        format!("<table>\n{}</table>\n", self.0.iter().enumerate().map(row).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_everywhere_and_an_empty_plot_is_drawn() {
        let text = r#""><script>"#;
        let mut report = Report::new(text, true, text);
        report.tables.push(Table::new([text]));
        report.plots.push(Plot { title: text.into(), x_label: "s", lines: vec![(text.into(), Vec::new())] });
        let page = report.html();
        assert!(!page.contains("<script") && !page.contains("NaN"), "{page}");
    }
}
