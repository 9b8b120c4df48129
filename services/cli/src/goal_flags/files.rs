//! Text files that a person names in a flag.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::exit::usage;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// The file's text with `\n` for line ends, and no blank lines around it. A byte order mark picks UTF-8 or UTF-16.
pub fn read_text(flag: &str, path: &Path) -> anyhow::Result<String> {
    let refuse = |cause: &dyn std::fmt::Display| usage(format!("{flag} {} cannot be read: {cause}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > MAX_FILE_BYTES {
        return Err(refuse(&"it is larger than 1 MiB"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(refuse(&"it is not UTF-8 text; save it as UTF-8"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<_> = text.trim_end().lines().skip_while(|line| line.trim().is_empty()).collect();
    Ok(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text("--goal-file", file.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn marked_utf16_is_read_and_indentation_is_kept() {
        let utf16: Vec<u8> = "\u{feff} \r\n  café\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(&utf16).unwrap(), "  café\nb");
    }

    #[test]
    fn other_encodings_and_huge_files_are_refused() {
        assert!(read(b"caf\xe9").unwrap_err().contains("not UTF-8"));
        assert!(read(b"a\0b\0").unwrap_err().contains("not UTF-8"));
        assert!(read(&vec![b'a'; MAX_FILE_BYTES as usize + 1]).unwrap_err().contains("1 MiB"));
    }
}
