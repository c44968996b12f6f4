//! The zigzag varints inside a record, and the byte strings that they give the length of.
//! A reader advances its input, and returns `None` if that is cut short or malformed.

#[inline(always)]
pub fn read_i32(input: &mut &[u8]) -> Option<i32> {
    // Like Java, drop what the fifth byte holds beyond 32 bits.
    let zigzag = read_unsigned::<5>(input)? as u32;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline(always)]
pub fn read_i64(input: &mut &[u8]) -> Option<i64> {
    let zigzag = read_unsigned::<10>(input)?;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// Any negative length stands for null.
#[inline(always)]
pub fn read_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(read_i32(input)?) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline(always)]
fn read_unsigned<const MAX_BYTES: usize>(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..MAX_BYTES {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn write(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub fn write_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    write(out, length_of(bytes));
    out.extend_from_slice(bytes.unwrap_or_default());
}

pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

pub fn nullable_size(bytes: Option<&[u8]>) -> usize {
    size(length_of(bytes)) + bytes.map_or(0, <[u8]>::len)
}

fn length_of(bytes: Option<&[u8]>) -> i64 {
    bytes.map_or(-1, |bytes| bytes.len() as i64)
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_on_each_side_of_every_width_come_back() {
        let powers = (0..63).map(|bit| 1_i64 << bit);
        let edges = powers.flat_map(|power| [power - 1, power, -power, -power - 1]);
        for value in edges.chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            write(&mut bytes, value);
            assert_eq!(bytes.len(), size(value));
            assert_eq!(read_i64(&mut &bytes[..]), Some(value));
            assert_eq!(read_i64(&mut &bytes[..bytes.len() - 1]), None);
            if let Ok(narrow) = i32::try_from(value) {
                assert_eq!(read_i32(&mut &bytes[..]), Some(narrow));
            }
        }
    }

    #[test]
    fn padding_is_read_up_to_the_width_of_the_type() {
        let padded = |size: usize| [vec![0x80; size - 1], vec![0]].concat();
        assert_eq!(read_i32(&mut &padded(5)[..]), Some(0));
        assert_eq!(read_i32(&mut &padded(6)[..]), None);
        assert_eq!(read_i64(&mut &padded(10)[..]), Some(0));
        assert_eq!(read_i64(&mut &padded(11)[..]), None);
    }
}
