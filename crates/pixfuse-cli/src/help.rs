//! The text of `--help`.

use crate::options::{OPERATORS, SETTINGS, Spec};

/// Where each option's description starts, after the indent.
const COLUMN: usize = 25;

pub fn text() -> String {
    let (operators, settings) = (rows(OPERATORS), rows(SETTINGS));
    format!(
        "\
pixfuse edits images with ImageMagick's options, fused into one pass on a CPU or GPU.

Usage: pixfuse INPUT... [OPTION...] OUTPUT

Examples:
  pixfuse testcard: -modulate 100,150 +noise Gaussian card.png
  pixfuse photo.jpg -bilateral-blur 9x9+30+3 -modulate 105,130 -gamma 1.1 \\
      -seed 7 -attenuate 0.5 +noise Gaussian out.png
  pixfuse logo.png -channel RGB -negate dark.png
  pixfuse 'scan.tif[0]' -grayscale Rec709Luma -quality 85 jpg:- > page.jpg

Files: PNG, JPEG, TIFF, WebP, BMP, GIF and PNM. Depth, alpha and metadata carry over.
  testcard:                a picture that needs no file
  file[0]                  one frame or page
  -, png:-                 standard input or output, with a format or the input's
  out.png, out%03d.png     several images become out-0.png or out000.png and so on,
                           or one file where the format holds them

Operators, which act from left to right on every image loaded so far:
{operators}
Settings, which reach only what follows them:
{settings}
Other options, anywhere in the command:
  --device DEVICE          cpu, opencl or cuda, with an optional :index
                           (default PIXFUSE_DEVICE, or else cpu)
  --threads N              CPU threads (default PIXFUSE_THREADS, or one for each core)
  --explain                print the passes that the command takes, and write nothing
  --list-devices           print the devices that can be used
  --help, --version
"
    )
}

fn rows(options: &[Spec]) -> String {
    let row = |Spec { name, value, help, .. }: &Spec| {
        format!("  {:COLUMN$}{}\n", format!("{name} {value}"), help.replace('\n', &format!("\n  {:COLUMN$}", "")))
    };
    options.iter().map(row).collect()
}
