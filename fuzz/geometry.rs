//! Any geometry that parses gives a size or an error, and a rectangle that stays inside the image.
#![no_main]

use pixfuse::magick::{Geometry, Gravity};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(geometry) = text.parse::<Geometry>() else { return };
    for size @ [width, height] in [[1, 1], [101, 67], [3, 2_000_000_000]] {
        assert!(geometry.resized(size).ok().is_none_or(|resized| !resized.contains(&0)));
        geometry.border(size);
        for gravity in ["NorthWest", "Center", "SouthEast"].map(|name| name.parse::<Gravity>().unwrap()) {
            let rect = geometry.area(size, gravity).within(size);
            assert!(rect.is_none_or(|rect| rect.x + rect.width <= width && rect.y + rect.height <= height));
        }
    }
});
