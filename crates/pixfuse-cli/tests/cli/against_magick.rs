//! The same command given to `magick` and to us.
//!
//! The cases where we differ on purpose are in `operators`: `-grayscale MS`, `-bilateral-blur` with alpha, HWB and HCL
//! hues that wrap, and `-modulate` on values outside black to white.

use crate::oracle::{OPAQUE, WITH_ALPHA, compare, prepare};
use crate::support::{MAIN_EDITS, mean_and_deviation};
use pixfuse::NoiseKind;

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

#[test]
fn levels_and_thresholds() {
    let Some(folder) = prepare(&[]) else { return };
    let edits = [
        "-level 13%",
        "-level 11%,83%,1.7",
        "-level 9000,51000",
        "-level 77%,19%",
        "-level 50%,50%",
        "-level 21%,78%!",
        "-channel RB +level 13.3%,91%,0.6",
        "+level -23%,141% -negate",
        "+level -30%,130% -gamma 1.7 +level 31%,67%",
        "+level -30%,130% +level 31%,67%,1.4",
        "-threshold 43%",
        "-threshold 30000",
        "-channel RGBA -threshold 40%",
        "-channel G -threshold 55%",
        "-depth 3 -negate -depth 8",
        "-depth 8",
        "-gamma 1.3 -depth 16",
    ];
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png", "gray16.png"], &edits);
}

#[test]
fn fills_tables_and_alpha() {
    let Some(folder) = prepare(&[]) else { return };
    folder.magick("xc:navy xc:#f80 xc:ivory +append PNG24:row.png");
    folder.magick("-size 1x37 gradient:#1234-#fedc PNG32:column.png");
    let edits = [
        "-fill #3a7bd5 -colorize 37",
        "-fill tomato -colorize 11,23%",
        "-channel G -colorize 61,7,100",
        "-fill #1238 -colorize 42 -resize 51%",
        "row.png -clut",
        "column.png -clut",
        "gray16.png -channel RGB -clut",
        "-alpha off",
        "-alpha on -negate -negate",
        "-alpha off -alpha set",
        "-alpha remove",
        "-background gray(20%) -alpha remove",
        "-colorspace Gray",
        "-colorspace sRGB -channel R -negate",
    ];
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png"], &edits);
    compare(&folder, &["rgba8.png"], &["-background rgba(0,90,255,0.3) -alpha remove"]);
}

#[test]
fn colour_spaces_of_linear_files() {
    let Some(folder) = prepare(&["png/basn2c16.png", "png/basn0g08.png"]) else { return };
    compare(&folder, &["basn2c16.png", "basn0g08.png"], &["-colorspace Gray", "-colorspace sRGB"]);
}

#[test]
fn colours() {
    let Some(folder) = prepare(&[]) else { return };
    let listing = folder.magick("-list color");
    let is_known = |line: &&str| line.contains(" SVG") || line.starts_with("gray") || line.starts_with("grey");
    let names = listing.lines().filter(is_known).filter_map(|line| line.split(' ').next());
    // ImageMagick lists these as SVG's, but CSS has no such names.
    let names = names.filter(|name| !["fractal", "freeze", "matte"].contains(name));
    let forms = "#123 #1234 #a1b2c3 #a1b2c3d4 #123456789abc rgb(10,20,30) rgb(10%,20%,35%) rgba(10,20,30,0.4) \
                 srgb(1,2,3) gray(41%) graya(100,0.25) hsl(120,50%,50%) RED";
    let canvases: Vec<_> = names.chain(forms.split_whitespace()).map(|color| format!("xc:{color}")).collect();
    assert!(canvases.len() > 300);
    compare(&folder, &["-size 2x1 xc:"], &[canvases.join(" ")]);
}

