//! Names, streams, frames and what carries over.

use crate::support::{Folder, succeed};
use pixfuse::io::{self, Format, Metadata, Picture, Resolution, ResolutionUnit};
use pixfuse::{DType, Image};
use std::fs::File;
use std::process::Stdio;

/// One entry: the camera's make is "abc".
const EXIF: &[u8] = b"II*\0\x08\0\0\0\x01\0\x0f\x01\x02\0\x04\0\0\0abc\0\0\0\0\0";

#[test]
fn depth_alpha_and_metadata_carry_over() {
    let folder = Folder::new();
    let mut profile = vec![0; 132];
    profile[16..20].copy_from_slice(b"RGB ");
    let metadata =
        Metadata { orientation: 6, icc_profile: Some(profile), exif: Some(EXIF.to_vec()), ..Metadata::default() };
    let image = Image::from_slice(&[1u16, 300, 40_000, 65_534], (1, 1, 4)).unwrap();
    Picture { image, metadata: metadata.clone() }.write(folder.path("in.png")).unwrap();

    for output in ["out.png", "out.tif", "out.jpg", "out.webp"] {
        folder.pixfuse(&format!("in.png -negate {output}"));
        let kept = folder.read(output).metadata;
        assert_eq!((kept.orientation, &kept.icc_profile), (6, &metadata.icc_profile), "{output}");
        let has_make = kept.exif.is_some_and(|exif| exif.windows(3).any(|word| word == b"abc"));
        assert!(has_make, "{output}");
    }
    assert_eq!(folder.samples("out.png"), [65_534.0, 65_235.0, 25_535.0, 1.0]);
    assert_eq!(folder.samples("out.tif"), folder.samples("out.png"));
}

#[test]
fn floats_stay_unclamped() {
    let folder = Folder::new();
    Picture::from(Image::from_slice(&[-0.5f32, 3.0], (1, 2)).unwrap()).write(folder.path("in.tif")).unwrap();
    folder.pixfuse("in.tif -negate out.tif");
    assert_eq!(folder.samples("out.tif"), [1.5, -2.0]);
}

#[test]
fn the_testcard_needs_no_file() {
    let folder = Folder::new();
    folder.pixfuse("-size 33x20 testcard: -gamma 2 out.png");
    let image = folder.read("out.png").image;
    assert_eq!((image.shape(), image.dtype()), ((20, 33, 3).into(), DType::U8));
}

#[test]
fn quality_is_set_or_inherited() {
    let folder = Folder::new();
    folder.pixfuse("-size 64 testcard: -quality 60 a.jpg");
    folder.pixfuse("a.jpg -negate b.jpg");
    assert_eq!(["a.jpg", "b.jpg"].map(|name| folder.read(name).metadata.jpeg_quality), [Some(60); 2]);
}

#[test]
fn every_frame_is_written() {
    let folder = Folder::new();
    folder.write_row("a.png", 1, &[10]);
    folder.write_row("b.png", 1, &[20]);
    folder.pixfuse("a.png b.png both.tif");
    assert_eq!(folder.frames("both.tif").len(), 2);
    assert!(io::read(folder.path("both.tif")).is_err());

    for command in ["both.tif -negate page.png", "both.tif page%02d.tif", "both.tif[1] last.png"] {
        folder.pixfuse(command);
    }
    let names = ["page-0.png", "page-1.png", "page00.tif", "page01.tif", "last.png"];
    assert_eq!(names.map(|name| folder.samples(name)[0]), [245.0, 235.0, 10.0, 20.0, 20.0]);
}

