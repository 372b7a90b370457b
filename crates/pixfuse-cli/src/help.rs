//! The text of `--help`.

use crate::options::{GROUPS, Spec};

/// Where each option's description starts, after the indent.
const COLUMN: usize = 25;

pub fn text() -> String {
    let groups: String = GROUPS.iter().map(|(heading, options)| format!("{heading}:\n{}\n", rows(options))).collect();
    format!(
        "\
pixfuse edits images with ImageMagick's options, fused into one pass on a CPU or GPU.

Usage: pixfuse INPUT... [OPTION...] OUTPUT
       pixfuse mogrify -path FOLDER [-format EXT] [OPTION...] FILE...
       pixfuse identify FILE...

Examples:
  pixfuse testcard: -modulate 100,150 +noise Gaussian card.png
  pixfuse photo.jpg -auto-orient -resize '1600x1600>' -sharpen 0x1 -quality 85 web.jpg
  pixfuse photo.jpg -thumbnail 256x256^ -gravity Center -extent 256x256 avatar.webp
  pixfuse photo.jpg -region 300x120+640+410 -blur 0x12 hidden.jpg
  pixfuse photo.jpg -bilateral-blur 9x9+30+3 -modulate 105,130 -gamma 1.1 \\
      -seed 7 -attenuate 0.5 +noise Gaussian out.png
  pixfuse 'scan.tif[0]' -colorspace Gray -level 10%,90% jpg:- > page.jpg
  pixfuse mogrify -path small -format webp -resize 50% photos/*.jpg

Files: PNG, JPEG, TIFF, WebP, BMP, GIF and PNM. Depth, alpha and metadata carry over.
  testcard:, xc:COLOR      a picture or a plain canvas that needs no file
  file[0]                  one frame or page
  -, png:-                 standard input or output, with a format or the input's
  out.png, out%03d.png     several images become out-0.png or out000.png and so on,
                           or one file where the format holds them

Options run from left to right. An operator acts on every image loaded so far, and a
setting reaches only what follows it.

{groups}\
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
    let row = |Spec { usage, help, .. }: &Spec| {
        format!("  {usage:COLUMN$}{}\n", help.replace('\n', &format!("\n  {:COLUMN$}", "")))
    };
    options.iter().map(row).collect()
}
