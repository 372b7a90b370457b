//! What carries over beside the pixels, and what must not.

use std::io::Cursor;

use exif::{Field, In, Tag, Value};
use moxcms::{ColorProfile, DataColorSpace, LutDataType, LutStore, LutType, LutWarehouse, Matrix3d, ProfileClass};
use pixfuse_codecs::{Format, Frame, Metadata, PngColor, Resolution, ResolutionUnit};

use crate::support::*;

const TAGGED: [Format; 4] = [Format::Png, Format::Jpeg, Format::Tiff, Format::WebP];

fn written_with(metadata: &Metadata, channels: usize, format: Format) -> Vec<u8> {
    write(&[Frame { metadata: metadata.clone(), ..noise(channels, 8, 8) }], format, Default::default())
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// The version that most profiles in files have.
fn encode_as_version_2(profile: &ColorProfile) -> Vec<u8> {
    let mut bytes = profile.encode().unwrap();
    bytes[8..10].copy_from_slice(&[2, 0x10]);
    // libpng wants the D50 white point to the last bit.
    bytes[68..80].copy_from_slice([0xf6d6u32, 0x1_0000, 0xd32d].map(u32::to_be_bytes).as_flattened());
    bytes
}

fn exif_with_previews() -> Vec<u8> {
    let fields = [
        (Tag::Make, In::PRIMARY, Value::Ascii(vec![b"Pinhole".into()])),
        (Tag::Orientation, In::PRIMARY, Value::Short(vec![3])),
        (Tag::LensModel, In::PRIMARY, Value::Ascii(vec![b"Bottle".into()])),
        (Tag::GPSMapDatum, In::PRIMARY, Value::Ascii(vec![b"WGS-84".into()])),
        (Tag::MakerNote, In::PRIMARY, Value::Undefined(b"a SECRET preview".into(), 0)),
        (Tag::Compression, In::THUMBNAIL, Value::Short(vec![6])),
    ];
    let fields = fields.map(|(tag, ifd_num, value)| Field { tag, ifd_num, value });
    let mut writer = exif::experimental::Writer::new();
    fields.iter().for_each(|field| writer.push_field(field));
    writer.set_jpeg(b"a SECRET thumbnail", In::THUMBNAIL);
    let mut block = Cursor::new(Vec::new());
    writer.write(&mut block, true).unwrap();
    block.into_inner()
}

#[test]
fn exif_carries_over_without_previews() {
    let metadata = Metadata { exif: Some(exif_with_previews()), orientation: 6, ..Metadata::default() };
    for format in TAGGED {
        let file = written_with(&metadata, 3, format);
        assert!(!contains(&file, b"SECRET"), "{format}");
        let again = read(&file).remove(0).metadata;
        assert_eq!(again.orientation, 6, "{format}");
        let exif = again.exif.unwrap();
        assert!([&b"Pinhole"[..], b"Bottle", b"WGS-84"].iter().all(|text| contains(&exif, text)), "{format}");
        if has_magick() {
            assert_eq!(identify(&file, "%[orientation]"), "RightTop", "{format}");
        }
    }
}

#[test]
fn formats_without_an_orientation_tag_get_turned_pixels() {
    if !has_magick() {
        return;
    }
    for orientation in 1..=8 {
        let metadata = Metadata { orientation, ..Metadata::default() };
        let upright = magick("- -auto-orient ppm:-", &written_with(&metadata, 3, Format::Tiff));
        assert_eq!(read(&written_with(&metadata, 3, Format::Ppm)), read(&upright), "orientation {orientation}");
    }
}

#[test]
fn resolution_carries_over() {
    let resolution = Some(Resolution { x: 254.0, y: 127.0, unit: ResolutionUnit::Inch });
    let metric = Some(Resolution { x: 100.0, y: 50.0, unit: ResolutionUnit::Centimeter });
    for format in TAGGED.into_iter().chain([Format::Bmp]) {
        let again = |resolution| {
            read(&written_with(&Metadata { resolution, ..Metadata::default() }, 3, format))
                .remove(0)
                .metadata
                .resolution
        };
        assert_eq!(
            again(resolution),
            if matches!(format, Format::Png | Format::Bmp) { metric } else { resolution },
            "{format}"
        );
        assert_eq!(again(None), None, "{format}");
    }
}

#[test]
fn a_profile_carries_over_only_where_it_fits() {
    let metadata =
        Metadata { icc_profile: Some(encode_as_version_2(&ColorProfile::new_display_p3())), ..Metadata::default() };
    for format in TAGGED.into_iter().chain([Format::Gif]) {
        let file = written_with(&metadata, 3, format);
        assert_eq!(read(&file)[0].metadata.icc_profile, metadata.icc_profile, "{format}");
        if has_magick() {
            assert_eq!(Some(magick("- icc:-", &file)), metadata.icc_profile, "{format}");
        }
    }
    assert!(!contains(&written_with(&metadata, 1, Format::Png), b"iCCP"));
}

#[test]
fn png_colour_chunks_carry_over() {
    let chromaticities = Some([[31270, 32900], [64000, 33000], [21000, 71000], [15000, 6000]]);
    let custom = PngColor { gamma: Some(35000), chromaticities, srgb_intent: None };
    for png_color in [custom, PngColor { srgb_intent: Some(1), ..PngColor::default() }] {
        let file = written_with(&Metadata { png_color, ..Metadata::default() }, 3, Format::Png);
        assert_eq!(read(&file)[0].metadata.png_color, png_color);
    }
}

/// A press whose black ink darkens and whose other inks do nothing, which no plain formula would give.
fn black_only_profile() -> Vec<u8> {
    let ramps = |count| LutStore::Store16([0, u16::MAX].repeat(count));
    let mut profile = ColorProfile::default();
    (profile.color_space, profile.pcs) = (DataColorSpace::Cmyk, DataColorSpace::Lab);
    profile.profile_class = ProfileClass::OutputDevice;
    profile.lut_a_to_b_perceptual = Some(LutWarehouse::Lut(LutDataType {
        num_input_channels: 4,
        num_output_channels: 3,
        num_clut_grid_points: 2,
        matrix: Matrix3d::IDENTITY,
        num_input_table_entries: 2,
        num_output_table_entries: 2,
        input_table: ramps(4),
        clut_table: LutStore::Store16([0xff00, 0x8000, 0x8000, 0, 0x8000, 0x8000].repeat(8)),
        output_table: ramps(3),
        lut_type: LutType::Lut16,
    }));
    encode_as_version_2(&profile)
}

#[test]
fn a_cmyk_profile_is_applied_and_dropped() {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut file).unwrap();
    let mut page = encoder.new_image::<tiff::encoder::colortype::CMYK8>(2, 1).unwrap();
    page.encoder().write_tag(tiff::tags::Tag::IccProfile, &black_only_profile()[..]).unwrap();
    page.write_data(&[255, 0, 0, 0, 0, 255, 0, 128]).unwrap();
    let frames = read(file.get_ref());
    assert_eq!(frames[0].metadata.icc_profile, None);
    // Half black is L* = 49.8, which is 118.4 in sRGB. The engine interpolates a table, hence one level of slack.
    assert_close("CMYK", &rgba16(&frames), &[255, 255, 255, 255, 118, 118, 118, 255].map(|level| level * 257), 257);
}

