//! Many values in one message, each with an attachment that passes through unread.
//!
//! A parcel is two lengths of four bytes each, then a value's JSON, then the attachment, which may hold anything.

use goalpost_schemas::json;
use serde::Serialize;

const LENGTH_BYTES: usize = size_of::<u32>();

pub fn push(message: &mut Vec<u8>, value: &impl Serialize, attachment: &[u8]) {
    let start = message.len();
    let value_start = start + 2 * LENGTH_BYTES;
    message.resize(value_start, 0);
    json::append(message, value);
    // No message comes near 4 GiB.
    let lengths = [message.len() - value_start, attachment.len()].map(|length| (length as u32).to_le_bytes());
    message[start..value_start].copy_from_slice(lengths.as_flattened());
    message.extend_from_slice(attachment);
}

/// Each value's JSON with its attachment, up to the first parcel that is not whole.
pub fn read(mut message: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let mut length = || Some(u32::from_le_bytes(*message.split_off(..LENGTH_BYTES)?.first_chunk()?) as usize);
        let (value, attachment) = (length()?, length()?);
        Some((message.split_off(..value)?, message.split_off(..attachment)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parcels_come_out_as_they_went_in_and_a_cut_one_not_at_all() {
        let mut message = Vec::new();
        push(&mut message, &"a\n", b"\0\n\xff");
        let first = message.len();
        push(&mut message, &2, b"");
        let parcels: Vec<_> = read(&message).collect();
        assert_eq!(parcels, [(&br#""a\n""#[..], &b"\0\n\xff"[..]), (b"2", b"")]);
        assert!((0..message.len()).all(|end| read(&message[..end]).count() == usize::from(end >= first)));
    }
}
