//! Durations, counts and money, as people write them.

/// The value of a limit, where `None` lifts it.
pub type Limit<T> = Option<T>;

type Parsed<T> = Result<T, String>;

/// Lets a parser also take `none`.
pub fn limit<T>(parse: fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Limit<T>> + Clone {
    move |text| match text.trim().to_lowercase().as_str() {
        "none" | "off" | "unlimited" => Ok(None),
        _ => parse(text).map(Some),
    }
}

/// Whole seconds, rounded up, from `90s`, `1.5h` or `1h 30m`.
pub fn seconds(text: &str) -> Parsed<u64> {
    // To the library, `5M` is five months.
    let duration = humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "write a number with its unit, such as 90s, 45m, 3h or 1h30m")?;
    positive(duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into()))
}

/// A whole number from `12`, `1,500,000`, `1_500_000`, `500k` or `1.5m`.
pub fn count(text: &str) -> Parsed<u64> {
    /// Up to here an `f64` holds every whole number.
    const LARGEST: f64 = 9e15;
    let text = text.trim().to_lowercase();
    let scaled =
        [('k', 1e3), ('m', 1e6), ('b', 1e9)].into_iter().find_map(|(unit, by)| Some((text.strip_suffix(unit)?, by)));
    let (digits, scale) = scaled.unwrap_or((&text, 1.0));
    let value = decimal(digits).filter(|_| scaled.is_some() || !digits.contains('.')).map(|value| value * scale);
    let whole = value.filter(|value| (value - value.round()).abs() < 1e-3 && *value <= LARGEST);
    positive(whole.ok_or("write a whole number, such as 20, 500k or 1.5m")?.round() as u64)
}

/// US dollars from `5`, `$2.50` or `1,000 USD`.
pub fn dollars(text: &str) -> Parsed<f64> {
    let text = text.trim().to_lowercase();
    let amount = decimal(text.trim_matches('$').trim_end_matches("usd").trim());
    positive(amount.ok_or("write US dollars with a decimal point, such as 5 or 2.50")?)
}

/// Commas count only between groups of three, so that `2,50` is refused instead of read as 250.
fn decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let grouped = !whole.starts_with("0,") && whole.split(',').skip(1).all(|group| group.len() == 3);
    let digits = format!("{}.{fraction}", whole.replace([',', '_'], ""));
    let plain = digits.chars().all(|c| c.is_ascii_digit() || c == '.');
    digits.parse().ok().filter(|value: &f64| grouped && plain && value.is_finite())
}

fn positive<T: PartialOrd + Default>(value: T) -> Parsed<T> {
    if value > T::default() { Ok(value) } else { Err("it must be more than zero".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, expected) in [
            ("90s", 90),
            ("3h", 10_800),
            ("1h 30m", 5400),
            ("1.5h", 5400),
            ("5M", 300),
            ("2 days", 172_800),
            ("1ms", 1),
        ] {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
        for text in ["90", "", "-1s", "0s", "soon", "99999999999999999999h"] {
            assert!(seconds(text).is_err(), "{text}");
        }
        assert_eq!(limit(seconds)("None"), Ok(None));
    }

    #[test]
    fn counts() {
        for (text, expected) in
            [("7", 7), ("1,500,000", 1_500_000), ("1_000", 1000), ("500K", 500_000), ("1.1m", 1_100_000)]
        {
            assert_eq!(count(text), Ok(expected), "{text}");
        }
        for text in ["0", "-1", "1.5", "1.000", "1,5m", "k", "1e3", "inf", "99999999999999999999"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn money() {
        for (text, expected) in [("5", 5.0), ("$2.50", 2.5), (".5", 0.5), ("1,000 USD", 1000.0)] {
            assert_eq!(dollars(text), Ok(expected), "{text}");
        }
        for text in ["2,50", "0,500", "0", "nan", "-1", "€5", ""] {
            assert!(dollars(text).is_err(), "{text}");
        }
    }
}