#[test]
fn blurs_and_sharpening() {
    let Some(folder) = prepare(&[]) else { return };
    let edits = [
        "-blur 0x1",
        "-blur 0x0.4",
        "-blur 0x30",
        "-blur 2.5x2",
        "-blur 3",
        "-blur 0x0",
        "-gaussian-blur 0x2",
        "-gaussian-blur 1x5",
        "-sharpen 0x1",
        "-sharpen 1.5x3",
        "-channel RGB -sharpen 0x0.6",
        "-unsharp 0x1+0.9+0",
        "-unsharp 0.5x0.5+0.5+0",
    ];
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png"], &edits);
    compare(&folder, &["rgb8.png"], &["-unsharp 0x2", "-unsharp 2x1+1.5+0.02", "-channel B -blur 0x3"]);
}

#[test]
fn resizing() {
    let Some(folder) = prepare(&[]) else { return };
    let sizes = "50x50 50 x50 50x50! 200x20! 140x100! 50x50^ 50^ 50x50> 500x500> 50x50< 170x170< 200x20!> 37% 50%x25% \
                 x50% 1000@ 90000@> 16:9 1:2 50.6x50.6 1x1 131x87 130x87!";
    let edits: Vec<_> = sizes.split_whitespace().map(|size| format!("-resize {size}")).collect();
    compare(&folder, &["rgb8.png", "rgba16.png"], &edits);
    let edits =
        ["-thumbnail 70", "-thumbnail 40x40", "-thumbnail 25x25", "-thumbnail 150%", "-resize 60% -sharpen 0x1"];
    compare(&folder, &[OPAQUE, WITH_ALPHA].concat(), &edits);
}

#[test]
fn files_with_palettes_get_the_softer_filter() {
    let Some(folder) = prepare(&[]) else { return };
    let inputs = ["p.png", "p.gif", "p.bmp", "g.jpg", "g.tif", "g.pgm", "gray8.png", "gray16.png"];
    folder.magick("rgb8.png -colors 50 -depth 8 -write PNG8:p.png -write p.gif p.bmp");
    folder.magick("gray8.png -write g.jpg -write g.tif g.pgm");
    let before = ["", "-negate -flop -crop 99x77+1+1 -level 5%", "-gamma 1.2", "-border 1"];
    compare(&folder, &inputs, &before.map(|before| format!("{before} -resize 43%")));
}

#[test]
fn crops_and_pages() {
    let Some(folder) = prepare(&[]) else { return };
    let crops = "40x30+10+5 40x30-10-10 400x300+100+50 x30+3+4 +3+4 -3-4 0x0+5+5 50%x30%+7+0 60x50 50 50% 1:1 3x2@ \
                 3x2+4+6@ 2x2-5-3@ 3x2+4+6@! 500x500";
    let mut edits: Vec<_> = crops.split_whitespace().map(|crop| format!("-crop {crop}")).collect();
    for side in "NorthWest North NorthEast West Center East SouthWest South SouthEast".split(' ') {
        edits.push(format!("-gravity {side} -crop 41x30+3+4"));
    }
    edits.extend(["40x31+0+0", "140x100+9-7", "141x101-9+30"].map(|crop| format!("-gravity Center -crop {crop}")));
    edits.extend(["50%", "1:1", "+3+4"].map(|crop| format!("-gravity SouthEast -crop {crop}")));
    let between = "+repage|-flip|-flop|-rotate 90|-rotate 180|-rotate -90|-resize 150%|-resize 170x80%|-extent 130x60|-border 4|-thumbnail 70|+gravity";
    edits.extend(between.split('|').map(|step| format!("-crop 100x70+10+5 {step} -crop 50x50+13+9")));
    edits.push("-crop 100x70+10+5! -crop 50x50+13+9".into());
    compare(&folder, &["rgb8.png"], &edits);
}

