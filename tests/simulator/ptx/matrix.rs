//! `mma.sync` with 16 rows and 8 columns, on 16-bit numbers.

use std::array;

use super::warp::{LANES, Register};

/// The fragments are laid out as in "Matrix Fragments for mma.m16n8k16 with floating point type" of the PTX manual.
/// Four lanes share a row of A and D and a column of B. gpucheck's answer must not depend on this.
pub fn multiply_add(a: &[Register], b: &[Register], c: &[Register]) -> [[f32; LANES]; 4] {
    let (mut rows, mut columns) = ([[0.0; 16]; 16], [[0.0; 16]; 8]);
    for lane in 0..LANES {
        for part in 0..2 {
            let (group, k) = (lane / 4, lane % 4 * 2 + part);
            let number = |register: &Register| half((register[lane] >> (16 * part)) as u16);
            for (position, register) in a.iter().enumerate() {
                rows[group + position % 2 * 8][k + position / 2 * 8] = number(register);
            }
            for (position, register) in b.iter().enumerate() {
                columns[group][k + position * 8] = number(register);
            }
        }
    }
    array::from_fn(|position| {
        array::from_fn(|lane| {
            let (row, column) = (&rows[lane / 4 + position / 2 * 8], &columns[lane % 4 * 2 + position % 2]);
            f32::from_bits(c[position][lane] as u32) + row.iter().zip(column).map(|(a, b)| a * b).sum::<f32>()
        })
    })
}

fn half(bits: u16) -> f32 {
    let (exponent, fraction) = (u32::from(bits >> 10 & 31), f32::from(bits & 1023));
    let significand = if exponent == 0 { 2.0 * fraction } else { 1024.0 + fraction };
    let magnitude = if exponent == 31 { f32::NAN } else { significand * (1_u32 << exponent) as f32 / (1 << 25) as f32 };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_element_of_each_meets_in_one_element_of_the_product() {
        let (mut a, mut b) = ([[0; LANES]; 4], [[0; LANES]; 2]);
        // 3 in row 9 and column 11 of A, and -2 in row 11 and column 5 of B.
        a[3][5] = 0x4200 << 16;
        b[1][21] = 0xc000 << 16;
        let mut expected = [[0.0; LANES]; 4];
        expected[3][6] = -6.0;
        assert_eq!(multiply_add(&a, &b, &[[0; LANES]; 4]), expected);
    }
}