#[test]
fn standard_streams_take_the_named_format_or_that_of_the_input() {
    let folder = Folder::new();
    folder.write_row("in.bmp", 3, &[1, 2, 3]);
    for (command, format) in [("- -negate -", Format::Bmp), ("bmp:-[0] -negate png:-", Format::Png)] {
        let file = succeed(folder.command(command).stdin(File::open(folder.path("in.bmp")).unwrap()));
        assert_eq!(Format::sniff(&file), Some(format));
        assert_eq!(io::decode(&file, &Default::default()).unwrap()[0].image.to_vec::<u8>().unwrap(), [254, 253, 252]);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    for command in ["testcard: ppm:-", "--help"] {
        let output = Folder::new().command(command).stdout(Stdio::from(writer.try_clone().unwrap())).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn awkward_names_work_in_place() {
    let folder = Folder::new();
    for name in ["été à 10 h.PNG", "photo[1].png", "50%20done.png"] {
        folder.write_row(name, 1, &[10]);
        succeed(folder.command("").args([name, "-negate", name]));
        assert_eq!(folder.samples(name), [245.0]);
    }
    folder.pixfuse("photo[1].png jpg:misnamed.png");
    folder.pixfuse("misnamed.png bare");
    assert_eq!(Format::sniff(&folder.bytes("bare")), Some(Format::Jpeg));
}

/// A photo of two pixels that is shown turned, with a profile whose red is sRGB's green.
fn write_tagged(folder: &Folder) {
    let mut swapped = moxcms::ColorProfile::new_srgb();
    std::mem::swap(&mut swapped.red_colorant, &mut swapped.green_colorant);
    swapped.cicp = None;
    let metadata = Metadata {
        orientation: 8,
        icc_profile: Some(swapped.encode().unwrap()),
        exif: Some(EXIF.to_vec()),
        resolution: Some(Resolution { x: 300.0, y: 300.0, unit: ResolutionUnit::Inch }),
        ..Metadata::default()
    };
    let image = Image::from_slice(&[65_535u16, 0, 0, 0, 0, 65_535], (1, 2, 3)).unwrap();
    Picture { image, metadata }.write(folder.path("in.tif")).unwrap();
}

#[test]
fn a_format_without_tags_gets_the_picture_as_it_is_shown() {
    let folder = Folder::new();
    write_tagged(&folder);
    for output in ["out.bmp", "out.gif", "out.ppm"] {
        folder.pixfuse(&format!("in.tif -depth 8 {output}"));
        assert_eq!(folder.read(output).image.shape(), (2, 1, 3).into(), "{output}");
        assert_eq!(folder.samples(output), [0.0, 0.0, 255.0, 0.0, 255.0, 0.0], "{output}");
    }
}

#[test]
fn stripping_removes_metadata_and_leaves_the_picture_upright() {
    let folder = Folder::new();
    write_tagged(&folder);
    for (edit, keeps_profile) in [("-strip", false), ("-thumbnail 100%", true), ("-strip -auto-orient", false)] {
        for output in ["out.png", "out.tif", "out.jpg", "out.webp"] {
            folder.pixfuse(&format!("in.tif {edit} {output}"));
            let Picture { image, metadata } = folder.read(output);
            assert_eq!((image.shape(), metadata.orientation), ((2, 1, 3).into(), 1), "{edit} {output}");
            assert_eq!((metadata.exif, metadata.icc_profile.is_some()), (None, keeps_profile), "{edit} {output}");
            assert_eq!(metadata.resolution.is_some(), output != "out.webp", "{edit} {output}");
        }
        assert_eq!(folder.read("out.png").image.dtype(), if keeps_profile { DType::U8 } else { DType::U16 });
    }
}

#[test]
fn auto_orient_resets_the_tag_and_gray_loses_a_colour_profile() {
    let folder = Folder::new();
    write_tagged(&folder);
    folder.pixfuse("in.tif -auto-orient -colorspace Gray out.png");
    let Picture { image, metadata } = folder.read("out.png");
    assert_eq!((image.shape(), metadata.orientation, metadata.icc_profile), ((2, 1, 1).into(), 1, None));
    assert!(metadata.exif.is_some());
}

#[test]
fn a_table_reaches_every_frame() {
    let folder = Folder::new();
    folder.write_row("in.png", 1, &[51]);
    folder.write_row("table.png", 1, &[100, 200]);
    folder.pixfuse("in.png in.png table.png -clut out.png");
    assert_eq!(["out-0.png", "out-1.png"].map(|name| folder.samples(name)), [[120.0], [120.0]]);
}
