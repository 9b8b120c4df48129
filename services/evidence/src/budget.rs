//! Divides a number of bytes among texts.

/// How many bytes each text gets. Short ones stay whole, and long ones are cut to one length.
///
/// `sizes` come most relevant first. When `room` cannot give each text `least`, the last ones get nothing.
pub fn shares(sizes: impl IntoIterator<Item = usize>, room: usize, least: usize) -> Vec<usize> {
    let mut shares: Vec<usize> = sizes.into_iter().collect();
    if shares.iter().sum::<usize>() <= room {
        return shares;
    }
    let mut needed = 0;
    for share in &mut shares {
        needed += least.min(room).min(*share);
        if needed > room {
            *share = 0;
        }
    }
    let mut ascending: Vec<&mut usize> = shares.iter_mut().filter(|share| **share > 0).collect();
    ascending.sort_by_key(|share| **share);
    let mut left = room;
    for (waiting, share) in (1..=ascending.len()).rev().zip(ascending) {
        *share = (left / waiting).min(*share);
        left -= *share;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_stay_whole_and_the_least_relevant_go() {
        assert_eq!(shares([10, 20], 30, 5), [10, 20]);
        assert_eq!(shares([500, 10, 900], 110, 5), [50, 10, 50]);
        assert_eq!(shares([500, 500, 500, 1], 100, 40), [50, 50, 0, 0]);
        assert_eq!(shares([500, 500], 30, 40), [30, 0]);
    }
}
