//! Reads the pages that the codec lacks: those of unusual depth, and those in tiles of separate planes.
//!
//! Each strip or tile is handed to the codec as a small gray TIFF of its own, so it still does the decompressing.

use std::io::Cursor;

use exif::experimental::Writer;
use exif::{Context, In, Value};
use tiff::decoder::ChunkType;
use tiff::tags::{PhotometricInterpretation as Photometric, Tag};

use super::page::{self, Decoder, Page, number};
use crate::exif_block::field;
use crate::sample::zeroed;
use crate::{Error, Result};

pub(super) fn is_needed(decoder: &mut Decoder, page: &Page) -> bool {
    let is_usual = match page.stored_bits {
        1 | 2 | 4 => page.stored_channels < 3,
        bits => is_whole(bits),
    };
    !is_usual || page.planes > 1 && decoder.get_chunk_type() == ChunkType::Tile
}

fn is_whole(bits: u8) -> bool {
    matches!(bits, 8 | 16 | 32 | 64)
}

/// One plane after another, with each row starting on a byte, as the codec gives them.
pub(super) fn read<T: bytemuck::Pod>(decoder: &mut Decoder, page: &Page) -> Result<Vec<T>> {
    if number(decoder, Tag::SamplesPerPixel).unwrap_or(1) as usize != page.stored_channels {
        return Err(Error::unsupported("extra channels at this depth or layout"));
    }
    let bytes_of =
        |pixels: usize| (pixels * page.stored_channels / page.planes * usize::from(page.stored_bits)).div_ceil(8);
    let (width, height, row_bytes) = (page.info.width, page.info.height, bytes_of(page.info.width));
    let (chunk_width, chunk_height) = decoder.chunk_dimensions();
    let (chunk_width, chunk_height) = (chunk_width as usize, chunk_height as usize);
    let (across, down) = (width.div_ceil(chunk_width), height.div_ceil(chunk_height));
    let chunks = page::chunks(decoder)?;
    if chunks.len() != across * down * page.planes || across > 1 && !chunk_width.is_multiple_of(8) {
        return Err(Error::damaged("its strips or tiles do not cover the page"));
    }
    let mut samples = zeroed::<T>(row_bytes * height * page.planes / size_of::<T>())?;
    let (file, is_tiled) = (*decoder.inner().get_ref(), decoder.get_chunk_type() == ChunkType::Tile);
    for (index, chunk) in chunks.into_iter().enumerate() {
        let (plane, top, left) =
            (index / across / down, index / across % down * chunk_height, index % across * bytes_of(chunk_width));
        let rows = chunk_height.min(height - top);
        let stored =
            decompress(decoder, page, &file[chunk], bytes_of(chunk_width), if is_tiled { chunk_height } else { rows })?;
        let targets =
            bytemuck::cast_slice_mut::<T, u8>(&mut samples).chunks_exact_mut(row_bytes).skip(plane * height + top);
        for (target, source) in targets.zip(stored.chunks_exact(bytes_of(chunk_width))).take(rows) {
            let length = source.len().min(row_bytes - left);
            target[left..][..length].copy_from_slice(&source[..length]);
        }
    }
    Ok(samples)
}

fn decompress(decoder: &mut Decoder, page: &Page, data: &[u8], row_bytes: usize, rows: usize) -> Result<Vec<u8>> {
    let bits = if is_whole(page.stored_bits) { page.stored_bits } else { 8 };
    let kept =
        [Tag::Compression, Tag::Predictor, Tag::SampleFormat].map(|tag| (tag, number(decoder, tag).unwrap_or(1)));
    let described = [
        (Tag::ImageWidth, (row_bytes / usize::from(bits / 8)) as u32),
        (Tag::ImageLength, rows as u32),
        (Tag::RowsPerStrip, rows as u32),
        (Tag::BitsPerSample, bits.into()),
        (Tag::PhotometricInterpretation, (page.photometric != Photometric::WhiteIsZero).into()),
    ];
    let tags = described.into_iter().chain(kept);
    let fields: Vec<_> =
        tags.map(|(tag, value)| field(exif::Tag(Context::Tiff, tag.to_u16()), Value::Long(vec![value]))).collect();
    let (mut writer, mut file, strips) = (Writer::new(), Cursor::new(Vec::new()), [data]);
    fields.iter().for_each(|field| writer.push_field(field));
    writer.set_strips(&strips, In::PRIMARY);
    writer.write(&mut file, decoder.inner().get_ref()[0] == b'I').map_err(Error::damaged)?;
    let mut stored = zeroed(row_bytes * rows)?;
    page::open(file.get_ref())?.read_image_bytes(&mut stored)?;
    Ok(stored)
}