#[test]
fn a_tiff_preview_is_not_a_page() {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut file).unwrap();
    for (gray, is_reduced) in [(10, false), (20, true), (30, false)] {
        let mut page = encoder.new_image::<tiff::encoder::colortype::Gray8>(1, 1).unwrap();
        page.encoder().write_tag(tiff::tags::Tag::NewSubfileType, u32::from(is_reduced)).unwrap();
        page.write_data(&[gray]).unwrap();
    }
    let samples: Vec<_> = read(file.get_ref()).into_iter().map(|frame| frame.samples).collect();
    assert_eq!(samples, [vec![10], vec![30]].map(pixfuse_codecs::Samples::U8));
}

#[test]
fn exif_too_long_for_jpeg_never_spoils_the_file() {
    let comment = Field { tag: Tag::UserComment, ifd_num: In::PRIMARY, value: Value::Undefined(vec![7; 70_000], 0) };
    let mut writer = exif::experimental::Writer::new();
    writer.push_field(&comment);
    let mut block = Cursor::new(Vec::new());
    writer.write(&mut block, true).unwrap();
    let metadata = Metadata { exif: Some(block.into_inner()), orientation: 8, ..Metadata::default() };
    assert_eq!(read(&written_with(&metadata, 3, Format::Jpeg))[0].metadata.orientation, 8);
}
