//! Lines that stay, a status line that does not, and questions for the person.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use async_trait::async_trait;
use console::style;
use goalpost_host::Person;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use nix::sys::termios::{FlushArg, tcflush};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::sync::Mutex;

use crate::output::{brief, remark};

const SPIN: Duration = Duration::from_millis(120);
/// A person must see all of what they allow.
const MAX_QUESTION_BYTES: usize = 20_000;

pub struct Terminal {
    /// Hidden unless the output is a terminal.
    status: ProgressBar,
    /// Absent when nobody can be asked. Holding it is one's turn to ask.
    keyboard: Option<Mutex<Lines<BufReader<Stdin>>>>,
}

/// Keeps the status line from overwriting what the person types, also if the question is withdrawn.
struct Hushed<'a>(&'a ProgressBar);

impl Terminal {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {wide_msg:.dim}").expect("a valid template");
        let status = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style);
        if !status.is_hidden() {
            status.enable_steady_tick(SPIN);
        }
        let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        Self { status, keyboard: is_attended.then(|| Mutex::new(BufReader::new(tokio::io::stdin()).lines())) }
    }

    /// The run goes on when nobody reads its output.
    pub fn line(&self, line: impl Display) {
        self.status.suspend(|| writeln!(std::io::stdout(), "{line}").ok());
    }

    pub fn warn(&self, text: &str) {
        self.status.suspend(|| remark(format_args!("goalpost: {}", brief(text, 1000))));
    }

    pub fn status(&self, text: impl Into<String>) {
        self.status.set_message(text.into());
    }

    async fn ask(&self, question: String) -> Option<String> {
        let mut keyboard = self.keyboard.as_ref()?.lock().await;
        let _hushed = Hushed::new(&self.status);
        // What was typed before the question is no answer to it.
        tcflush(std::io::stdin(), FlushArg::TCIFLUSH).ok();
        write!(std::io::stderr(), "  {} {question} ", style("?").yellow().bold()).ok();
        let answer = keyboard.next_line().await.ok()??;
        Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
    }
}

#[async_trait]
impl Person for Terminal {
    async fn permits(&self, action: &str) -> bool {
        let action = brief(action, MAX_QUESTION_BYTES);
        if self.keyboard.is_none() {
            self.line(format!("  ! refused, since there is no terminal to ask in: {action}"));
        }
        let answer = self.ask(format!("Allow {action}? [y/N]")).await;
        answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    async fn answers(&self, question: &str, choices: &[String]) -> Option<String> {
        let question = brief(question, MAX_QUESTION_BYTES);
        if self.keyboard.is_none() {
            self.line(format!("  ! unanswered, since there is no terminal to ask in: {question}"));
        }
        let listed: String =
            choices.iter().zip(1..).map(|(choice, n)| format!("\n    {n}. {}", brief(choice, 200))).collect();
        let answer = self.ask(format!("{question}{listed}\n  >")).await?;
        let chosen = answer.parse::<usize>().ok().and_then(|number| choices.get(number.checked_sub(1)?));
        Some(chosen.cloned().unwrap_or(answer))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.status.finish_and_clear();
    }
}

impl<'a> Hushed<'a> {
    fn new(status: &'a ProgressBar) -> Self {
        status.set_draw_target(ProgressDrawTarget::hidden());
        console::Term::stderr().clear_line().ok();
        Self(status)
    }
}

impl Drop for Hushed<'_> {
    fn drop(&mut self) {
        self.0.set_draw_target(ProgressDrawTarget::stdout());
    }
}
