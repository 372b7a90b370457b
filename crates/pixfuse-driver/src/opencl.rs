//! OpenCL 1.2. It uses `cl3` rather than `opencl3`, whose drops panic when a failed device refuses a release.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CString, c_void};
use std::sync::Mutex;
use std::{mem, ptr};

use cl3::device::*;
use cl3::error_codes::*;
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use cl3::{command_queue, context, event, kernel, memory, platform, program};

use crate::backend::{Backend, Compiled, Fence, HostBytes, Memory, Program};
use crate::{Api, Argument, DeviceInfo, Error, ErrorKind, Result, lock, process};

/// What `Gpu::allocate` promises, and the least that a full-profile device may ask for.
const MIN_ALIGNMENT: usize = 128;
/// PoCL builds a kernel once for grids narrower than this, and again for wider ones.
const POCL_SMALL_GRID: usize = 65_535;

/// Calls the driver, naming the function in the error.
macro_rules! call {
    ($module:ident::$function:ident($($argument:expr),*)) => {
        $module::$function($($argument),*).map_err(|code| error(stringify!($function), code))
    };
}

fn error(function: &str, code: i32) -> Error {
    let kind = match code {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => ErrorKind::OutOfMemory,
        // From any other call, this is how drivers report a kernel that faulted.
        CL_OUT_OF_RESOURCES if function == "create_buffer" => ErrorKind::OutOfMemory,
        CL_BUILD_PROGRAM_FAILURE | CL_INVALID_KERNEL_NAME => ErrorKind::Compile,
        _ => ErrorKind::Driver,
    };
    kind.with(format!("OpenCL {function}: {} ({code})", error_text(code)))
}

/// An OpenCL object that outlives its users.
#[derive(Clone, Copy)]
struct Handle(*mut c_void);

// SAFETY: every OpenCL call is thread-safe but `clSetKernelArg`, which `ClKernel` makes under a lock.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// One reference to an OpenCL object. The driver keeps the object itself while queued work needs it.
struct Owned {
    handle: Handle,
    release: unsafe fn(*mut c_void) -> std::result::Result<(), i32>,
}

impl Owned {
    fn new(object: *mut c_void, release: unsafe fn(*mut c_void) -> std::result::Result<(), i32>) -> Owned {
        Owned { handle: Handle(object), release }
    }

    fn get(&self) -> *mut c_void {
        self.handle.0
    }

    fn leak(self) -> Handle {
        mem::ManuallyDrop::new(self).handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !process::is_inherited(Api::OpenCl) {
            // SAFETY: we hold this reference and `release` is the call for its type.
            let _ = unsafe { (self.release)(self.get()) };
        }
    }
}

/// The only `Owned` used as a fence is the event that `submit` returns.
impl Fence for Owned {
    fn wait(&self) -> Result<()> {
        call!(event::wait_for_events(&[self.get()]))
    }
}

/// Takes the event of a command that was just queued, and starts it: a driver may otherwise sit on it until a wait.
fn submit(queue: Handle, event: *mut c_void) -> Owned {
    // The command is queued either way, and the next wait reports a broken queue.
    let _ = command_queue::flush(queue.0);
    Owned::new(event, event::release_event)
}

fn query<T: From<cl3::info_type::InfoType>>(device: Handle, name: u32) -> Result<T> {
    get_device_info(device.0, name).map(T::from).map_err(|code| error("get_device_info", code))
}

