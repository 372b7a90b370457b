//! A mistake gets one line that names it, and changes no file.

use crate::support::Folder;

#[test]
fn mistakes_are_named_and_leave_nothing_behind() {
    let folder = Folder::new();
    folder.pixfuse("-size 64 testcard: in.png");
    std::fs::write(folder.path("cut.png"), &folder.bytes("in.png")[..200]).unwrap();
    std::fs::write(folder.path("old.png"), "not a picture").unwrap();
    std::fs::create_dir(folder.path("taken-1.png")).unwrap();
    let names = folder.names();

    for (command, status, cause) in [
        ("", 2, "--help"),
        ("in.png", 2, "an input and an output"),
        ("in.png -negate", 2, "no output"),
        ("in.png -gamma", 2, "-gamma needs a value"),
        ("in.png -gamma old.png", 2, "expected a number"),
        ("in.png -gamma 0 old.png", 2, "-gamma 0"),
        ("in.png -gamma nan old.png", 2, "'nan'"),
        ("-negate in.png old.png", 2, "no image yet"),
        ("missing.png -swirl 90 old.png", 2, "'-swirl'"),
        ("in.png +negate old.png", 2, "'+negate'"),
        ("in.png ( in.png ) old.png", 2, "'('"),
        ("in.png --fast old.png", 2, "'--fast'"),
        ("in.png +noise Pink old.png", 2, "Gaussian"),
        ("in.png -attenuate 0 +noise Poisson old.png", 2, "above 0"),
        ("in.png -channel RX old.png", 2, "-channel RX"),
        ("in.png -modulate 1,2,3,4 old.png", 2, "at most 3"),
        ("in.png -bilateral-blur 9999 old.png", 2, "-bilateral-blur 9999"),
        ("in.png -define png:bit-depth=8 old.png", 2, "png:bit-depth"),
        ("in.png -define modulate:colorspace=LCHab old.png", 2, "LCHab"),
        ("in.png -quality 101 old.png", 2, "-quality 101"),
        ("in.png -resize big old.png", 2, "'big'"),
        ("in.png -resize 0x30 old.png", 2, "cannot be 0"),
        ("in.png -resize 0.1% old.png", 2, "no pixels"),
        ("in.png -resize 1e14x1e14 old.png", 2, "-resize 1e14x1e14"),
        ("in.png -extent 1e14x1e14-1e14+1e14 old.png", 2, "-extent"),
        ("in.png -border 1e15 old.png", 2, "-border"),
        ("in.png -resize 800% -crop 1x1 old.png", 2, "+0+0"),
        ("in.png -gravity up old.png", 2, "'up'"),
        ("in.png -background bad old.png", 2, "'bad'"),
        ("in.png -fill #12345 old.png", 2, "'#12345'"),
        ("in.png -blur 0x-1 old.png", 2, "0 or more"),
        ("in.png -blur 99999 old.png", 2, "limits"),
        ("in.png -level 0,100%,0 old.png", 2, "above 0"),
        ("in.png -clut old.png", 2, "a table"),
        ("in.png -alpha extract old.png", 2, "-alpha extract"),
        ("in.png -colorspace Lab old.png", 2, "-colorspace Lab"),
        ("in.png -depth 17 old.png", 2, "-depth 17"),
        ("in.png -filter Point old.png", 2, "'-filter'"),
        ("in.png -path . old.png", 2, "'-path'"),
        ("in.png -write-mask missing.png old.png", 1, "missing.png"),
        ("mogrify -negate in.png", 2, "-path"),
        ("mogrify -path nowhere in.png", 1, "no folder nowhere"),
        ("mogrify -path . -negate", 2, "at least one file"),
        ("mogrify -path . in.png -negate", 2, "before the files"),
        ("mogrify -path . -format avif in.png", 2, "avif"),
        ("mogrify -path . -format jpg in.png cut.png in.gif", 2, "in.png and in.gif"),
        ("mogrify -path . -", 2, "names of files"),
        ("identify", 2, "at least one file"),
        ("identify -verbose in.png", 2, "'-verbose'"),
        ("identify old.png", 1, "not a PNG"),
        ("-size 0x5 testcard: old.png", 2, "0x5"),
        ("-size 999999 testcard: old.png", 2, "999999"),
        ("rose: old.png", 2, "'rose:'"),
        ("in.png png8:old.png", 2, "'png8:'"),
        ("missing.png new.avif", 2, "new.avif"),
        ("in.png[1-2] old.png", 2, "one frame"),
        ("in.png in.png png:-", 2, "file[0]"),
        ("--threads many in.png old.png", 2, "'many'"),
        ("--device tpu in.png old.png", 2, "'tpu'"),
        ("--device opencl:99 in.png old.png", 3, "OpenCL"),
        ("missing.png old.png", 1, "missing.png"),
        ("old.png new.png", 1, "not a PNG"),
        ("cut.png old.png", 1, "truncated"),
        ("in.png[1] old.png", 1, "no frame 1"),
        ("missing.png nowhere/new.png", 1, "no folder nowhere"),
        ("in.png in.png taken.png", 1, "taken-1.png"),
        ("in.png -size 70000x1 testcard: new.jpg", 1, "70000"),
    ] {
        let output = folder.command(command).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{command}: {message}");
        assert!(message.lines().count() == 1 && message.contains(cause), "{command}: {message}");
        assert!(output.stdout.is_empty(), "{command}");
        assert_eq!(folder.names(), names, "{command}");
        assert_eq!(folder.bytes("old.png"), b"not a picture", "{command}");
    }
}

#[test]
fn a_bad_environment_variable_is_named() {
    let output = Folder::new().command("testcard: out.png").env("PIXFUSE_DEVICE", "tpu").output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("PIXFUSE_DEVICE"));
}

#[test]
fn the_limit_on_pixels_can_be_changed() {
    let folder = Folder::new();
    folder.pixfuse("-size 10 testcard: in.png");
    let run = |limit| folder.command("in.png out.png").env("PIXFUSE_MAX_PIXELS", limit).output().unwrap();
    assert!(String::from_utf8_lossy(&run("99").stderr).contains("limit of 99"));
    assert!(run("100").status.success());
}
