//! Laziness cannot be seen: writes reach every view and no earlier result.
#![allow(unsafe_code)]

use crate::array::{Array, positions};
use crate::harness::{Cases, TUNED, Tolerance, devices, usually};
use pixfuse::raw::{self, Loan, RawView};
use pixfuse::*;
use std::sync::Arc;

fn on_every_device(test: impl Fn(Device) -> Result<()>) {
    devices()
        .into_iter()
        .for_each(|device| usually(|| test(device)).unwrap_or_else(|error| panic!("on {device}: {error}")));
}

fn ramp(device: Device) -> Result<Image<'static>> {
    Image::from_vec((0..12u8).collect(), (3, 4))?.to_device(device)
}

fn bytes(start: *mut u8, rows: usize, cols: usize) -> RawView {
    RawView {
        start,
        dtype: DType::U8,
        device: Device::Cpu,
        rank: 2,
        extents: [rows, cols, 1, 1],
        strides: [cols as isize, 1, 0, 0],
    }
}

#[test]
fn set_and_copy_stay_inside_the_view() {
    let mut cases = Cases::new();
    for (dtype, kind) in TUNED.into_iter().flat_map(|dtype| (0..5).map(move |kind| (dtype, kind))) {
        let (inner, colour) = (cases.dims(&[1, 2, 3, 4]), [1.5, 300.0, -2.0, 9.0]);
        let rect = Rect { x: cases.pick(&[0, 1, 3, 16]), y: cases.pick(&[0, 2]), width: inner[2], height: inner[1] };
        let outer = [inner[0], rect.y + inner[1] + 1, rect.x + inner[2] + cases.pick(&[0, 1, 13]), inner[3]];
        let (canvas, source) = (cases.awkward(outer, dtype), cases.awkward(inner, dtype));
        let mask = cases.mask([inner[0], inner[1], inner[2], if kind == 4 { inner[3] } else { 1 }]);
        let want =
            Array::new(outer, dtype, |[n, y, x, c]| match [n, y.wrapping_sub(rect.y), x.wrapping_sub(rect.x), c] {
                at if at[1] >= inner[1] || at[2] >= inner[2] || kind >= 2 && mask.at(at) == 0.0 => {
                    canvas.at([n, y, x, c])
                }
                at => {
                    if kind % 2 == 0 {
                        source.at(at)
                    } else {
                        colour[c]
                    }
                }
            });
        cases.check(&format!("write {kind} at {rect:?}"), &[&canvas, &source, &mask], &want, Tolerance::EXACT, |x| {
            let (view, from) = (x[0].crop(rect)?, if kind % 2 == 0 { Operand::from(&x[1]) } else { colour.into() });
            (if kind >= 2 { view.assign_masked(from, &x[2]) } else { view.assign(from) }).map(|()| x[0].clone())
        });
    }
}

#[test]
fn a_callers_buffer_is_written_only_inside_the_view() {
    let mut cases = Cases::new();
    for _ in 0..12 {
        let dims = cases.dims(&[1, 3, 4, 5]);
        let (a, [_, rows, cols, channels]) = (cases.awkward(dims, DType::U8), dims.map(|extent| extent as isize));
        let pixel = channels + cases.pick(&[0, 1]);
        let (row, flipped) = (cols * pixel + 5, cases.rng.bool());
        let (offset, strides) =
            (3 + if flipped { (rows - 1) * row } else { 0 }, [rows * row, if flipped { -row } else { row }, pixel, 1]);
        let mut want = vec![99u8; dims[0] * (rows * row) as usize + 70];
        for at in positions(dims) {
            want[(offset + (0..4).map(|axis| at[axis] as isize * strides[axis]).sum::<isize>()) as usize] =
                255 - a.at(at) as u8;
        }
        on_every_device(|device| {
            let mut got = vec![99u8; want.len()];
            a.image().to_device(device)?.bitwise_not()?.write_to_strided(&mut got, offset as usize, strides)?;
            assert_eq!(got, want, "{dims:?} with strides {strides:?}");
            Ok(())
        });
    }
}

#[test]
fn a_write_reaches_every_view_and_no_earlier_result() {
    on_every_device(|device| {
        let image = ramp(device)?;
        let (left, right) = (
            image.crop(Rect { x: 0, y: 0, width: 3, height: 2 })?,
            image.crop(Rect { x: 2, y: 1, width: 2, height: 2 })?,
        );
        let (of_view, of_all, flipped, copy) =
            (left.add(1.0)?, image.add(1.0)?, image.flip(Flip::Vertical)?, image.copy()?);
        right.assign(50.0)?;
        assert_eq!(left.to_vec::<u8>()?, [0, 1, 2, 4, 5, 50]);
        assert_eq!(image.to_vec::<u8>()?, [0, 1, 2, 3, 4, 5, 50, 50, 8, 9, 50, 50]);
        assert_eq!(of_view.to_vec::<u8>()?, [1, 2, 3, 5, 6, 7]);
        assert_eq!(of_all.to_vec::<u8>()?, (1..13).collect::<Vec<u8>>());
        assert_eq!(flipped.to_vec::<u8>()?[..4], [8, 9, 10, 11]);
        assert_eq!(copy.to_vec::<u8>()?, (0..12).collect::<Vec<u8>>());
        Ok(())
    });
}