/// Describes a device, or returns `None` if it cannot run our kernels.
fn describe(device: Handle) -> Option<DeviceInfo> {
    let text = |name| query::<String>(device, name).ok().map(|text| text.trim().to_owned());
    let flag = |name| query::<u32>(device, name).is_ok_and(|value| value != 0);
    let version = text(CL_DEVICE_VERSION)?;
    let is_too_old = version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1");
    if is_too_old || !flag(CL_DEVICE_AVAILABLE) || !flag(CL_DEVICE_COMPILER_AVAILABLE) {
        return None;
    }
    let device_type: u64 = query(device, CL_DEVICE_TYPE).ok()?;
    let max_row_size = *query::<Vec<usize>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES).ok()?.first()?;
    Some(DeviceInfo {
        api: Api::OpenCl,
        index: 0,
        name: text(CL_DEVICE_NAME)?,
        driver: format!("{version}, driver {}", text(CL_DRIVER_VERSION)?),
        // A simulator claims every type.
        is_gpu: device_type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU) == CL_DEVICE_TYPE_GPU,
        shares_host_memory: flag(CL_DEVICE_HOST_UNIFIED_MEMORY),
        has_f64: query::<u64>(device, CL_DEVICE_DOUBLE_FP_CONFIG).is_ok_and(|config| config != 0),
        local_memory_bytes: query::<u64>(device, CL_DEVICE_LOCAL_MEM_SIZE).ok()? as usize,
        max_group_size: max_row_size.min(query(device, CL_DEVICE_MAX_WORK_GROUP_SIZE).ok()?),
        max_argument_bytes: query(device, CL_DEVICE_MAX_PARAMETER_SIZE).ok()?,
        memory_bytes: query(device, CL_DEVICE_GLOBAL_MEM_SIZE).ok()?,
        compute_units: query::<u32>(device, CL_DEVICE_MAX_COMPUTE_UNITS).ok()? as usize,
    })
}

/// Searches once, so that indices never change, and under a lock, as some drivers cannot start on two threads at once.
fn find() -> Result<Vec<(Handle, DeviceInfo)>> {
    static FOUND: Mutex<Vec<(Handle, DeviceInfo)>> = Mutex::new(Vec::new());
    let unavailable = |why: &str| {
        ErrorKind::Unavailable.with(format!(
            "{why}; install your GPU's OpenCL driver, or PoCL to run on the CPU, and an ICD loader \
             (on Debian: ocl-icd-libopencl1 and pocl-opencl-icd)"
        ))
    };
    let mut found = lock(&FOUND);
    if found.is_empty() {
        let platforms = platform::get_platform_ids().map_err(|code| match code {
            DLOPEN_RUNTIME_LOAD_FAILED => unavailable("the OpenCL library was not found"),
            _ => unavailable(&format!("no OpenCL platform was found ({})", error_text(code))),
        })?;
        // One broken platform must not hide the others.
        let all = platforms.into_iter().flat_map(|id| get_device_ids(id, CL_DEVICE_TYPE_ALL).unwrap_or_default());
        found.extend(all.map(Handle).filter_map(|device| Some((device, describe(device)?))));
        // A discrete GPU comes before an integrated one.
        found.sort_by_key(|(_, info)| (!info.is_gpu, info.shares_host_memory));
        found.iter_mut().enumerate().for_each(|(index, (_, info))| info.index = index);
    }
    if found.is_empty() { Err(unavailable("no OpenCL 1.2 device was found")) } else { Ok(found.clone()) }
}

pub(crate) fn devices() -> Result<Vec<DeviceInfo>> {
    Ok(find()?.into_iter().map(|(_, info)| info).collect())
}

/// The queues whose work runs on threads of this process.
static CPU_QUEUES: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// Keeps exit from tearing a driver down under its own worker threads.
extern "C" fn finish_cpu_queues() {
    if !process::is_inherited(Api::OpenCl) {
        for queue in lock(&CPU_QUEUES).iter() {
            let _ = command_queue::finish(queue.0);
        }
    }
}

pub(crate) struct OpenCl {
    info: DeviceInfo,
    device: Handle,
    context: Handle,
    queue: Handle,
    options: &'static str,
    max_allocation_bytes: u64,
    max_global_size: usize,
    alignment: usize,
}

