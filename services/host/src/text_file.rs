//! Text files as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// The file's text with `\n` for line ends, and no blank lines around it. A byte order mark picks UTF-8 or UTF-16.
/// An error gives only the cause.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let size = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(size as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "it is not UTF-8 text; save it as UTF-8");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<_> = text.trim_end().lines().skip_while(|line| line.trim().is_empty()).collect();
    Ok(lines.join("\n"))
}
