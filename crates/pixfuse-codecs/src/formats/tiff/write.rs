//! Writes pages as strips, plain or deflated, in the machine's byte order.

use std::borrow::Cow;
use std::io::{Cursor, Write};

use exif::experimental::Writer;
use exif::{Context, Field, In, Tag, Value};
use flate2::{Compression, write::ZlibEncoder};
use tiff::tags::{CompressionMethod, ExtraSamples, PhotometricInterpretation, SampleFormat, Tag as TiffTag};

use crate::exif_block::{self, field};
use crate::prepare::Prepared;
use crate::{Error, Result};

/// Small enough for a reader to stream, large enough for deflate to do well.
const STRIP_BYTES: usize = 1 << 20;

struct Page<'a> {
    fields: Vec<Field>,
    strips: Vec<Cow<'a, [u8]>>,
}

pub(super) fn write(frames: &[Prepared], level: u8) -> Result<Vec<u8>> {
    let count = u16::try_from(frames.len()).map_err(|_| Error::too_large("more than 65535 pages"))?;
    let packed: Vec<_> = frames.iter().map(Prepared::packed).collect();
    let pages = (0..count).zip(frames.iter().zip(&packed));
    let pages = pages.map(|(index, (frame, (bits, rows)))| page(frame, In(index), *bits, rows, level));
    let pages = pages.collect::<Result<Vec<_>>>()?;
    let strips: Vec<Vec<&[u8]>> = pages.iter().map(|page| page.strips.iter().map(AsRef::as_ref).collect()).collect();
    let strip_bytes: usize = strips.iter().flatten().map(|strip| strip.len()).sum();
    u32::try_from(strip_bytes).map_err(|_| Error::too_large("the file would exceed 4 GiB"))?;

    let mut writer = Writer::new();
    pages.iter().flat_map(|page| &page.fields).for_each(|field| writer.push_field(field));
    (0..count).zip(&strips).for_each(|(index, strips)| writer.set_strips(strips, In(index)));
    let mut file = Vec::new();
    file.try_reserve(strip_bytes + STRIP_BYTES).map_err(Error::too_large)?;
    writer.write(&mut Cursor::new(&mut file), cfg!(target_endian = "little")).map_err(Error::unsupported)?;
    Ok(file)
}

fn page<'a>(frame: &Prepared, index: In, bits: u8, rows: &'a [u8], level: u8) -> Result<Page<'a>> {
    let row_bytes = rows.len() / frame.height as usize;
    let rows_per_strip = STRIP_BYTES.div_ceil(row_bytes).min(frame.height as usize);
    let strips = rows.chunks(rows_per_strip * row_bytes).map(|strip| compress(strip, level)).collect::<Result<_>>()?;

    let tag = |tag: TiffTag| Tag(Context::Tiff, tag.to_u16());
    let shorts = |name, value: u16, count| field(tag(name), Value::Short(vec![value; count]));
    let long = |name, value: u32| field(tag(name), Value::Long(vec![value]));
    let compression = if level == 0 { CompressionMethod::None } else { CompressionMethod::Deflate };
    let photometric =
        if frame.channels < 3 { PhotometricInterpretation::BlackIsZero } else { PhotometricInterpretation::RGB };
    let sample_format = if bits == 32 { SampleFormat::IEEEFP } else { SampleFormat::Uint };
    let mut fields = exif_block::fields(frame);
    fields.extend([
        long(TiffTag::ImageWidth, frame.width),
        long(TiffTag::ImageLength, frame.height),
        long(TiffTag::RowsPerStrip, rows_per_strip as u32),
        shorts(TiffTag::BitsPerSample, bits.into(), frame.channels),
        shorts(TiffTag::SampleFormat, sample_format.to_u16(), frame.channels),
        shorts(TiffTag::SamplesPerPixel, frame.channels as u16, 1),
        shorts(TiffTag::Compression, compression.to_u16(), 1),
        shorts(TiffTag::PhotometricInterpretation, photometric.to_u16(), 1),
    ]);
    if frame.channels.is_multiple_of(2) {
        fields.push(shorts(TiffTag::ExtraSamples, ExtraSamples::UnassociatedAlpha.to_u16(), 1));
    }
    fields.extend(
        frame.icc_profile().map(|profile| field(tag(TiffTag::IccProfile), Value::Undefined(profile.to_vec(), 0))),
    );
    fields.iter_mut().for_each(|field| field.ifd_num = index);
    Ok(Page { fields, strips })
}

fn compress(strip: &[u8], level: u8) -> Result<Cow<'_, [u8]>> {
    if level == 0 {
        return Ok(strip.into());
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(level.into()));
    encoder.write_all(strip).and_then(|()| encoder.finish()).map(Cow::Owned).map_err(Error::unsupported)
}
