//! Decimal numbers, read and written without floating point.

const MAX_DIGITS: usize = 24;

/// `digits` × 10^`exponent`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal {
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Splits `1.5Mbit/s` or `1e-3` into the number and what follows it.
    pub(crate) fn split(word: &str) -> Option<(Self, &str)> {
        let (mantissa, rest) =
            word.split_at(word.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(word.len()));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if whole.len() + fraction.len() > MAX_DIGITS {
            return None;
        }
        let digits = format!("{whole}{fraction}").parse().ok()?;
        let (exponent, rest) = split_exponent(rest).unwrap_or((0, rest));
        Some((Self { digits, exponent: i32::from(exponent) - fraction.len() as i32 }, rest))
    }

    pub(crate) fn is_zero(self) -> bool {
        self.digits == 0
    }

    pub(crate) fn is_whole(self) -> bool {
        self.exponent >= 0 || self.digits.is_multiple_of(power_of_ten(self.exponent))
    }

    /// The nearest whole number to `self` × `unit`, saturating.
    pub(crate) fn times(self, unit: u64) -> u64 {
        let (product, power) = (self.digits.saturating_mul(unit.into()), power_of_ten(self.exponent));
        let value =
            if self.exponent >= 0 { product.saturating_mul(power) } else { product.saturating_add(power / 2) / power };
        value.try_into().unwrap_or(u64::MAX)
    }
}

fn power_of_ten(exponent: i32) -> u128 {
    10u128.saturating_pow(exponent.unsigned_abs())
}

fn split_exponent(text: &str) -> Option<(i8, &str)> {
    let signed = text.strip_prefix(['e', 'E'])?;
    let rest = signed.strip_prefix(['+', '-']).unwrap_or(signed).trim_start_matches(|c: char| c.is_ascii_digit());
    Some((signed[..signed.len() - rest.len()].parse().ok()?, rest))
}

/// `value` ÷ `unit` exactly, where `unit` is a power of ten, without trailing zeros.
pub(crate) fn decimal_text(value: u64, unit: u64) -> String {
    let text = format!("{}.{:0width$}", value / unit, value % unit, width = unit.ilog10() as usize);
    text.trim_end_matches('0').trim_end_matches('.').into()
}
