//! The same command given to `magick` and to us.
//!
//! The cases where we differ on purpose are in `operators`: `-grayscale MS`, `-bilateral-blur` with alpha, HWB and HCL
//! hues that wrap, and `-modulate` on values outside black to white.

use crate::support::{Folder, MAIN_EDITS, mean_and_deviation, skip};
use pixfuse::{DType, NoiseKind};
use std::path::Path;
use std::process::Command;

const OPAQUE: [&str; 4] = ["rgb8.png", "rgb16.png", "gray8.png", "gray16.png"];
const WITH_ALPHA: [&str; 4] = ["rgba8.png", "rgba16.png", "graya8.png", "graya16.png"];

/// A folder with some files of `../shared/images`, and a part of a photo in each layout and depth.
fn prepare(shared_files: &[&str]) -> Option<Folder> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/images");
    let has_magick = Command::new("magick").arg("-version").output().is_ok();
    if !has_magick || !shared.is_dir() {
        skip(if has_magick { "../shared/images" } else { "ImageMagick's magick" });
        return None;
    }
    let folder = Folder::new();
    for file in shared_files.iter().chain(&["photos/kodak23.png"]).map(Path::new) {
        std::fs::copy(shared.join(file), folder.path(file.file_name()?.to_str()?)).unwrap();
    }
    // Resizing fills the low bits of the 16-bit files.
    let mut command = "kodak23.png -resize 131x87! -strip ( +clone -flop -grayscale Average ) -alpha off \
                       -compose CopyOpacity -composite"
        .to_owned();
    let (gray, opaque) = ("-colorspace Gray", "-alpha off");
    for (name, color_type, edits) in
        [("gray", 0, [gray, opaque]), ("rgb", 2, ["", opaque]), ("graya", 4, [gray, ""]), ("rgba", 6, ["", ""])]
    {
        for depth in [8, 16] {
            command += &format!(
                " ( +clone {} -depth {depth} -define png:color-type={color_type} -define png:bit-depth={depth} \
                 -write {name}{depth}.png +delete )",
                edits.join(" ")
            );
        }
    }
    folder.magick(&(command + " null:"));
    Some(folder)
}

/// Results agree to one level, in under 0.1 % of an 8-bit file.
fn compare(folder: &Folder, inputs: &[&str], edits: &[impl AsRef<str>]) {
    let mut failures = Vec::new();
    for (input, edit) in inputs.iter().flat_map(|input| edits.iter().map(move |edit| (input, edit.as_ref()))) {
        // PAM, because `magick` gives a PNG the smallest layout that holds its pixels.
        folder.pixfuse(&format!("{input} {edit} ours.pam"));
        folder.magick(&format!("{input} {edit} theirs.pam"));
        let (largest, share) = folder.difference("ours.pam", "theirs.pam");
        if largest > 1.0 || share >= 0.001 && folder.read("ours.pam").image.dtype() == DType::U8 {
            failures.push(format!("{input} {edit}: {:.3} % differ, by up to {largest}", share * 100.0));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn tone_and_channels() {
    let Some(folder) = prepare(&[]) else { return };
    let edits = [
        "-negate",
        "-gamma 2.2",
        "-gamma 0.3 -negate -gamma 3",
        "-channel RGB -negate",
        "-channel A -gamma 2 -channel green,Blue -negate +channel -gamma 0.8",
        "-channel R -modulate 90,50 -grayscale Average -negate",
        "-modulate 150,200 -gamma 1.5 -negate",
    ];
    compare(&folder, &[OPAQUE, WITH_ALPHA].concat(), &edits);
}

#[test]
fn grayscale() {
    // These two are tagged as linear.
    let Some(folder) = prepare(&["png/basn2c16.png", "png/basn6a08.png"]) else { return };
    let methods = "Rec709Luma Rec601Luma Rec709Luminance Rec601Luminance Average Brightness Lightness RMS";
    let edits: Vec<_> = methods.split(' ').map(|method| format!("-grayscale {method}")).collect();
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png", "basn2c16.png", "basn6a08.png"], &edits);
}

#[test]
fn modulate() {
    let Some(folder) = prepare(&[]) else { return };
    let mut edits =
        ["110", ",130", "105%x130%", "80/70/166.67", "150,200,20"].map(|by| format!("-modulate {by}")).to_vec();
    for (space, hue) in [("HSB", 140), ("hsv", 30), ("HWB", 100), ("HCL", 100)] {
        edits.push(format!("-define modulate:colorspace={space} -modulate 113,71,{hue}"));
    }
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png", "gray16.png"], &edits);
}

#[test]
fn bilateral_blur() {
    let Some(folder) = prepare(&[]) else { return };
    let windows = ["5", "4", "1", "2x7", "6x3+20", "9x9+30+3", "5,3,20,2", "3x0"];
    compare(&folder, &OPAQUE, &windows.map(|window| format!("-bilateral-blur {window}")));
    compare(&folder, &["rgb8.png"], &["-channel RB -bilateral-blur 5x5+40+2"]);
}

#[test]
fn the_main_command_on_a_photo() {
    let Some(folder) = prepare(&[]) else { return };
    compare(&folder, &["kodak23.png"], &[MAIN_EDITS]);
}

#[test]
fn noise_has_the_same_mean_and_deviation() {
    let Some(folder) = prepare(&[]) else { return };
    folder.magick("-size 400x400 xc:rgba(128,128,128,0.5) PNG64:flat.png");
    for kind in NoiseKind::ALL {
        let edit = format!("flat.png -seed 3 -attenuate 0.7 +noise {kind:?}");
        folder.pixfuse(&format!("{edit} ours.pam"));
        folder.magick(&format!("{edit} theirs.pam"));
        let [ours, theirs] = ["ours.pam", "theirs.pam"].map(|name| mean_and_deviation(&folder.samples(name)));
        let standard_error = theirs.1 / (400.0f64 * 400.0 * 4.0).sqrt();
        assert!((ours.0 - theirs.0).abs() < 5.0 * standard_error, "{kind:?}: {ours:?} and {theirs:?}");
        assert!((ours.1 / theirs.1 - 1.0).abs() < 0.02, "{kind:?}: {ours:?} and {theirs:?}");
    }
}

#[test]
fn results_show_the_same_way_up() {
    let Some(folder) = prepare(&["exif/Portrait_6.jpg"]) else { return };
    folder.magick("Portrait_6.jpg -resize 40x40 -quality 90 small.jpg");
    folder.magick("small.jpg -auto-orient -negate theirs.pam");
    for output in ["out.tif", "out.bmp", "out.ppm"] {
        folder.pixfuse(&format!("small.jpg -negate {output}"));
        folder.magick(&format!("{output} -auto-orient shown.pam"));
        assert!(folder.difference("shown.pam", "theirs.pam").0 <= 1.0, "{output}");
    }
    folder.pixfuse("small.jpg -negate out.jpg");
    assert_eq!(folder.magick("out.jpg -format %[orientation],%Q info:"), "RightTop,90");
}
