//! Group 3 fax pages, which the `tiff` crate lacks, through the `fax` crate.

use std::convert::Infallible;

use fax::Color;
use fax::decoder::{Group3Decoder, pels};
use tiff::decoder::ChunkType;
use tiff::tags::{PhotometricInterpretation as Photometric, Tag};

use super::page::{Decoder, Page, chunks, number};
use crate::sample::zeroed;
use crate::{Error, Result};

const T4_OPTIONS: Tag = Tag::Unknown(292);

/// An end-of-line code and some padding: the codec expects one after every row, but a strip's last row has none.
const END_OF_LINE: [u8; 4] = [0x00, 0x01, 0xff, 0xff];

/// Decodes a page to 8-bit gray.
pub(super) fn read(decoder: &mut Decoder, page: &Page) -> Result<Vec<u8>> {
    let is_two_dimensional = number(decoder, T4_OPTIONS).is_some_and(|options| options & 1 != 0);
    if is_two_dimensional || decoder.get_chunk_type() == ChunkType::Tile || page.info.channels != 1 {
        return Err(Error::unsupported("two-dimensional, tiled or coloured Group 3 fax"));
    }
    let width = u16::try_from(page.info.width).map_err(|_| Error::too_large("a fax over 65535 pixels wide"))?;
    let paper = if page.photometric == Photometric::WhiteIsZero { u8::MAX } else { 0 };
    let strip_samples = page.info.width * page.info.height.min(decoder.chunk_dimensions().1 as usize);
    let file = *decoder.inner().get_ref();
    let mut gray = zeroed(page.info.sample_count())?;
    for (strip, range) in gray.chunks_mut(strip_samples).zip(chunks(decoder)?) {
        let input = file[range].iter().copied().chain(END_OF_LINE).map(Ok::<_, Infallible>);
        let mut lines = Group3Decoder::new(input).map_err(Error::damaged)?;
        for row in strip.chunks_exact_mut(page.info.width) {
            if lines.advance().is_err() || lines.transitions().last() != Some(&width) {
                return Err(Error::damaged("a fax row has the wrong length"));
            }
            for (sample, color) in row.iter_mut().zip(pels(lines.transitions(), width)) {
                *sample = if color == Color::White { paper } else { !paper };
            }
        }
    }
    Ok(gray)
}
