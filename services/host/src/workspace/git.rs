//! The private git directory. It has no work tree and no index, and git runs in it with none of the user's settings.

use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use goalpost_schemas::text::one_line;

const ATTRIBUTES: &str = include_str!("attributes");
const MAX_COMPLAINT_BYTES: usize = 500;

const SETTINGS: &[&str] = &[
    "user.name=goalpost",
    "user.email=goalpost@localhost",
    "core.abbrev=12",
    "core.compression=1",
    "core.quotePath=false",
    "gc.autoDetach=false",
    "gc.autoPackLimit=20",
    "gc.pruneExpire=1.day.ago",
    // Git has no built-in driver for JavaScript.
    "diff.script.xfuncname=^[ \t]*((export |async |function |class |(describe|it|test)[.(]).*)$",
    // Scripts run with a NUL in a comment, which must not turn them into a summary.
    "diff.script.binary=false",
    "diff.bash.binary=false",
    "diff.php.binary=false",
    "diff.ruby.binary=false",
];

pub struct Git {
    dir: PathBuf,
}

impl Git {
    pub fn open(dir: PathBuf) -> Result<Self> {
        let git = Self { dir };
        let attributes = git.dir.join("info/attributes");
        // Written last, so it also shows that an earlier start finished.
        if !std::fs::read_to_string(&attributes).is_ok_and(|text| text == ATTRIBUTES) {
            git.text(&["init", "--quiet", "--bare", "--template="], "")?;
            std::fs::create_dir_all(git.dir.join("info"))?;
            super::replace_file(&attributes, ATTRIBUTES.as_bytes())?;
        }
        Ok(git)
    }

    /// Runs git while `feed` writes its input and `read` takes its output.
    pub fn stream<T>(
        &self,
        args: &[&str],
        feed: impl FnOnce(&mut dyn Write) -> std::io::Result<()> + Send,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        let mut complaints = tempfile::tempfile()?;
        let mut command = isolated();
        command.env("GIT_DIR", &self.dir).current_dir("/").args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(complaints.try_clone()?);
        let mut child = command.spawn().context("cannot run `git`, which keeps the baseline: install it")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
        let (fed, answer) = std::thread::scope(|threads| {
            let feeder = threads.spawn(|| {
                let mut input = BufWriter::new(input);
                feed(&mut input).and_then(|()| input.flush())
            });
            let answer = read(&mut BufReader::new(output));
            (feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), answer)
        });
        let status = child.wait()?;
        let mut complaint = String::new();
        complaints.rewind()?;
        complaints.read_to_string(&mut complaint).ok();
        let complaint = one_line(&complaint, MAX_COMPLAINT_BYTES);
        let failed = || format!("git failed in {} ({status}): {complaint}", self.dir.display());
        let answer = answer.with_context(failed)?;
        ensure!(status.success(), failed());
        fed?;
        Ok(answer)
    }

    pub fn bytes(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let read = |output: &mut dyn BufRead| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        self.stream(args, |pipe| pipe.write_all(input.as_bytes()), read)
    }

    pub fn text(&self, args: &[&str], input: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, input)?).trim_end().to_owned())
    }
}

/// Asks the user's own repository a question that changes nothing. `None` when `dir` is not in one.
pub fn ask_repository(dir: &Path, args: &[&str]) -> Option<Vec<u8>> {
    let mut command = isolated();
    command.current_dir(dir).envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1")]);
    let output = command.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]).args(args).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// The fields of an answer that git gave with `-z`.
pub fn fields(answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    answer.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

fn isolated() -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1"), ("LC_ALL", "C")]);
    command
}
