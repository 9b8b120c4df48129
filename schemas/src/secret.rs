//! References to secrets, so that settings name a key without holding it.

enum Reference<'a> {
    Env(&'a str),
    File(&'a str),
}

// The error never quotes the text, which may be a key that was pasted by mistake.
fn parse(reference: &str) -> Result<Reference<'_>, String> {
    match reference.split_once(':') {
        Some(("env", name)) if !name.is_empty() && !name.contains(['=', '\0']) => Ok(Reference::Env(name)),
        Some(("file", path)) if !path.is_empty() && !path.contains('\0') => Ok(Reference::File(path)),
        _ => Err("must be `env:NAME` or `file:PATH`, never the secret itself".to_owned()),
    }
}

/// Checks the form of a reference, but not that the secret exists on this machine.
pub fn check(reference: &str) -> Result<(), String> {
    parse(reference).map(drop)
}

/// Reads the secret, without the byte order mark and line end that editors add.
pub fn read(reference: &str) -> Result<String, String> {
    let text = match parse(reference)? {
        Reference::Env(name) => std::env::var(name).map_err(|_| format!("{name} is not set"))?,
        Reference::File(path) => {
            std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?
        }
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{reference} is empty")),
        secret => Ok(secret.to_owned()),
    }
}
