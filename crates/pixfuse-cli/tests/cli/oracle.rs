//! Inputs for `magick`, and the comparison of its results with ours.

use crate::support::{Folder, skip};
use pixfuse::{DType, magick};
use std::path::Path;
use std::process::Command;

pub const OPAQUE: [&str; 4] = ["rgb8.png", "rgb16.png", "gray8.png", "gray16.png"];
pub const WITH_ALPHA: [&str; 4] = ["rgba8.png", "rgba16.png", "graya8.png", "graya16.png"];

/// A folder with some files of `../shared/images`, and a part of a photo in each layout and depth.
pub fn prepare(shared_files: &[&str]) -> Option<Folder> {
    let shared = std::env::var("PIXFUSE_TEST_SHARED");
    let shared =
        Path::new(shared.as_deref().unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared"))).join("images");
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
pub fn compare(folder: &Folder, inputs: &[&str], edits: &[impl AsRef<str>]) {
    let mut failures = Vec::new();
    for (input, edit) in inputs.iter().flat_map(|input| edits.iter().map(move |edit| (input, edit.as_ref()))) {
        // PAM, because `magick` gives a PNG the smallest layout that holds its pixels.
        folder.pixfuse(&format!("{input} {edit} ours.pam"));
        folder.magick(&format!("-define jpeg:dct-method=islow {input} {edit} theirs.pam"));
        failures.extend(disagreement(folder).map(|how| format!("{input} {edit}: {how}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn disagreement(folder: &Folder) -> Option<String> {
    let [ours, theirs] = ["ours.pam", "theirs.pam"].map(|name| folder.frames(name));
    let layouts = [&ours, &theirs]
        .map(|frames| frames.iter().map(|frame| (magick::size(&frame.image), frame.image.dtype())).collect::<Vec<_>>());
    if layouts[0] != layouts[1] {
        return Some(format!("{:?} is not {:?}", layouts[0], layouts[1]));
    }
    let dtype = ours[0].image.dtype();
    let [ours, theirs] = [ours, theirs].map(|frames| {
        let rgba = frames.iter().map(|frame| magick::with_alpha(&magick::to_rgb(&frame.image)?)?.convert(DType::F32));
        rgba.flat_map(|image| image.unwrap().to_vec::<f32>().unwrap()).collect::<Vec<_>>()
    });
    let gaps = ours.as_chunks::<4>().0.iter().zip(theirs.as_chunks::<4>().0).flat_map(|(a, b)| {
        // Colour counts as far as it shows: where alpha is near 0, dividing by it magnifies the last bit.
        let shown = a[3].max(b[3]) / dtype.white() as f32;
        [0, 1, 2, 3].map(|channel| (a[channel] - b[channel]).abs() * if channel < 3 { shown } else { 1.0 })
    });
    let gaps: Vec<f32> = gaps.filter(|&gap| gap != 0.0).collect();
    let (largest, share) = (gaps.iter().copied().fold(0.0, f32::max), gaps.len() as f64 / ours.len() as f64);
    let differs = largest > 1.0 || share >= 0.001 && dtype == DType::U8;
    differs.then(|| format!("{:.3} % differ, by up to {largest}", share * 100.0))
}
