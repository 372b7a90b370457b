//! Our own options: devices, plans and help.

use crate::support::{Folder, MAIN_EDITS, MAIN_NOISE, skip, succeed};

#[test]
fn every_device_gives_the_same_picture_in_one_pass() {
    let folder = Folder::new();
    folder.pixfuse("-size 203x117 testcard: in.jpg");
    let listing = folder.pixfuse("--list-devices");
    let devices: Vec<&str> = listing.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(devices[0], "cpu");
    if !devices.contains(&"opencl:0") {
        skip("an OpenCL device");
    }
    eprintln!("devices: {devices:?}");

    // Only the bilateral filter may differ between devices, by one level.
    let pointwise = "-modulate 105,130 -channel RB -negate -grayscale Rec709Luminance";
    for (edits, tolerance) in [(MAIN_EDITS, 1.0), (pointwise, 0.0)] {
        let command = format!("in.jpg {edits} {MAIN_NOISE}");
        folder.pixfuse(&format!("{command} default.png"));
        for device in &devices {
            folder.pixfuse(&format!("--device {device} {command} out.png"));
            let (largest, _) = folder.difference("default.png", "out.png");
            assert!(largest <= tolerance, "{device}: {command}: {largest}");

            let plan = folder.pixfuse(&format!("{command} out.png --explain --device={device}"));
            assert!(plan.lines().count() == 1 && plan.starts_with(&format!("pass 1 on {device}:")), "{plan}");
        }
    }
}

#[test]
fn the_option_overrides_the_environment_and_the_cpu_is_the_default() {
    let folder = Folder::new();
    assert!(folder.pixfuse("--explain testcard: out.png").contains("on cpu"));
    let missing = ("PIXFUSE_DEVICE", "opencl:99");
    assert_eq!(folder.command("testcard: out.png").envs([missing]).output().unwrap().status.code(), Some(3));
    succeed(folder.command("--device cpu --explain testcard: out.png").envs([missing]));
    assert!(folder.names().is_empty(), "--explain writes nothing");
}

#[test]
fn tone_curves_on_eight_bits_become_one_table() {
    let folder = Folder::new();
    folder.pixfuse("-size 640x480 testcard: in.ppm");
    let plan = folder.pixfuse("--explain in.ppm -gamma 1.1 -negate -gamma 0.7 out.png");
    assert!(plan.lines().count() == 1 && plan.contains("one table") && !plan.contains("gamma"), "{plan}");
}

#[test]
fn the_first_example_of_the_help_runs() {
    let folder = Folder::new();
    let help = folder.pixfuse("--help");
    folder.pixfuse(help.lines().find_map(|line| line.strip_prefix("  pixfuse ")).unwrap());
    assert_eq!(folder.names(), ["card.png"]);
    assert_eq!(folder.pixfuse("--version"), concat!("pixfuse ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn every_option_gives_the_same_bytes_on_every_device_and_unfused() {
    let folder = Folder::new();
    folder.pixfuse("-size 203x117 testcard: -alpha on -channel A -seed 1 +noise Gaussian in.png");
    folder.pixfuse("-size 5x5 testcard: table.png");
    let listing = folder.pixfuse("--list-devices");
    for edits in [
        "-resize 61% -sharpen 0x1 -level 5%,90%,1.2",
        "-thumbnail 30x30 -background none -gravity Center -extent 40x40 -border 2",
        "-region 90x50+20+10 -blur 0x3 +region -unsharp 0x1 -crop 150x100+9+9 -transverse -depth 5",
        "-background none -rotate 25 -alpha off -background navy -rotate -3",
        "-alpha off -rotate 25",
        "-resize 130% -alpha remove -fill red -colorize 20 -write-mask table.png -threshold 50% table.png -clut",
    ] {
        succeed(folder.command(&format!("in.png {edits} unfused.pam")).env("PIXFUSE_FUSE", "0"));
        for device in listing.lines().filter_map(|line| line.split(' ').next()) {
            folder.pixfuse(&format!("--device {device} in.png {edits} out.pam"));
            assert_eq!(folder.difference("unfused.pam", "out.pam").0, 0.0, "{device}: {edits}");
        }
    }
}

#[test]
fn everyday_edits_take_one_pass() {
    let folder = Folder::new();
    folder.pixfuse("-size 640x480 testcard: in.ppm");
    folder.pixfuse("in.ppm -alpha on in.pam");
    for edits in [
        "-resize 25% -sharpen 0x1",
        "-rotate 90 -resize 50% -unsharp 0x1 -colorspace Gray",
        "-thumbnail 64x64^ -gravity Center -extent 64x64 -border 2",
        "-region 99x99+9+9 -blur 0x5",
    ] {
        for input in ["in.ppm", "in.pam"] {
            let plan = folder.pixfuse(&format!("--explain {input} {edits} out.png"));
            assert_eq!(plan.lines().count(), 1, "{input} {edits}: {plan}");
        }
    }
}
