//! The Internet checksum's one's-complement sum (RFC 1071).

pub(crate) fn sum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u64::from(u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]));
    fold(bytes.chunks(2).map(word).sum())
}

pub(crate) fn add(terms: &[u16]) -> u16 {
    fold(terms.iter().map(|&term| u64::from(term)).sum())
}

fn fold(mut total: u64) -> u16 {
    while total > 0xffff {
        total = (total & 0xffff) + (total >> 16);
    }
    total as u16
}
