//! Compiling and launching kernels.

use std::time::Instant;
use std::{fmt, ptr};

use crate::backend::Program;
use crate::cache::Entry;
use crate::observer::report;
use crate::{Buffer, DeviceInfo, ErrorKind, Event, Gpu, Result};

/// CUDA's grid limits. OpenCL is held to them too, so that a launch that works on one works on the other.
const MAX_GROUPS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// A compiled kernel, for the device that compiled it. Dropping it may wait for the queue.
pub struct Kernel {
    program: Box<dyn Program>,
    entry: String,
    gpu_address: usize,
}

/// One argument of a launch. Floats travel as their bits.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A pointer to global memory.
    Buffer(&'a Buffer),
    /// Any 32-bit value.
    Word(u32),
    /// Any 64-bit value.
    Long(u64),
}

impl Kernel {
    /// The most threads a group of this kernel can have. Heavy use of registers puts it below the device's limit.
    pub fn max_group_size(&self) -> usize {
        self.program.max_group_size()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {}", self.entry)
    }
}

impl Gpu {
    /// Compiles the kernel `entry` (`extern "C"` on CUDA), or loads it from the disk cache.
    ///
    /// Division and square root are correctly rounded where the device allows. CUDA never contracts a multiply and an
    /// add; OpenCL source has to say `#pragma OPENCL FP_CONTRACT OFF` itself.
    ///
    /// # Errors
    /// [`ErrorKind::Compile`] with the compiler's log.
    pub fn compile(&self, source: &str, entry: &str) -> Result<Kernel> {
        self.check(&[])?;
        if source.is_empty() || source.contains('\0') || entry.contains('\0') {
            return Err(ErrorKind::Compile.with("kernel source is empty, or it or its entry holds a NUL"));
        }
        let start = Instant::now();
        let DeviceInfo { name, driver, .. } = self.info();
        let cached = Entry::new(&[name, driver, &self.backend.compile_options(), source]);
        let loaded = cached.as_ref().and_then(Entry::read).and_then(|binary| self.backend.load(&binary, entry).ok());
        let program = if let Some(program) = loaded {
            report(Event::DiskCacheHit { time: start.elapsed() });
            program
        } else {
            let (program, binary) = self.with_room(|| self.backend.compile(source, entry))?;
            if let (Some(cached), Some(binary)) = (cached, binary) {
                // A cache that cannot be written only costs the next process a compile.
                let _ = cached.write(&binary);
            }
            report(Event::Compile { time: start.elapsed() });
            program
        };
        Ok(Kernel { program, entry: entry.to_owned(), gpu_address: ptr::from_ref(self).addr() })
    }

    /// Queues a kernel on a grid of `groups`, each a row of `group_size` threads. An empty grid does nothing.
    ///
    /// The grid is at most 2³¹ − 1 by 65,535 by 65,535. The kernel is trusted: the arguments must be the ones it
    /// declares, and nothing checks that it stays inside its buffers.
    ///
    /// On an OpenCL CPU device the first launch of each shape waits, since that is when PoCL finishes compiling.
    pub fn launch(&self, kernel: &Kernel, groups: [u32; 3], group_size: u32, arguments: &[Argument]) -> Result<()> {
        self.check(&[])?;
        let refuse = |why: String| Err(ErrorKind::Driver.with(format!("cannot launch {kernel:?} on {self:?}: {why}")));
        if kernel.gpu_address != ptr::from_ref(self).addr() {
            return refuse("it was compiled for another device".into());
        }
        if groups.iter().zip(MAX_GROUPS).any(|(&count, limit)| count > limit) {
            return refuse(format!("{groups:?} groups exceed {MAX_GROUPS:?}"));
        }
        if !(1..=kernel.max_group_size()).contains(&(group_size as usize)) {
            return refuse(format!("a group has 1 to {} threads, not {group_size}", kernel.max_group_size()));
        }
        for argument in arguments {
            if let Argument::Buffer(buffer) = argument {
                self.check(&[buffer])?;
            }
        }
        if groups.contains(&0) {
            return Ok(());
        }
        self.with_room(|| kernel.program.launch(groups, group_size, arguments))
    }
}
