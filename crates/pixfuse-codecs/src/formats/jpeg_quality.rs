//! Estimates the quality setting that made a JPEG, which the file does not store.

use libjpeg_turbo_rs::encode::tables::{
    STD_CHROMINANCE_QUANT_TABLE, STD_LUMINANCE_QUANT_TABLE, quality_scale_quant_table,
};

/// The lowest quality whose standard tables are no coarser than the file's, luma first and in natural order.
pub(super) fn estimate<'a>(tables: impl Iterator<Item = &'a [u16; 64]>) -> Option<u8> {
    let tables: Vec<_> = tables.take(2).copied().collect();
    let (sum, spots) = coarseness(&tables);
    let standard = &[STD_LUMINANCE_QUANT_TABLE, STD_CHROMINANCE_QUANT_TABLE][..tables.len()];
    let fits = |&quality: &u8| {
        let scaled: Vec<_> = standard.iter().map(|table| quality_scale_quant_table(table, quality)).collect();
        let (standard_sum, standard_spots) = coarseness(&scaled);
        standard_sum <= sum || standard_spots < spots
    };
    (1..=100).find(fits).filter(|_| !tables.is_empty())
}

/// The sum of all steps, and of the few that ImageMagick also looks at, so that we agree on cameras' own tables.
fn coarseness(tables: &[[u16; 64]]) -> (u32, u32) {
    let sum = tables.as_flattened().iter().map(|&step| u32::from(step)).sum();
    let spots =
        tables.iter().zip([[2, 53], [0, 63]]).flat_map(|(table, spots)| spots.map(|i| u32::from(table[i]))).sum();
    (sum, spots)
}
