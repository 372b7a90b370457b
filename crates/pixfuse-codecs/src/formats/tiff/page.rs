//! What the directories of a TIFF say about its pages.

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;

use tiff::decoder::{ChunkType, Limits, ifd::Value};
use tiff::tags::{PhotometricInterpretation as Photometric, Tag};

use crate::{Error, FrameInfo, Metadata, Result, exif_block};

/// How many pixels a tile may have beyond those of its page. The codec allocates by the tile.
const MAX_TILE_EXCESS: u64 = 1 << 26;

pub(super) type Decoder<'a> = tiff::decoder::Decoder<Cursor<&'a [u8]>>;

pub(super) struct Page {
    pub directory_index: usize,
    directory_offset: usize,
    pub info: FrameInfo,
    pub photometric: Photometric,
    /// The channels that the codec delivers: inks or palette indices count as they are stored.
    pub stored_channels: usize,
    /// 1 if those are interleaved.
    pub planes: usize,
    pub stored_bits: u8,
    pub is_float: bool,
    pub is_premultiplied: bool,
    /// The strips or tiles, if their bytes are stored with the lowest bit first.
    reversed_chunks: Vec<Range<usize>>,
}

pub(super) fn open(bytes: &[u8]) -> Result<Decoder<'_>> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(bytes.len());
    Ok(Decoder::new(Cursor::new(bytes))?.with_limits(limits))
}

/// The first value of an integer tag.
pub(super) fn number(decoder: &mut Decoder, tag: Tag) -> Option<u32> {
    decoder.find_tag_unsigned_vec(tag).ok()??.first().copied()
}

/// Where in the file the current page's strips or tiles are.
pub(super) fn chunks(decoder: &mut Decoder) -> Result<Vec<Range<usize>>> {
    let (offsets, lengths) = match decoder.get_chunk_type() {
        ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
        ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
    };
    let file_length = decoder.inner().get_ref().len() as u64;
    let range = |(offset, length): (u64, u64)| match offset.saturating_add(length) {
        end if end <= file_length => Ok(offset as usize..end as usize),
        _ => Err(Error::damaged("a strip or tile lies past the end")),
    };
    decoder.get_tag_u64_vec(offsets)?.into_iter().zip(decoder.get_tag_u64_vec(lengths)?).map(range).collect()
}

pub(super) fn list(bytes: &[u8]) -> Result<Vec<Page>> {
    let mut decoder = open(bytes)?;
    let mut pages = vec![describe(&mut decoder, 0)?];
    let mut directory_index = 0;
    while decoder.more_images() {
        decoder.next_image()?;
        directory_index += 1;
        // A reduced copy of a page is a preview, not a page.
        if number(&mut decoder, Tag::NewSubfileType).is_none_or(|kind| kind & 1 == 0) {
            pages.push(describe(&mut decoder, directory_index)?);
        }
    }
    Ok(pages)
}

fn describe(decoder: &mut Decoder, directory_index: usize) -> Result<Page> {
    let (width, height) = decoder.dimensions()?;
    let (tile_width, tile_height) = decoder.chunk_dimensions();
    let excess = (u64::from(tile_width) * u64::from(tile_height)).saturating_sub(u64::from(width) * u64::from(height));
    if decoder.get_chunk_type() == ChunkType::Tile && excess > MAX_TILE_EXCESS {
        return Err(Error::damaged(format!("tiles of {tile_width}x{tile_height} in a page of {width}x{height}")));
    }
    let photometric = Photometric::from_u16(decoder.get_tag_unsigned(Tag::PhotometricInterpretation)?)
        .ok_or_else(|| Error::unsupported("an unknown colour space"))?;
    let stored_channels = match photometric {
        Photometric::RGBPalette => number(decoder, Tag::SamplesPerPixel).unwrap_or(1) as usize,
        _ => decoder.colortype()?.num_samples().into(),
    };
    let channels = match (photometric, stored_channels) {
        (Photometric::BlackIsZero | Photometric::WhiteIsZero, 1 | 2) | (Photometric::RGB, 3 | 4) => stored_channels,
        (Photometric::RGBPalette, 1) | (Photometric::YCbCr, 3) => 3,
        (Photometric::CMYK, 4 | 5) => stored_channels - 1,
        _ => return Err(Error::unsupported(format!("{photometric:?} with {stored_channels} channels"))),
    };
    let stored_bits = number(decoder, Tag::BitsPerSample).unwrap_or(1) as u8;
    let is_palette = photometric == Photometric::RGBPalette;
    let (bits, is_float) = match (number(decoder, Tag::SampleFormat).unwrap_or(1), stored_bits) {
        _ if photometric == Photometric::YCbCr && stored_bits != 8 => {
            return Err(Error::unsupported("YCbCr of other than 8 bits"));
        }
        (1, 1..=8) if is_palette => (8, false),
        (1, 1..=16 | 32) if !is_palette => (stored_bits, false),
        (3, 16 | 32 | 64) if !is_palette => (32, true),
        (2, _) => return Err(Error::unsupported("signed samples")),
        _ => return Err(Error::unsupported(format!("{photometric:?} samples of {stored_bits} bits"))),
    };
    Ok(Page {
        directory_index,
        directory_offset: decoder.ifd_pointer().map_or(0, |pointer| pointer.0 as usize),
        info: FrameInfo { is_cmyk: photometric == Photometric::CMYK, ..FrameInfo::new(width, height, channels, bits) },
        photometric,
        stored_channels,
        planes: if number(decoder, Tag::PlanarConfiguration) == Some(2) { stored_channels } else { 1 },
        stored_bits,
        is_float,
        is_premultiplied: channels.is_multiple_of(2) && number(decoder, Tag::ExtraSamples) == Some(1),
        reversed_chunks: if number(decoder, Tag::FillOrder) == Some(2) { chunks(decoder)? } else { Vec::new() },
    })
}

/// The file, or a copy rid of two things that the codec lacks: reversed bits, and palettes, which are called gray.
pub(super) fn make_readable<'a>(bytes: &'a [u8], pages: &[Page]) -> Result<Cow<'a, [u8]>> {
    let mut file = Cow::Borrowed(bytes);
    let encode = |value: u16| if bytes[0] == b'I' { value.to_le_bytes() } else { value.to_be_bytes() };
    let is_big = bytes[2..4] == encode(43);
    let (count_length, entry_length, value_offset) = if is_big { (8, 20, 12) } else { (2, 12, 8) };
    for page in pages {
        for chunk in &page.reversed_chunks {
            file.to_mut()[chunk.clone()].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        if page.photometric == Photometric::RGBPalette {
            let entry = file.to_mut()[page.directory_offset + count_length..]
                .chunks_exact_mut(entry_length)
                .find(|entry| entry[..2] == encode(Tag::PhotometricInterpretation.to_u16()))
                .ok_or_else(|| Error::damaged("a directory is cut short"))?;
            entry[value_offset..][..2].copy_from_slice(&encode(Photometric::BlackIsZero.to_u16()));
        }
    }
    Ok(file)
}

pub(super) fn read_metadata(decoder: &mut Decoder) -> Metadata {
    let [x, y] = [Tag::XResolution, Tag::YResolution].map(|tag| match decoder.find_tag(tag) {
        Ok(Some(Value::Rational(numerator, denominator))) => Some(f64::from(numerator) / f64::from(denominator)),
        _ => None,
    });
    Metadata {
        icc_profile: decoder.get_tag_u8_vec(Tag::IccProfile).ok(),
        ..exif_block::describe(number(decoder, Tag::Orientation), x, y, number(decoder, Tag::ResolutionUnit))
    }
}