fn create_queue(context: *mut c_void, device: Handle) -> Result<Owned> {
    // SAFETY: the context was made for this device.
    let queue = unsafe { call!(command_queue::create_command_queue(context, device.0, 0)) }?;
    Ok(Owned::new(queue, command_queue::release_command_queue))
}

impl OpenCl {
    pub fn open(info: DeviceInfo) -> Result<OpenCl> {
        let device = find()?[info.index].0;
        let rounds_correctly =
            query::<u64>(device, CL_DEVICE_SINGLE_FP_CONFIG)? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        let options = if rounds_correctly {
            "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
        } else {
            "-cl-std=CL1.2 -w"
        };
        let max_allocation_bytes = query(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)?;
        let max_global_size =
            if query::<u32>(device, CL_DEVICE_ADDRESS_BITS)? == 32 { u32::MAX as usize } else { usize::MAX };
        let alignment = MIN_ALIGNMENT.max(query::<u32>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN)? as usize / 8);
        let properties = [context::CL_CONTEXT_PLATFORM, query(device, CL_DEVICE_PLATFORM)?, 0];
        let context = call!(context::create_context(&[device.0], properties.as_ptr(), None, ptr::null_mut()))?;
        let context = Owned::new(context, context::release_context);
        let queue = create_queue(context.get(), device)?.leak();
        if !info.is_gpu {
            lock(&CPU_QUEUES).push(queue);
            process::at_exit(finish_cpu_queues);
        }
        Ok(OpenCl {
            info,
            device,
            context: context.leak(),
            queue,
            options,
            max_allocation_bytes,
            max_global_size,
            alignment,
        })
    }

    /// # Safety
    /// `host` is null, or points to `bytes` bytes that last as long as `flags` require.
    unsafe fn create_buffer(&self, flags: u64, bytes: usize, host: *const u8) -> Result<Owned> {
        // SAFETY: the context is never released, and the caller vouches for `host`.
        let buffer = unsafe { call!(memory::create_buffer(self.context.0, flags, bytes, host.cast_mut().cast())) }?;
        Ok(Owned::new(buffer, memory::release_mem_object))
    }

    fn build(&self, program: &Owned, entry: &str) -> Result<Box<dyn Program>> {
        let (device, options) = (self.device.0, CString::new(self.options).unwrap_or_default());
        call!(program::build_program(program.get(), &[device], &options, None, ptr::null_mut())).map_err(|error| {
            let log = program::get_program_build_info(program.get(), device, program::CL_PROGRAM_BUILD_LOG);
            error.kind.with(format!("{error}\n{}", log.map(String::from).unwrap_or_default().trim_end()))
        })?;
        let kernel = call!(kernel::create_kernel(program.get(), &CString::new(entry).unwrap_or_default()))?;
        let kernel = Owned::new(kernel, kernel::release_kernel);
        let group_size =
            call!(kernel::get_kernel_work_group_info(kernel.get(), device, kernel::CL_KERNEL_WORK_GROUP_SIZE))?;
        Ok(Box::new(ClKernel {
            queue: self.queue,
            runs_on_cpu: !self.info.is_gpu,
            launched_variants: Mutex::default(),
            argument_count: u32::from(call!(kernel::get_kernel_info(kernel.get(), kernel::CL_KERNEL_NUM_ARGS))?)
                as usize,
            max_group_size: self.info.max_group_size.min(group_size.into()),
            max_global_size: self.max_global_size,
            kernel: Mutex::new(kernel),
        }))
    }
}

fn to_memory(buffer: Owned) -> Memory {
    Memory(buffer.leak().0 as u64)
}

fn cl_mem(memory: Memory) -> *mut c_void {
    memory.0 as *mut c_void
}

impl Backend for OpenCl {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_allocation_bytes(&self) -> u64 {
        self.max_allocation_bytes
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: there is no host pointer.
        unsafe { self.create_buffer(memory::CL_MEM_READ_WRITE, bytes, ptr::null()) }.map(to_memory)
    }