#[test]
fn masks_and_tables_are_captured_too() {
    on_every_device(|device| {
        let (image, table) = (ramp(device)?, Image::from_vec((0..=255u8).rev().collect(), (1, 256))?);
        let (looked_up, mask) = (image.lut(&table)?, image.copy()?);
        let masked = image.with_masked(7.0, &mask)?;
        table.crop(Rect { x: 0, y: 0, width: 9, height: 1 })?.assign(0.0)?;
        mask.assign(0.0)?;
        assert_eq!((&looked_up.to_vec::<u8>()?[..2], &masked.to_vec::<u8>()?[..2]), (&[255, 254][..], &[0, 7][..]));
        Ok(())
    });
}

#[test]
fn an_overlapping_source_is_read_first() {
    on_every_device(|device| {
        let image = ramp(device)?;
        let rows = |y| image.crop(Rect { x: 0, y, width: 4, height: 2 });
        rows(1)?.assign(&rows(0)?)?;
        assert_eq!(image.to_vec::<u8>()?, [0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7]);
        let square = image.crop(Rect { x: 1, y: 0, width: 3, height: 3 })?;
        square.assign(&square.transpose()?)?;
        assert_eq!(image.to_vec::<u8>()?, [0, 1, 1, 5, 0, 2, 2, 6, 4, 3, 3, 7]);
        Ok(())
    });
}

#[test]
fn raw_targets_may_be_their_own_sources() -> Result<()> {
    let original: Vec<u8> = Cases::new().uniform([1, 300, 300, 1], DType::U8, 0.0, 255.0).image().to_vec()?;
    type Op = for<'a> fn(&Image<'a>) -> Result<Image<'a>>;
    let ops: [Op; 9] = [
        |x| x.add(9.0),
        |x| x.add(x),
        |x| x.subtract(&x.multiply(0.5)?),
        |x| x.add(9.0)?.multiply(0.5),
        |x| x.with_masked(7.0, &x.subtract(128.0)?),
        |x| x.multiply(x)?.absdiff(x),
        |x| x.transpose(),
        |x| x.gaussian_blur(GaussianBlur::with_size(5)),
        |x| x.flip(Flip::Both)?.add(x),
    ];
    for (op, shift) in ops.into_iter().flat_map(|op| [(op, 0), (op, 7)]) {
        let mut memory = [&original[..], &[0; 7]].concat();
        let start = memory.as_mut_ptr();
        // SAFETY: both views lie in `memory`, which only the write changes.
        unsafe {
            raw::write(
                Device::Cpu,
                &[(&op(&raw::borrow(&bytes(start, 300, 300))?)?, bytes(start.add(shift), 300, 300))],
            )?
        };
        assert_eq!(memory[shift..][..original.len()], op(&Image::from_slice(&original, (300, 300))?)?.to_vec::<u8>()?);
    }
    Ok(())
}

#[test]
fn what_outlives_a_borrow_is_copied() -> Result<()> {
    let (target, mut pixels) = (Image::zeros((1, 3), DType::U8)?, vec![1u8, 2, 3]);
    let owned = {
        let borrowed = Image::from_slice(&pixels, (1, 3))?;
        target.assign(&borrowed.add(1.0)?)?;
        borrowed.to_owned()?
    };
    pixels.fill(0);
    assert_eq!((target.to_vec::<u8>()?, owned.to_vec::<u8>()?), (vec![2, 3, 4], vec![1, 2, 3]));
    Ok(())
}

#[test]
fn lent_memory_is_written_in_place_and_released_at_the_end() {
    on_every_device(|device| {
        let mut pixels = vec![1u8, 2, 3, 4];
        let start = pixels.as_mut_ptr();
        // SAFETY: `pixels` outlives the loans, and is changed only after they end.
        let [image, alias] =
            [(); 2].map(|()| unsafe { raw::lend(&bytes(start, 2, 2), Arc::new(()), true, Some(device)) }.unwrap());
        let (loans, before) = ([&image, &alias].map(|lent| Loan::of(lent).unwrap()), alias.add(10.0)?);
        image.assign(&image.multiply(2.0)?)?;
        let after = alias.add(10.0)?;
        loans.into_iter().try_for_each(Loan::end)?;
        assert_eq!(std::mem::take(&mut pixels), [2, 4, 6, 8]);
        assert_eq!(
            [before, after, image].map(|result| result.to_vec::<u8>().unwrap()),
            [[11, 12, 13, 14], [12, 14, 16, 18], [2, 4, 6, 8]]
        );
        Ok(())
    });
}

#[test]
fn misaligned_memory_works() {
    let memory: Vec<u8> = [0].into_iter().chain((0..300u16).flat_map(|x| f32::from(x).to_ne_bytes())).collect();
    let view = RawView { dtype: DType::F32, strides: [400, 4, 0, 0], ..bytes(memory[1..].as_ptr().cast_mut(), 3, 100) };
    on_every_device(|device| {
        // SAFETY: the view lies in `memory`.
        let image = unsafe { raw::borrow(&view) }?;
        assert_eq!(
            Image::zeros((1, 1), DType::F32)?.to_device(device)?.add(&image)?.sum()?.to_vec::<f64>()?,
            [299.0 * 150.0]
        );
        Ok(())
    });
}

#[test]
fn threads_share_a_pending_result() {
    on_every_device(|device| {
        let image = Image::filled((256, 256), DType::F32, 1.0)?.to_device(device)?;
        let shared = (0..30).try_fold(image.clone(), |sum, _| sum.add(&image))?;
        std::thread::scope(|scope| {
            for thread in 0..4u8 {
                let shared = &shared;
                scope.spawn(move || {
                    shared.compute().unwrap();
                    assert!(
                        shared
                            .add(f64::from(thread))
                            .unwrap()
                            .to_vec::<f32>()
                            .unwrap()
                            .iter()
                            .all(|&x| x == 31.0 + f32::from(thread))
                    );
                });
            }
        });
        Ok(())
    });
}