#[test]
fn canvases_and_turns() {
    let Some(folder) = prepare(&[]) else { return };
    let edits = [
        "-extent 150x100",
        "-gravity Center -background none -extent 100x120",
        "-gravity SouthEast -background teal -extent 140x60+3-9",
        "-background rgba(200,0,90,0.4) -gravity North -extent 120%",
        "-extent 20x20+500+0",
        "-gravity Center -extent 1:1",
        "-gravity Center -extent 1:1#",
        "-extent 150x150> -extent x95",
        "-thumbnail 64x64^ -gravity Center -extent 64x64",
        "-border 3",
        "-bordercolor none -border 5x0",
        "-bordercolor gold -border 10%",
        "-border x2 -blur 0x2",
        "+level -30%,130% -bordercolor none -border 2 +level 31%,67%",
        "+level -30%,130% -background none -extent 140x90 +level 31%,67%",
        "+level -30%,130% -border 2 +level 31%,67%",
        "-flip",
        "-flop",
        "-transpose",
        "-transverse",
        "-rotate 90",
        "-rotate -450",
        "-rotate 90> -rotate 90>",
        "-rotate 90<",
        "-resize 50% -rotate 270",
    ];
    compare(&folder, &["rgb8.png", "rgba16.png", "graya8.png"], &edits);
}

#[test]
fn rotation_by_any_angle() {
    let Some(folder) = prepare(&[]) else { return };
    let edits = [
        "-rotate 30",
        "-rotate 45",
        "-rotate -100.5",
        "-rotate 0.3",
        "-background none -rotate 30",
        "-background #d04010 -rotate 200",
        "-background gray(41%) -rotate 7",
        "-resize 50% -rotate 12",
        "-crop 90x60+10+5 -rotate 20 -crop 50x50+13+9",
        "-rotate 33 -gravity Center -crop 50x50+0+0",
    ];
    compare(&folder, &["rgb8.png", "rgba8.png", "gray8.png"], &edits);
}

#[test]
fn every_orientation() {
    let names: Vec<_> = (1..=8).map(|orientation| format!("exif/Portrait_{orientation}.jpg")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let Some(folder) = prepare(&names) else { return };
    let inputs: Vec<_> = names.iter().map(|name| name.trim_start_matches("exif/")).collect();
    compare(&folder, &inputs, &["-auto-orient +repage -crop 300x200+500+400"]);
}

#[test]
fn regions_and_masks() {
    let Some(folder) = prepare(&[]) else { return };
    folder.magick("-size 100x100 radial-gradient:white-navy -depth 8 mask.png");
    let edits = [
        "-region 40x30+10+5 -negate",
        "-region 40x30-10+70 -modulate 80,150 -gamma 2 +region -negate",
        "-gravity Center -region 50% -fill red -colorize 41",
        "-region 40x30+10+5 -gaussian-blur 0x3",
        "-region 40x30+10+5 -region 9x9+0+0 -threshold 50% -flop",
        "-write-mask mask.png -negate +write-mask -gamma 1.4",
        "-write-mask mask.png -flop -gamma 0.6",
    ];
    compare(&folder, &["rgb8.png", "rgb16.png"], &edits);
}

#[test]
fn identify_prints_the_same_columns() {
    let files = "png/basn4a16.png jpeg/32x32x8_cmyk_interleaved.jpg misc/simple.webp misc/alpha_gif_a.gif \
                 tiff-seq/seq-1c-8b-multipage-adeefdcc.tiff tiff-seq/seq-3c-32f-9a471c2b.tiff tiff/rgb-3c-8b.ppm";
    let Some(folder) = prepare(&files.split_whitespace().collect::<Vec<_>>()) else { return };
    let command = format!("identify {}", folder.names().join(" "));
    let columns = |listing: String| -> Vec<Vec<String>> {
        listing.lines().map(|line| line.split(' ').take(5).map(String::from).collect()).collect()
    };
    assert_eq!(columns(folder.pixfuse(&command)), columns(folder.magick(&command)));
    assert!(folder.pixfuse("identify 32x32x8_cmyk_interleaved.jpg").ends_with(" 8-bit CMYK 2716B\n"));
}