    unsafe fn buffer_from_host(&self, from: *const u8, bytes: usize, how: HostBytes) -> Result<Option<Memory>> {
        let flags = match how {
            _ if !self.info.shares_host_memory => return Ok(None),
            HostBytes::Copied => memory::CL_MEM_READ_WRITE | memory::CL_MEM_COPY_HOST_PTR,
            HostBytes::Borrowed if !from.addr().is_multiple_of(self.alignment) => return Ok(None),
            HostBytes::Borrowed => memory::CL_MEM_READ_ONLY | memory::CL_MEM_USE_HOST_PTR,
        };
        // SAFETY: the caller vouches for the bytes, for as long as `how` requires.
        unsafe { self.create_buffer(flags, bytes, from) }.map(to_memory).map(Some)
    }

    fn free(&self, memory: Memory) {
        drop(Owned::new(cl_mem(memory), memory::release_mem_object));
    }

    fn pin(&self, bytes: usize) -> Result<*mut u8> {
        // OpenCL has no call for this, but drivers page-lock a mapped host-allocated buffer.
        let flags = memory::CL_MEM_READ_WRITE | memory::CL_MEM_ALLOC_HOST_PTR;
        let access = memory::CL_MAP_READ | memory::CL_MAP_WRITE;
        // Mapping on the main queue would wait for its kernels.
        let queue = create_queue(self.context.0, self.device)?;
        let mut pointer = ptr::null_mut();
        // SAFETY: there is no host pointer, and the buffer is leaked, so the mapping lasts.
        unsafe {
            let buffer = self.create_buffer(flags, bytes, ptr::null())?;
            let mapped = call!(command_queue::enqueue_map_buffer(
                queue.get(),
                buffer.get(),
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut pointer,
                0,
                ptr::null()
            ))?;
            submit(queue.leak(), mapped);
            buffer.leak();
        }
        Ok(pointer.cast())
    }

    unsafe fn write(&self, to: Memory, offset: usize, from: *const u8, bytes: usize) -> Result<Box<dyn Fence>> {
        // SAFETY: the caller vouches for the host range, and the driver checks the device range.
        let event = unsafe {
            call!(command_queue::enqueue_write_buffer(
                self.queue.0,
                cl_mem(to),
                CL_NON_BLOCKING,
                offset,
                bytes,
                from.cast(),
                0,
                ptr::null()
            ))
        }?;
        Ok(Box::new(submit(self.queue, event)))
    }

    unsafe fn read(&self, from: Memory, offset: usize, to: *mut u8, bytes: usize) -> Result<Box<dyn Fence>> {
        // SAFETY: the caller vouches for the host range, and the driver checks the device range.
        let event = unsafe {
            call!(command_queue::enqueue_read_buffer(
                self.queue.0,
                cl_mem(from),
                CL_NON_BLOCKING,
                offset,
                bytes,
                to.cast(),
                0,
                ptr::null()
            ))
        }?;
        Ok(Box::new(submit(self.queue, event)))
    }

    fn copy(&self, from: Memory, to: Memory, bytes: usize) -> Result<()> {
        // SAFETY: both buffers are live, and the driver checks the range.
        let event = unsafe {
            call!(command_queue::enqueue_copy_buffer(
                self.queue.0,
                cl_mem(from),
                cl_mem(to),
                0,
                0,
                bytes,
                0,
                ptr::null()
            ))
        }?;
        submit(self.queue, event);
        Ok(())
    }

    fn zero(&self, memory: Memory, bytes: usize) -> Result<()> {
        // The pattern has to divide the length, and some drivers store one pattern a thread.
        let pattern = [0u8; 16];
        let pattern_bytes = 1 << bytes.trailing_zeros().min(pattern.len().ilog2());
        // SAFETY: the buffer is live, and the driver copies the pattern before returning.
        let event = unsafe {
            call!(command_queue::enqueue_fill_buffer(
                self.queue.0,
                cl_mem(memory),
                pattern.as_ptr().cast(),
                pattern_bytes,
                0,
                bytes,
                0,
                ptr::null()
            ))
        }?;
        submit(self.queue, event);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        call!(command_queue::finish(self.queue.0))
    }

