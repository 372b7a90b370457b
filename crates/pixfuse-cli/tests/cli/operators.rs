//! What operators and settings do, against values worked out by hand.

use crate::support::{Folder, mean_and_deviation};

fn result(channels: usize, samples: &[u8], edits: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.write_row("in.png", channels, samples);
    folder.pixfuse(&format!("in.png {edits} out.png"));
    folder.read("out.png").image.to_vec().unwrap()
}

#[test]
fn nothing_is_rounded_or_clamped_between_operators() {
    let ramp: Vec<u8> = (0..=255).collect();
    assert_eq!(result(1, &ramp, "-gamma 0.25 -gamma 4"), ramp);
    // Red passes through 400 before the mean is taken.
    assert_eq!(result(3, &[200, 0, 0], "-define modulate:colorspace=HSB -modulate 200 -grayscale Average"), [133]);
}

#[test]
fn halves_round_up() {
    let pixels: Vec<u8> = (0..255).flat_map(|level| [level, level, level + 1]).collect();
    assert_eq!(result(3, &pixels, "-grayscale Lightness"), (1..=255).collect::<Vec<u8>>());
}

#[test]
fn alpha_is_selected_by_default() {
    assert_eq!(result(2, &[10, 20], "-negate"), [245, 235]);
    assert_eq!(result(2, &[10, 20], "-channel RGB -negate"), [245, 20]);
    assert_eq!(result(4, &[1, 2, 3, 4], "-channel GA -negate +channel -negate"), [254, 2, 252, 4]);
    let alpha_changes = |edits| result(2, &[128; 200], edits).chunks(2).any(|pixel| pixel[1] != 128);
    assert!(alpha_changes("+noise Gaussian"));
    assert!(!alpha_changes("-channel RGB +noise Gaussian"));
}

#[test]
fn operators_reach_only_the_images_before_them() {
    let folder = Folder::new();
    folder.write_row("in.png", 3, &[1, 2, 3]);
    folder.pixfuse("in.png -channel R in.png -negate in.png out.png");
    let expected = [[254.0, 2.0, 3.0], [254.0, 253.0, 252.0], [1.0, 2.0, 3.0]];
    assert_eq!([0, 1, 2].map(|index| folder.samples(&format!("out-{index}.png"))), expected);
}

#[test]
fn noise_is_repeatable_with_a_seed_and_never_drawn_twice() {
    let noisy = |edits| result(1, &[128; 40_000], edits);
    assert_eq!(
        noisy("-seed 7 +noise Gaussian +noise Poisson"),
        noisy("-seed 7 +noise Gaussian +noise Poisson --threads 1")
    );
    assert_ne!(noisy("-seed 7 +noise Gaussian"), noisy("-seed 8 +noise Gaussian"));
    assert_ne!(noisy("+noise Gaussian"), noisy("+noise Gaussian"));

    let twice = noisy("-seed 7 -attenuate 0.5 +noise Gaussian +noise Gaussian -attenuate 9");
    let (_, deviation) = mean_and_deviation(&twice.into_iter().map(f32::from).collect::<Vec<_>>());
    let independent = 0.5 * 5.0 / 64.0 * 255.0 * 2f64.sqrt();
    assert!((deviation / independent - 1.0).abs() < 0.02, "{deviation}");
}

#[test]
fn we_differ_from_magick_on_purpose() {
    assert_eq!(result(3, &[200, 100, 50], "-grayscale MS"), [69]);
    assert_eq!(result(4, &[100; 20], "-bilateral-blur 3"), [100; 20]);
    assert_eq!(result(3, &[255, 0, 0], "-define modulate:colorspace=HWB -modulate 100,100,33.33"), [0, 0, 255]);
}

#[test]
fn a_region_holds_the_full_blur_and_nothing_else_changes() {
    let row = [0, 0, 0, 240, 0, 0, 90];
    let whole = result(1, &row, "-blur 0x1");
    assert_eq!(result(1, &row, "-region 2x1+1+0 -blur 0x1"), [0, whole[1], whole[2], 240, 0, 0, 90]);
    assert_eq!(
        result(3, &[200, 100, 50, 200, 100, 50], "-region 1x1+1+0 -colorspace Gray"),
        [200, 100, 50, 118, 118, 118]
    );
    assert_eq!(result(2, &[10, 20, 30, 40], "-region 1x1+1+0 -negate"), [10, 20, 225, 215]);
}

#[test]
fn transparent_pixels_tint_nothing() {
    let row = [[255, 0, 0, 0], [0, 0, 200, 255]].repeat(4).concat();
    for edits in ["-resize 50%x100%", "-thumbnail 2x1!", "-blur 0x2", "-gaussian-blur 0x2"] {
        assert!(result(4, &row, edits).chunks(4).all(|pixel| pixel[..3] == [0, 0, 200]), "{edits}");
    }
    assert_eq!(result(4, &row, "-channel RGB -blur 0x2")[..8], [0, 0, 200, 0, 0, 0, 200, 255]);
}

#[test]
fn channels_are_gained_only_when_a_colour_needs_them() {
    assert_eq!(result(1, &[9], "-border 1x0"), [223, 9, 223]);
    assert_eq!(result(1, &[9], "-background none -extent 2x1"), [9, 255, 0, 0]);
    assert_eq!(result(1, &[9], "-background red -extent 2x1"), [9, 9, 9, 255, 0, 0]);
    assert_eq!(result(2, &[9, 0], "-background red -alpha remove"), [255, 0, 0]);
    assert_eq!(result(2, &[9, 7], "-alpha off -alpha on"), [9, 255]);
}

#[test]
fn a_crop_that_misses_warns_and_gives_one_clear_pixel() {
    let folder = Folder::new();
    let output = folder.command("-size 9 testcard: -crop 5x5+20+0 out.png").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("misses the image"));
    assert_eq!(folder.samples("out.png"), [255.0, 255.0, 255.0, 0.0]);
}
