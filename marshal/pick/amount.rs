//! Exact decimal amounts for budgets, so that many small costs add up without rounding errors.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

const PLACES: usize = 6;
/// An amount is kept as a whole number of millionths.
const ONE: u64 = 1_000_000;
const MAX_MILLIONTHS: u64 = 1_000_000_000_000 * ONE;

/// A price or an allowance: an exact decimal to six places, from 0 to 10¹².
///
/// ```
/// use marshal::pick::Amount;
///
/// let tenth: Amount = "0.1".parse()?;
/// assert_eq!(tenth.saturating_add(tenth).saturating_add(tenth), "0.3".parse()?);
/// # Ok::<(), marshal::pick::AmountError>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(u64);

/// Why a number or a text is not a valid [`Amount`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AmountError {
    /// The number is below zero.
    #[error("an amount cannot be negative")]
    Negative,
    /// The text is not a number, or the number is infinite or NaN.
    #[error("an amount is a number such as 3 or 0.25")]
    NotANumber,
    /// The number is above 10¹².
    #[error("an amount is at most 1000000000000")]
    TooLarge,
}

impl Amount {
    /// An amount of zero.
    pub const ZERO: Self = Self(0);

    /// Returns the sum. It saturates, but only far above any valid limit.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// Returns the difference, or zero if `other` is the larger.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Returns the nearest floating-point number.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / ONE as f64
    }

    pub(crate) fn millionths(self) -> u64 {
        self.0
    }

    pub(crate) fn from_millionths(millionths: u64) -> Self {
        Self(millionths)
    }

    /// Parses decimal digits without going through a float, and rounds to six places.
    fn from_digits(whole: &str, fraction: &str) -> Result<Self, AmountError> {
        let mut fraction = fraction.bytes().chain(std::iter::repeat(b'0'));
        let truncated = (whole.bytes().chain(fraction.by_ref().take(PLACES)))
            .try_fold(0_u64, |sum, digit| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        let rounds_up = fraction.next() >= Some(b'5');
        match truncated.and_then(|sum| sum.checked_add(u64::from(rounds_up))) {
            Some(millionths) if millionths <= MAX_MILLIONTHS => Ok(Self(millionths)),
            _ => Err(AmountError::TooLarge),
        }
    }
}

impl From<u32> for Amount {
    fn from(whole: u32) -> Self {
        Self(u64::from(whole) * ONE)
    }
}

impl TryFrom<f64> for Amount {
    type Error = AmountError;

    fn try_from(number: f64) -> Result<Self, AmountError> {
        if !number.is_finite() {
            Err(AmountError::NotANumber)
        } else if number < 0.0 {
            Err(AmountError::Negative)
        } else {
            // A float prints as the shortest decimal that reads back as it, with no exponent. `abs` turns
            // -0 into 0.
            number.abs().to_string().parse()
        }
    }
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let only_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if only_digits && !whole.is_empty() {
            return Self::from_digits(whole, fraction);
        }
        text.parse::<f64>().map_err(|_| AmountError::NotANumber)?.try_into()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{}.{:0PLACES$}", self.0 / ONE, self.0 % ONE);
        out.pad(digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % ONE {
            0 => serializer.serialize_u64(self.0 / ONE),
            _ => serializer.serialize_f64(self.to_f64()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_exactly() {
        for (text, printed) in [
            ("100", "100"),
            ("0", "0"),
            ("0.30000000000000004", "0.3"),
            ("0.0000005", "0.000001"),
            ("1e3", "1000"),
            (".5", "0.5"),
            ("999999999999.999999", "999999999999.999999"),
        ] {
            assert_eq!(text.parse::<Amount>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn refuses_what_is_not_an_amount() {
        for (text, error) in [
            ("-1", AmountError::Negative),
            ("", AmountError::NotANumber),
            ("nan", AmountError::NotANumber),
            ("1,5", AmountError::NotANumber),
            ("1e300", AmountError::TooLarge),
            ("1000000000000.000001", AmountError::TooLarge),
        ] {
            assert_eq!(text.parse::<Amount>(), Err(error), "{text}");
        }
    }
}
