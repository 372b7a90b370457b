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
