//! Reads and writes EXIF data.
//!
//! A block is never copied: it is rebuilt from the fields that are known to be harmless, so no stray bytes of a
//! preview survive, and the fields that describe the pixels are those of the new file.

use std::io::Cursor;

use exif::experimental::Writer;
use exif::{Context, Field, In, Rational, Tag, Value};

use crate::prepare::Prepared;
use crate::{Metadata, Resolution, ResolutionUnit};

/// What JPEG puts before the TIFF header, and some PNG and WebP writers copy.
const JPEG_PREFIX: &[u8] = b"Exif\0\0";

/// The codes of the ResolutionUnit tag.
const UNITS: [(u16, ResolutionUnit); 3] =
    [(1, ResolutionUnit::None), (2, ResolutionUnit::Inch), (3, ResolutionUnit::Centimeter)];

/// The orientation, resolution and cleaned data of an EXIF block. What cannot be parsed is left out.
pub(crate) fn read(block: Option<&[u8]>) -> Metadata {
    let fields = block.map(parse).unwrap_or_default();
    let value = |tag| fields.iter().find(|field| field.tag == tag).map(|field| &field.value);
    let number = |tag| value(tag)?.get_uint(0);
    let density = |tag| match value(tag)? {
        Value::Rational(values) => values.first().map(Rational::to_f64),
        _ => None,
    };
    let described = describe(
        number(Tag::Orientation),
        density(Tag::XResolution),
        density(Tag::YResolution),
        number(Tag::ResolutionUnit),
    );
    Metadata { exif: serialize(fields.iter().filter(|field| is_carried_over(field))), ..described }
}

/// Interprets the four tags that TIFF and EXIF share.
pub(crate) fn describe(orientation: Option<u32>, x: Option<f64>, y: Option<f64>, unit: Option<u32>) -> Metadata {
    let unit = UNITS.iter().find(|(code, _)| unit == Some((*code).into())).map_or(ResolutionUnit::Inch, |unit| unit.1);
    Metadata {
        orientation: orientation.filter(|value| (1..=8).contains(value)).unwrap_or(1) as u8,
        resolution: x.zip(y).and_then(|(x, y)| Resolution::new(x, y, unit)),
        ..Metadata::default()
    }
}

/// The EXIF block of an output file, if there is anything to say that the file cannot say otherwise.
/// The longest fields are left out until it fits in `max_bytes`.
pub(crate) fn write(frame: &Prepared, format_has_resolution: bool, max_bytes: usize) -> Option<Vec<u8>> {
    let Metadata { exif, omit_exif, resolution, .. } = frame.metadata;
    let is_needed = exif.is_some() || frame.orientation != 1 || (resolution.is_some() && !format_has_resolution);
    let mut fields = (is_needed && !omit_exif).then(|| fields(frame))?;
    fields.sort_by_cached_key(|field| serialize([field]).map(|block| block.len()));
    (1..=fields.len()).rev().filter_map(|count| serialize(&fields[..count])).find(|block| block.len() <= max_bytes)
}

/// The fields to store with a frame.
pub(crate) fn fields(frame: &Prepared) -> Vec<Field> {
    let mut fields =
        frame.metadata.exif.as_deref().filter(|_| !frame.metadata.omit_exif).map(parse).unwrap_or_default();
    fields.retain(is_carried_over);
    for field in &mut fields {
        match field.tag {
            Tag::PixelXDimension => field.value = Value::Long(vec![frame.width]),
            Tag::PixelYDimension => field.value = Value::Long(vec![frame.height]),
            _ => {}
        }
    }
    fields.push(field(Tag::Orientation, Value::Short(vec![frame.orientation.into()])));
    if let Some(Resolution { x, y, unit }) = frame.metadata.resolution {
        let code = UNITS.iter().filter(|known| known.1 == unit).map(|known| known.0);
        fields.push(field(Tag::ResolutionUnit, Value::Short(code.collect())));
        fields.extend([field(Tag::XResolution, rational(x)), field(Tag::YResolution, rational(y))]);
    }
    fields
}

pub(crate) fn field(tag: Tag, value: Value) -> Field {
    Field { tag, ifd_num: In::PRIMARY, value }
}

fn rational(value: f64) -> Value {
    let denom = if value.fract() == 0.0 { 1 } else { 1000 };
    Value::Rational(vec![Rational { num: (value * f64::from(denom)).round() as u32, denom }])
}

/// The fields of the main picture. The thumbnail's are in the next directory.
fn parse(block: &[u8]) -> Vec<Field> {
    let block = block.strip_prefix(JPEG_PREFIX).unwrap_or(block);
    // Only the forgiving reader needs a copy, which for a TIFF is the whole file.
    let mut fields = exif::parse_exif(block).map(|(fields, _)| fields).unwrap_or_else(|_| {
        let parsed = exif::Reader::new().continue_on_error(true).read_raw(block.to_vec());
        let parsed = parsed.or_else(|error| error.distill_partial_result(drop));
        parsed.map(|parsed| parsed.fields().cloned().collect()).unwrap_or_default()
    });
    fields.retain(|field| field.ifd_num == In::PRIMARY);
    fields
}

fn is_carried_over(field: &Field) -> bool {
    match (field.tag, &field.value) {
        (Tag::MakerNote, _) | (_, Value::Unknown(..)) => false,
        // A private tag may hold a JPEG preview.
        (_, Value::Undefined(bytes, _) | Value::Byte(bytes)) if bytes.windows(3).any(|w| w == [0xff, 0xd8, 0xff]) => {
            false
        }
        // The main directory also holds a TIFF's layout and editors' private data. Only its text is about the picture:
        // the ASCII fields, Windows' rating, and Windows' title, comment, author, keywords and subject.
        (Tag(Context::Tiff, number), value) => {
            matches!(value, Value::Ascii(_)) || matches!(number, 0x4746 | 0x4749 | 0x9c9b..=0x9c9f)
        }
        _ => true,
    }
}

/// Gives `None` if there are no fields.
fn serialize<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Option<Vec<u8>> {
    let mut writer = Writer::new();
    fields.into_iter().for_each(|field| writer.push_field(field));
    let mut block = Cursor::new(Vec::new());
    writer.write(&mut block, false).ok().map(|()| block.into_inner())
}
