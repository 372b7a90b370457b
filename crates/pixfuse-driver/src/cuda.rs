//! The CUDA driver API. Only calls that CUDA 12.0 has are made, since `cudarc` panics on a missing symbol.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cudarc::driver::result::device;
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};

use crate::backend::{Backend, Compiled, Fence, Memory, Program};
use crate::nvrtc::Compiler;
use crate::{Api, Argument, DeviceInfo, Error, ErrorKind, Result, process};

/// More needs dynamic shared memory and an opt-in for each kernel.
const STATIC_SHARED_BYTES: usize = 48 << 10;
/// More needs CUDA 12.1 and Volta.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// Calls the driver, naming the function in the error.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        sys::$function($($argument),*).result().map_err(|failure| error(stringify!($function), failure.0))
    };
}

fn error(function: &str, code: CUresult) -> Error {
    use CUresult::*;
    let (kind, advice) = match code {
        CUDA_ERROR_OUT_OF_MEMORY => (ErrorKind::OutOfMemory, ""),
        CUDA_ERROR_INVALID_PTX | CUDA_ERROR_NOT_FOUND => (ErrorKind::Compile, ""),
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION | CUDA_ERROR_NO_BINARY_FOR_GPU => {
            (ErrorKind::Unavailable, "; install an NVIDIA driver at least as new as NVRTC")
        }
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_LAUNCH_FAILED => {
            (ErrorKind::Driver, "; an earlier kernel failed, and CUDA is unusable until the process restarts")
        }
        _ => (ErrorKind::Driver, ""),
    };
    kind.with(format!("{function}: {code:?}{advice}"))
}

/// Starts the driver and returns its major and minor version.
fn start() -> Result<(i32, i32)> {
    let unavailable = |why: &str| {
        ErrorKind::Unavailable.with(format!("CUDA needs an NVIDIA GPU and its driver, release 525 or later: {why}"))
    };
    let mut version = 0;
    // SAFETY: the library is probed before the first call into it, and `version` outlives the call that fills it.
    unsafe {
        if !sys::is_culib_present() {
            return Err(unavailable("no driver is installed"));
        }
        call!(cuInit(0)).and_then(|()| call!(cuDriverGetVersion(&mut version))).map_err(|e| unavailable(&e.message))?;
    }
    match (version / 1000, version % 1000 / 10) {
        (major @ ..12, minor) => Err(unavailable(&format!("this driver is for CUDA {major}.{minor}"))),
        version => Ok(version),
    }
}

fn device_at(index: usize) -> Result<sys::CUdevice> {
    device::get(index as i32).map_err(|failure| error("cuDeviceGet", failure.0))
}

fn attribute(device: sys::CUdevice, attribute: sys::CUdevice_attribute) -> Result<usize> {
    let mut value = 0;
    // SAFETY: `value` outlives the call, and the driver checks `device`.
    unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as usize)
}

fn compiler_for(device: sys::CUdevice, driver_major: i32) -> Result<Compiler> {
    let major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Compiler::find(driver_major, (major * 10 + minor) as i32)
}

pub(crate) fn devices() -> Result<Vec<DeviceInfo>> {
    let (major, minor) = start()?;
    let count = device::get_count().map_err(|failure| error("cuDeviceGetCount", failure.0))?;
    let describe = |index| {
        let device = device_at(index)?;
        let mut memory_bytes = 0;
        // SAFETY: `memory_bytes` outlives the call.
        unsafe { call!(cuDeviceTotalMem_v2(&mut memory_bytes, device)) }?;
        // One card too old for NVRTC must not hide the others; opening it gives the reason.
        let nvrtc = compiler_for(device, major).map(|compiler| compiler.version());
        let info = DeviceInfo {
            api: Api::Cuda,
            index,
            name: device::get_name(device).map_err(|failure| error("cuDeviceGetName", failure.0))?,
            driver: format!("CUDA {major}.{minor}, NVRTC {}", nvrtc.as_deref().unwrap_or("missing")),
            is_gpu: true,
            // Even an integrated GPU reads only host memory that was page-locked for it.
            shares_host_memory: false,
            has_f64: true,
            local_memory_bytes: STATIC_SHARED_BYTES,
            max_group_size: attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_argument_bytes: MAX_ARGUMENT_BYTES,
            memory_bytes: memory_bytes as u64,
            compute_units: attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        };
        Ok((info, nvrtc))
    };
    let (infos, compilers): (Vec<_>, Vec<_>) = (0..count as usize).map(describe).collect::<Result<_>>()?;
    let any_compiler = compilers.into_iter().reduce(Result::or);
    any_compiler.unwrap_or_else(|| Err(ErrorKind::Unavailable.with("the CUDA driver sees no NVIDIA GPU")))?;
    Ok(infos)
}

