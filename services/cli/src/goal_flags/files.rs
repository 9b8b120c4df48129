//! Text files that a person names in a flag.

use std::path::Path;

use goalpost_host::text_file;

use crate::exit::usage;

pub fn read_text(flag: &str, path: &Path) -> anyhow::Result<String> {
    text_file::read(path).map_err(|cause| usage(format!("{flag} {} cannot be read: {cause}", path.display())))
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
        assert!(read(&vec![b'a'; (1 << 20) + 1]).unwrap_err().contains("1 MiB"));
    }
}
