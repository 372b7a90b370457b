//! Many files at once.

use crate::support::{Folder, succeed};

fn folder_with(names: &[&str]) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("out")).unwrap();
    names.iter().for_each(|name| folder.write_row(name, 1, &[128; 300]));
    folder
}

#[test]
fn each_file_gets_what_the_single_command_gives() {
    let names = ["a.png", "été 1.BMP", "100%d.v2.pgm"];
    let folder = folder_with(&names);
    folder.pixfuse("a.png -resize 50%x300% -negate single.tif");
    let output = folder.command("mogrify -path out -resize 50%x300% -negate").args(names).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "no progress bar without a terminal: {output:?}");
    succeed(folder.command("mogrify -format tif -resize 50%x300% -negate -path out").args(names));
    for name in names.iter().chain(&["a.tif", "été 1.tif", "100%d.v2.tif"]) {
        assert_eq!(folder.samples(&format!("out/{name}"))[0], 127.0, "{name}");
    }
    assert_eq!(folder.bytes("out/a.tif"), folder.bytes("single.tif"));
}

#[test]
fn a_bad_file_is_named_and_the_rest_go_on() {
    let folder = folder_with(&["a.png", "z.png"]);
    std::fs::write(folder.path("bad.png"), "no picture").unwrap();
    for command in ["mogrify -path out -negate", "identify"] {
        let output = folder.command(&format!("{command} a.png bad.png missing.png z.png")).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), errors.lines().count()), (Some(1), 3), "{errors}");
        assert!(["bad.png: ", "missing.png: ", "2 of 4"].iter().all(|part| errors.contains(part)), "{errors}");
    }
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 2);
    assert_eq!(folder.samples("out/z.png")[0], 127.0);
}

#[test]
fn each_file_has_its_own_noise_whatever_the_order_and_threads() {
    let folder = folder_with(&["a.png", "b.png", "c.png"]);
    let noisy = |arguments: &str| {
        folder.pixfuse(&format!("mogrify -path out {arguments}"));
        ["a", "b", "c"].map(|name| folder.samples(&format!("out/{name}.png")))
    };
    let seeded = noisy("--threads 3 -seed 5 +noise Gaussian a.png b.png c.png");
    assert!(seeded[0] != seeded[1] && seeded[1] != seeded[2]);
    assert_eq!(seeded, noisy("--threads 1 -seed 5 +noise Gaussian c.png a.png b.png"));
    let unseeded = noisy("+noise Gaussian a.png b.png c.png");
    assert!(unseeded[0] != unseeded[1] && unseeded[0] != seeded[0]);
}

#[test]
fn numbered_pages_never_take_the_name_of_another_result() {
    let folder = folder_with(&["scan-1.png"]);
    folder.pixfuse("xc:black xc:black scan.tif");
    folder.pixfuse("mogrify -path out -format png scan.tif");
    assert_eq!(["out/scan-0.png", "out/scan-1.png"].map(|name| folder.samples(name)[0]), [0.0; 2]);

    let output = folder.command("mogrify -path out -format png scan.tif scan-1.png").output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("also the result of scan-1.png")
    );
    assert_eq!(folder.samples("out/scan-1.png")[0], 128.0);
}