/// A device's primary context and our stream in it. Neither is ever destroyed.
#[derive(Clone, Copy)]
struct Queue {
    context: sys::CUcontext,
    stream: sys::CUstream,
}

/// Makes a context current until dropped. Leaving ours in place would change torch's current device.
struct Current;

impl Current {
    fn push(context: sys::CUcontext) -> Result<Current> {
        process::check(Api::Cuda)?;
        // SAFETY: contexts are retained for the life of the process.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.map(|()| Current)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `push` put a context on this thread's stack.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

impl Queue {
    fn enter(self) -> Result<Current> {
        Current::push(self.context)
    }

    fn finish(self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the stream is never destroyed.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }

    /// Marks the work queued so far on a stream of this context.
    fn fence_on(self, stream: sys::CUstream) -> Result<CudaFence> {
        let _current = self.enter()?;
        let mut event = ptr::null_mut();
        // SAFETY: `event` outlives the call.
        unsafe { call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }?;
        let fence = CudaFence { queue: self, event };
        // SAFETY: the event was just made, and the stream is ours or one that the caller of `order` vouches for.
        unsafe { call!(cuEventRecord(event, stream)) }?;
        Ok(fence)
    }
}

pub(crate) struct Cuda {
    info: DeviceInfo,
    queue: Queue,
    compiler: Compiler,
}

// SAFETY: the driver API is thread-safe, and its handles serve any thread on which their context is current.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}
// SAFETY: as above.
unsafe impl Send for CudaFence {}
// SAFETY: as above.
unsafe impl Send for Module {}
// SAFETY: as above; a launch changes nothing in the function.
unsafe impl Sync for Module {}

impl Cuda {
    pub fn open(info: DeviceInfo) -> Result<Cuda> {
        let device = device_at(info.index)?;
        let compiler = compiler_for(device, start()?.0)?;
        let (mut context, mut stream) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: both handles outlive the calls that fill them.
        unsafe {
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            let _current = Current::push(context)?;
            // A blocking stream would take turns with all that other libraries do on the default one.
            call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        Ok(Cuda { info, queue: Queue { context, stream }, compiler })
    }

    pub fn stream_handle(&self) -> usize {
        self.queue.stream as usize
    }

    pub fn fence(&self) -> Result<CudaFence> {
        self.queue.fence_on(self.queue.stream)
    }

    /// Makes `then` wait for the work now on `first`. DLPack's 1 and 2 are also CUDA's handles for those streams.
    pub fn order(&self, first: usize, then: usize) -> Result<()> {
        if first == then {
            return Ok(());
        }
        let _current = self.queue.enter()?;
        let fence = self.queue.fence_on(first as sys::CUstream)?;
        // SAFETY: the caller vouches for the stream, and an event may be destroyed while a stream waits for it.
        unsafe { call!(cuStreamWaitEvent(then as sys::CUstream, fence.event, 0)) }
    }

    /// Fences a transfer that was just queued. If that fails it waits, as the caller will take its host bytes back.
    fn fence_transfer(&self) -> Result<Box<dyn Fence>> {
        Ok(Box::new(self.fence().inspect_err(|_| drop(self.finish()))?))
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_allocation_bytes(&self) -> u64 {
        self.info.memory_bytes
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let _current = self.queue.enter()?;
        let mut pointer = 0;
        // SAFETY: `pointer` outlives the call.
        unsafe { call!(cuMemAlloc_v2(&mut pointer, bytes)) }?;
        Ok(Memory(pointer))
    }

    fn free(&self, memory: Memory) {
        if let Ok(_current) = self.queue.enter() {
            // `cuMemFree` usually waits by itself, but does not promise to.
            let _ = self.finish();
            // SAFETY: the memory is ours and the queue is done with it.
            unsafe { sys::cuMemFree_v2(memory.0) };
        }
    }

    fn pin(&self, bytes: usize) -> Result<*mut u8> {
        let _current = self.queue.enter()?;
        let mut pointer = ptr::null_mut();
        // SAFETY: `pointer` outlives the call.
        unsafe { call!(cuMemHostAlloc(&mut pointer, bytes, 0)) }?;
        Ok(pointer.cast())
    }

    unsafe fn write(&self, to: Memory, offset: usize, from: *const u8, bytes: usize) -> Result<Box<dyn Fence>> {
        let _current = self.queue.enter()?;
        // SAFETY: the caller vouches for the host range, and `Gpu` checked the device range.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to.0 + offset as u64, from.cast(), bytes, self.queue.stream)) }?;
        self.fence_transfer()
    }

    unsafe fn read(&self, from: Memory, offset: usize, to: *mut u8, bytes: usize) -> Result<Box<dyn Fence>> {
        let _current = self.queue.enter()?;
        // SAFETY: the caller vouches for the host range, and `Gpu` checked the device range.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from.0 + offset as u64, bytes, self.queue.stream)) }?;
        self.fence_transfer()
    }

    fn copy(&self, from: Memory, to: Memory, bytes: usize) -> Result<()> {
        let _current = self.queue.enter()?;
        // SAFETY: `Gpu::copy` passes two buffers of this length.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to.0, from.0, bytes, self.queue.stream)) }
    }

    fn zero(&self, memory: Memory, bytes: usize) -> Result<()> {
        let _current = self.queue.enter()?;
        // SAFETY: `Gpu::zero` passes the buffer's own length.
        unsafe { call!(cuMemsetD8Async(memory.0, 0, bytes, self.queue.stream)) }
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish()
    }

    fn compile_options(&self) -> String {
        self.compiler.options().join(" ")
    }

    fn compile(&self, source: &str, entry: &str) -> Result<Compiled> {
        let binary = self.compiler.compile(source)?;
        Ok((self.load(&binary, entry)?, Some(binary)))
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Box<dyn Program>> {
        let entry = CString::new(entry).unwrap_or_default();
        Ok(Box::new(Module::load(self.queue, binary, &entry)?))
    }
}

pub(crate) struct CudaFence {
    queue: Queue,
    event: sys::CUevent,
}

impl CudaFence {
    /// Also true if the queue has failed, since nothing more will run.
    pub fn has_passed(&self) -> bool {
        // SAFETY: the event lives until `self` is dropped.
        !self
            .queue
            .enter()
            .is_ok_and(|_current| unsafe { sys::cuEventQuery(self.event) } == CUresult::CUDA_ERROR_NOT_READY)
    }
}

impl Fence for CudaFence {
    fn wait(&self) -> Result<()> {
        let _current = self.queue.enter()?;
        // SAFETY: the event lives until `self` is dropped.
        unsafe { call!(cuEventSynchronize(self.event)) }
    }
}

impl Drop for CudaFence {
    fn drop(&mut self) {
        if let Ok(_current) = self.queue.enter() {
            // SAFETY: this is the event's last use, and the driver keeps it while it is pending.
            unsafe { sys::cuEventDestroy_v2(self.event) };
        }
    }
}

struct Module {
    queue: Queue,
    module: sys::CUmodule,
    function: sys::CUfunction,
    max_group_size: i32,
}

impl Module {
    fn load(queue: Queue, binary: &[u8], entry: &CStr) -> Result<Module> {
        let _current = queue.enter()?;
        let mut module = ptr::null_mut();
        // SAFETY: the binary is NVRTC's whole output, fresh or checksummed, and the handles outlive the calls.
        unsafe {
            call!(cuModuleLoadData(&mut module, binary.as_ptr().cast()))?;
            let mut loaded = Module { queue, module, function: ptr::null_mut(), max_group_size: 0 };
            call!(cuModuleGetFunction(&mut loaded.function, module, entry.as_ptr()))?;
            let max_threads = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            call!(cuFuncGetAttribute(&mut loaded.max_group_size, max_threads, loaded.function))?;
            Ok(loaded)
        }
    }
}

impl Program for Module {
    fn max_group_size(&self) -> usize {
        self.max_group_size as usize
    }

    fn launch(&self, [x, y, z]: [u32; 3], group_size: u32, arguments: &[Argument]) -> Result<()> {
        // Given a list of pointers the driver would read as many as the kernel declares. A packed block has a size.
        let mut packed = Vec::with_capacity(arguments.len() * size_of::<u64>());
        let mut pack = |bytes: &[u8]| {
            packed.resize(packed.len().next_multiple_of(bytes.len()), 0);
            packed.extend_from_slice(bytes);
        };
        for argument in arguments {
            match argument {
                Argument::Buffer(buffer) => pack(&buffer.memory.0.to_ne_bytes()),
                Argument::Word(word) => pack(&word.to_ne_bytes()),
                Argument::Long(long) => pack(&long.to_ne_bytes()),
            }
        }
        let mut packed_bytes = packed.len();
        let mut block: [*mut c_void; 5] = [
            sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as _,
            packed.as_mut_ptr().cast(),
            sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as _,
            (&raw mut packed_bytes).cast(),
            sys::CU_LAUNCH_PARAM_END_AS_INT as _,
        ];
        let extra = if arguments.is_empty() { ptr::null_mut() } else { block.as_mut_ptr() };
        let _current = self.queue.enter()?;
        // SAFETY: the driver copies the block before returning, and the function lives until `self` is dropped.
        unsafe {
            call!(cuLaunchKernel(
                self.function,
                x,
                y,
                z,
                group_size,
                1,
                1,
                0,
                self.queue.stream,
                ptr::null_mut(),
                extra
            ))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Ok(_current) = self.queue.enter() {
            let _ = self.queue.finish();
            // SAFETY: no launch of it is left in the queue.
            unsafe { sys::cuModuleUnload(self.module) };
        }
    }
}