    fn compile_options(&self) -> String {
        self.options.to_owned()
    }

    fn compile(&self, source: &str, entry: &str) -> Result<Compiled> {
        let program = call!(program::create_program_with_source(self.context.0, &[source]))?;
        let program = Owned::new(program, program::release_program);
        let kernel = self.build(&program, entry)?;
        let binaries = program::get_program_info(program.get(), program::CL_PROGRAM_BINARIES).map(Vec::<Vec<u8>>::from);
        Ok((kernel, binaries.unwrap_or_default().pop().filter(|binary| !binary.is_empty())))
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Box<dyn Program>> {
        // SAFETY: the context was made for this device, and the binary is checksummed output of this driver.
        let program =
            unsafe { call!(program::create_program_with_binary(self.context.0, &[self.device.0], &[binary])) }?;
        self.build(&Owned::new(program, program::release_program), entry)
    }
}

struct ClKernel {
    queue: Handle,
    /// Arguments are state of the kernel, so the lock is held from setting the first until the launch is queued.
    kernel: Mutex<Owned>,
    runs_on_cpu: bool,
    /// Each group size seen, and whether its grid was small.
    launched_variants: Mutex<HashSet<(u32, bool)>>,
    argument_count: usize,
    max_group_size: usize,
    max_global_size: usize,
}

fn set_argument<T>(kernel: &Owned, index: u32, value: T) -> Result<()> {
    // SAFETY: the driver copies `value` before returning, and the caller holds the kernel's lock.
    unsafe { call!(kernel::set_kernel_arg(kernel.get(), index, size_of::<T>(), (&raw const value).cast())) }
}

impl Program for ClKernel {
    fn max_group_size(&self) -> usize {
        self.max_group_size
    }

    fn launch(&self, groups: [u32; 3], group_size: u32, arguments: &[Argument]) -> Result<()> {
        // The driver would fill in missing arguments from the last launch, whose buffers may be gone.
        if arguments.len() != self.argument_count {
            let (wanted, given) = (self.argument_count, arguments.len());
            return Err(ErrorKind::Driver.with(format!("the kernel takes {wanted} arguments, not {given}")));
        }
        let ([x, y, z], local) = (groups.map(|count| count as usize), [group_size as usize, 1, 1]);
        let Some(row) = x.checked_mul(local[0]).filter(|&row| row <= self.max_global_size) else {
            return Err(ErrorKind::Driver.with(format!("{x} groups of {group_size} overflow the device's size_t")));
        };
        let kernel = lock(&self.kernel);
        for (index, argument) in (0..).zip(arguments) {
            match *argument {
                Argument::Buffer(buffer) => set_argument(&kernel, index, cl_mem(buffer.memory)),
                Argument::Word(word) => set_argument(&kernel, index, word),
                Argument::Long(long) => set_argument(&kernel, index, long),
            }?;
        }
        let global = [row, y, z];
        // SAFETY: every argument was just set, and both size arrays have three entries.
        let event = unsafe {
            call!(command_queue::enqueue_nd_range_kernel(
                self.queue.0,
                kernel.get(),
                3,
                ptr::null(),
                global.as_ptr(),
                local.as_ptr(),
                0,
                ptr::null()
            ))
        }?;
        let launched = submit(self.queue, event);
        drop(kernel);
        // PoCL compiles each variant on a worker thread at its first launch, and crashes if exit destroys LLVM
        // meanwhile. Our exit handler cannot prevent that: destructors that LLVM registers after it run before it.
        let variant = (group_size, global.iter().all(|&size| size < POCL_SMALL_GRID));
        if self.runs_on_cpu && lock(&self.launched_variants).insert(variant) {
            launched.wait()?;
        }
        Ok(())
    }
}
