//! Chooses the parts of the diff to show.

use std::fmt::Write;

use goalpost_schemas::Owner;
use goalpost_schemas::internal::BriefItem;
use goalpost_schemas::text::{clip, one_line};

use super::frame::{HEADING_BYTES, Section};
use crate::budget::shares;
use crate::diff::{self, FileDiff, split_before};
use crate::{HashSet, tamper};

const LEAST_FILE_BYTES: usize = 2000;
const LEAST_HUNK_BYTES: usize = 800;
const MAX_LIST_BYTES: usize = 4000;
/// Enough for a note of how many hunks or files are left out.
const NOTE_BYTES: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    HasFinding,
    NamedByUser,
    Code,
    Other,
    Bulk,
}

/// The whole diff if it fits. Otherwise its most relevant files, and the names of those that are cut or missing.
pub fn fit<'a>(diff: &'a str, items: &[BriefItem], room: usize) -> Vec<Section<'a>> {
    if diff.trim_start().is_empty() {
        return vec![Section::new("no file has changed", "")];
    } else if diff.len() + HEADING_BYTES <= room {
        return vec![Section::new("diff", diff)];
    }
    let ranked = ranked(diff, items);
    let list_room = (room / 8).min(MAX_LIST_BYTES);
    let mut room = room.saturating_sub(list_room + 2 * HEADING_BYTES);
    let (mut shown, mut missing) = (String::new(), Vec::new());
    let mut rest: usize = ranked.iter().map(|(_, file)| file.text.len()).sum();
    for tier in ranked.chunk_by(|a, b| a.0 == b.0) {
        let sizes = || tier.iter().map(|(_, file)| file.text.len());
        rest -= sizes().sum::<usize>();
        // One large file must not crowd out all that is less relevant.
        let shares = shares(sizes(), room - rest.min(room / 4), LEAST_FILE_BYTES);
        for ((_, file), share) in tier.iter().zip(shares) {
            let before = shown.len();
            write_file(&mut shown, file, items, share);
            room -= shown.len() - before;
            if share < file.text.len() {
                missing.push((file, shown.len() > before));
            }
        }
    }
    vec![Section::new("diff, in part", shown), Section::new("left out of the diff", list(&missing, list_room))]
}

fn ranked<'a>(diff: &'a str, items: &[BriefItem]) -> Vec<(Relevance, FileDiff<'a>)> {
    let users = items.iter().filter(|item| item.owner == Owner::User);
    let words = users.flat_map(|item| item.text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
    let named: HashSet<&str> = words.map(|word| word.trim_end_matches('.')).collect();
    let relevance = |file: &FileDiff| match file.path() {
        _ if items.iter().any(|item| is_about(item, file)) => Relevance::HasFinding,
        path if tamper::is_bulk(path) => Relevance::Bulk,
        path if path.rsplit('/').next().is_some_and(|name| named.contains(name)) => Relevance::NamedByUser,
        path if tamper::Language::of(path).is_some() => Relevance::Code,
        _ => Relevance::Other,
    };
    let mut ranked: Vec<_> = diff::files(diff).into_iter().map(|file| (relevance(&file), file)).collect();
    ranked.sort_by_key(|(relevance, _)| *relevance);
    ranked
}

fn is_about(item: &BriefItem, file: &FileDiff) -> bool {
    item.path.as_ref().is_some_and(|path| file.paths().any(|side| side == path))
}

/// Writes at most `room` bytes. Hunks that a finding quotes are the last to go.
fn write_file(shown: &mut String, file: &FileDiff, items: &[BriefItem], room: usize) {
    if file.text.len() <= room {
        return shown.push_str(file.text);
    }
    let Some(room) = room.checked_sub(file.header().len() + NOTE_BYTES) else { return };
    let findings = items.iter().filter(|item| is_about(item, file));
    let quotes: Vec<&str> = findings.filter_map(|finding| tamper::first_quote(&finding.text)).collect();
    let mut hunks: Vec<(usize, &str)> = split_before(file.hunks, "\n@@ ").enumerate().collect();
    hunks.sort_by_cached_key(|(_, hunk)| !quotes.iter().any(|quote| hunk.contains(quote)));
    let shares = shares(hunks.iter().map(|(_, hunk)| hunk.len()), room, LEAST_HUNK_BYTES);
    let mut kept: Vec<_> = hunks.iter().zip(shares).filter(|(_, share)| *share > 0).collect();
    kept.sort_unstable_by_key(|((place, _), _)| *place);
    shown.push_str(file.header());
    shown.extend(kept.iter().map(|((_, hunk), share)| clip(hunk, *share)));
    if kept.len() < hunks.len() {
        let _ = writeln!(shown, "[{} hunks left out]", hunks.len() - kept.len());
    }
}

fn list(missing: &[(&FileDiff, bool)], room: usize) -> String {
    let mut list = String::new();
    for (listed, (file, is_partly_shown)) in missing.iter().enumerate() {
        let part = if *is_partly_shown { "part" } else { "all" };
        let line = format!("{part} of {} ({} bytes)\n", one_line(file.path(), 200), file.text.len());
        if list.len() + line.len() + NOTE_BYTES > room {
            let _ = writeln!(list, "{} more files", missing.len() - listed);
            break;
        }
        list.push_str(&line);
    }
    list
}
