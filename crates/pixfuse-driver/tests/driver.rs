//! Runs the driver layer on every device found. With `CI=true`, a missing OpenCL device or NVRTC is a failure.
//!
//! To use Oclgrind, set `OCL_ICD_VENDORS` to the path of its `liboclgrind-rt-icd.so`. The `oclgrind` command preloads
//! its library instead, which a program that loads OpenCL at run time bypasses.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fs, thread};

use pixfuse_driver::Argument::{Long, Word};
use pixfuse_driver::*;
use tempfile::TempDir;

thread_local!(static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) });

/// The environment before OpenCL starts. Some ICD loaders cut `OCL_ICD_FILENAMES` at its first separator, in place,
/// which would hide devices from a child process.
static ENVIRONMENT: LazyLock<Vec<(OsString, OsString)>> = LazyLock::new(|| env::vars_os().collect());

/// The pool and the cache folder are global, so tests take turns, each with an empty cache.
struct Turn {
    gpus: Vec<&'static Gpu>,
    cache: PathBuf,
    _folder: TempDir,
    _lock: MutexGuard<'static, ()>,
}

fn turn() -> Turn {
    static TURN: Mutex<()> = Mutex::new(());
    let _lock = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    LazyLock::force(&ENVIRONMENT);
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    set_cache_dir(Some(cache.clone()));
    set_observer(|event| EVENTS.with_borrow_mut(|events| events.push(*event)));
    let mut gpus = Vec::new();
    for api in [Api::OpenCl, Api::Cuda] {
        match devices(api) {
            Ok(found) => gpus.extend(found.iter().map(|info| Gpu::open(api, info.index).unwrap())),
            Err(error) => skip(&error, api == Api::OpenCl),
        }
    }
    Turn { gpus, cache, _folder: folder, _lock }
}

fn skip(error: &Error, needed_in_ci: bool) {
    assert_eq!(error.kind, ErrorKind::Unavailable, "{error}");
    assert!(!(needed_in_ci && env::var("CI").is_ok_and(|ci| ci == "true")), "{error}");
    eprintln!("skipped: {error}");
}

/// A kernel named `run`, in which `i` counts the threads of the whole grid.
fn source(api: Api, parameters: &str, body: &str) -> String {
    let head = match api {
        Api::OpenCl => {
            "#pragma OPENCL FP_CONTRACT OFF\n#define GLOBAL __global\ntypedef ulong u64;\n\
             #define INDEX (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) \
             + get_global_id(0)\n__kernel"
        }
        Api::Cuda => {
            "#define GLOBAL\ntypedef unsigned long long u64;\n\
             #define INDEX ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.x \
             + threadIdx.x\nextern \"C\" __global__"
        }
    };
    format!("{head} void run({parameters}) {{ unsigned i = INDEX; {body} }}")
}

fn compile(gpu: &Gpu, parameters: &str, body: &str) -> Kernel {
    gpu.compile(&source(gpu.info().api, parameters, body), "run").unwrap()
}

fn adder(gpu: &Gpu) -> Kernel {
    compile(gpu, "GLOBAL unsigned char* to, GLOBAL const unsigned char* from, unsigned n", "to[i] = from[i] + n;")
}

fn add(kernel: &Kernel, from: &Buffer, n: u32) -> Buffer {
    let to = from.gpu().allocate(from.len()).unwrap();
    let arguments = [Argument::Buffer(&to), Argument::Buffer(from), Word(n)];
    from.gpu().launch(kernel, [from.len() as u32, 1, 1], 1, &arguments).unwrap();
    to
}

fn contents(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0xAA; buffer.len()];
    buffer.gpu().download(buffer, 0, &mut bytes).unwrap();
    bytes
}

fn pattern(len: usize, seed: usize) -> Vec<u8> {
    (seed..seed + len).map(|i| ((i as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind
}

#[test]
fn devices_are_listed_and_opened_once() {
    for gpu in &turn().gpus {
        let info = gpu.info();
        println!("{info:?}");
        assert!(info.max_group_size > 0 && info.max_argument_bytes >= 256 && info.memory_bytes > 0);
        assert!(std::ptr::eq(*gpu, Gpu::open(info.api, info.index).unwrap()));
        assert_eq!(kind(Gpu::open(info.api, usize::MAX)), ErrorKind::Unavailable);
    }
}

#[test]
fn bytes_survive_upload_copy_and_download() {
    for gpu in &turn().gpus {
        for len in [0, 1, 513, 256 << 10, (256 << 10) + 1, (3 << 20) + 7, (41 << 20) + 3] {
            let (expected, mut bytes) = (pattern(len, len), pattern(len, len));
            let first = gpu.upload(&bytes).unwrap();
            bytes.fill(1);
            let second = gpu.copy(&first).unwrap();
            gpu.zero(&first).unwrap();
            assert!(contents(&first).iter().all(|&byte| byte == 0), "{first:?}");
            assert!(contents(&second) == expected, "{second:?}");
            gpu.download(&second, len / 3, &mut bytes[len / 3..]).unwrap();
            assert!(bytes[len / 3..] == expected[len / 3..], "{second:?}");
        }
    }
}

#[test]
fn small_uploads_wrap_around_their_ring() {
    for gpu in &turn().gpus {
        let buffers: Vec<_> = (0..100).map(|seed| gpu.upload(&pattern(100_001, seed)).unwrap()).collect();
        for (seed, buffer) in buffers.iter().enumerate() {
            assert!(contents(buffer) == pattern(100_001, seed), "{gpu:?}, upload {seed}");
        }
    }
}

#[test]
fn arguments_and_all_three_grid_axes_arrive() {
    for gpu in &turn().gpus {
        let kernel =
            compile(gpu, "unsigned a, GLOBAL u64* to, unsigned b, u64 c, unsigned d", "to[i] = i * a + b + c + d;");
        let to = gpu.allocate(2 * 3 * 5 * 8 * 8).unwrap();
        gpu.launch(&kernel, [2, 3, 5], 8, &[Word(3), Argument::Buffer(&to), Word(10), Long(1 << 40), Word(200)])
            .unwrap();
        drop(kernel);
        let expected: Vec<_> = (0..240u64).flat_map(|i| (i * 3 + 210 + (1 << 40)).to_ne_bytes()).collect();
        assert_eq!(contents(&to), expected, "{gpu:?}");
    }
}

#[test]
fn float_arithmetic_matches_the_host() {
    for gpu in &turn().gpus {
        let body = "float x = v[i]; v[i] = sqrt(x * x + 0.1f) / (x * 0.7f + 3.0f);";
        let inputs = || (0..4096).map(|i| i as f32 * 0.0137);
        let values = gpu.upload(&inputs().flat_map(f32::to_ne_bytes).collect::<Vec<_>>()).unwrap();
        gpu.launch(&compile(gpu, "GLOBAL float* v", body), [64, 1, 1], 64, &[Argument::Buffer(&values)]).unwrap();
        let expected = inputs().map(|x| (x * x + 0.1).sqrt() / (x * 0.7 + 3.0)).flat_map(f32::to_ne_bytes);
        assert!(contents(&values).into_iter().eq(expected), "{gpu:?}");
    }
}

#[test]
fn threads_share_a_kernel_the_pool_and_the_staging() {
    // Oclgrind cannot be called from several threads.
    for gpu in turn().gpus.iter().filter(|gpu| !gpu.info().name.starts_with("Oclgrind")) {
        let kernel = &adder(gpu);
        thread::scope(|scope| {
            for n in 1..=4 {
                scope.spawn(move || {
                    let sum = (0..50).fold(gpu.upload(&[0; 64]).unwrap(), |sum, _| add(kernel, &sum, n));
                    assert_eq!(contents(&sum), [50 * n as u8; 64], "{gpu:?}");
                    let large = pattern(9 << 20, n as usize);
                    assert!(contents(&gpu.upload(&large).unwrap()) == large, "{gpu:?}");
                });
            }
        });
        gpu.release_pool();
    }
}

#[test]
fn bad_calls_are_errors_and_leave_the_device_usable() {
    let turn = turn();
    for gpu in &turn.gpus {
        let (kernel, buffer) = (adder(gpu), gpu.upload(&[1; 4]).unwrap());
        let arguments = [Argument::Buffer(&buffer), Argument::Buffer(&buffer), Word(1)];
        for bytes in [usize::MAX, usize::MAX / 2] {
            assert_eq!(kind(gpu.allocate(bytes)), ErrorKind::OutOfMemory);
        }
        for offset in [1, usize::MAX] {
            assert_eq!(kind(gpu.download(&buffer, offset, &mut [0; 4])), ErrorKind::Driver);
        }
        for (groups, group_size) in [([1, 65_536, 1], 1), ([1 << 31, 1, 1], 1), ([1; 3], 0), ([1; 3], 1 << 20)] {
            assert_eq!(kind(gpu.launch(&kernel, groups, group_size, &arguments)), ErrorKind::Driver);
        }
        gpu.launch(&kernel, [0, 1, 1], 1, &arguments).unwrap();
        for other in turn.gpus.iter().filter(|other| !std::ptr::eq(**other, *gpu)) {
            assert_eq!(kind(other.copy(&buffer)), ErrorKind::Driver);
            assert_eq!(kind(other.launch(&kernel, [1; 3], 1, &[])), ErrorKind::Driver);
        }
        let error = gpu.compile(&source(gpu.info().api, "", "no_such_name;"), "run").unwrap_err();
        assert!(error.kind == ErrorKind::Compile && error.message.contains("no_such_name"), "{error}");
        for entry in ["absent", "a\0b"] {
            assert_eq!(kind(gpu.compile(&source(gpu.info().api, "", ""), entry)), ErrorKind::Compile);
        }
        assert_eq!(contents(&add(&kernel, &buffer, 1)), [2; 4]);
    }
}

#[test]
fn host_memory_is_wrapped_only_where_shared_and_aligned() {
    #[repr(align(4096))]
    struct Page([u8; 4096]);
    for gpu in &turn().gpus {
        let (kernel, page) = (adder(gpu), Arc::new(Page([5; 4096])));
        // SAFETY: the range lies in `page`, which nothing writes.
        let wrap =
            |skip: usize| unsafe { gpu.wrap_host(page.0[skip..].as_ptr().cast_mut(), 64, page.clone()) }.unwrap();
        EVENTS.take();
        assert!(wrap(1).is_none());
        let sum = wrap(0).map(|wrapped| add(&kernel, &wrapped, 2));
        assert_eq!((EVENTS.take(), Arc::strong_count(&page)), (vec![], 1));
        assert_eq!(sum.as_ref().map(contents), gpu.info().shares_host_memory.then(|| vec![7; 64]));
    }
}

#[test]
fn cuda_memory_is_pooled_and_can_be_adopted() {
    for gpu in &turn().gpus {
        let lender = Arc::new(gpu.upload(&[3; 64]).unwrap());
        let Some(pointer) = lender.device_pointer() else {
            assert!(gpu.stream_handle().is_none() && gpu.order_before(1).is_err());
            continue;
        };
        for stream in [1, 2, gpu.stream_handle().unwrap()] {
            gpu.order_after(stream).and(gpu.order_before(stream)).unwrap();
        }
        let kernel = adder(gpu);
        // SAFETY: `lender` owns these 64 bytes.
        let sum = add(&kernel, &unsafe { gpu.adopt(pointer, 64, lender.clone()) }.unwrap(), 1);
        assert_eq!(contents(&sum), [4; 64]);
        drop(Arc::into_inner(lender).unwrap());
        assert_eq!((gpu.allocate(60).unwrap().device_pointer(), pointer % 128), (Some(pointer), 0));
    }
}

/// Compiles and runs a kernel, and tells whether it came from the disk.
fn hits_cache(gpu: &'static Gpu) -> bool {
    EVENTS.take();
    assert_eq!(contents(&add(&adder(gpu), &gpu.upload(&[1, 2]).unwrap(), 1)), [2, 3]);
    let events = EVENTS.take();
    assert!(matches!(events[1..], [Event::Upload { bytes: 2, .. }, Event::Download { bytes: 2, .. }]), "{events:?}");
    matches!(events[0], Event::DiskCacheHit { .. })
}

fn files(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|file| file.unwrap().path()).collect()
}

#[test]
fn a_damaged_or_unusable_cache_costs_a_recompile() {
    let turn = turn();
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| *bytes.last_mut().unwrap() ^= 1];
    for gpu in &turn.gpus {
        let _ = fs::remove_dir_all(&turn.cache);
        set_cache_dir(Some(turn.cache.clone()));
        assert!(!hits_cache(gpu) && hits_cache(gpu), "{gpu:?}");
        let file = files(&turn.cache).remove(0);
        for damage in damages {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(&file, bytes).unwrap();
            assert!(!hits_cache(gpu) && hits_cache(gpu), "{gpu:?}");
        }
        set_cache_dir(Some(file.join("below a file")));
        assert!(!hits_cache(gpu), "{gpu:?}");
    }
}

#[cfg(unix)]
#[test]
fn the_cache_is_private_and_bounded() {
    use std::os::unix::fs::PermissionsExt;
    let turn = turn();
    let Some(gpu) = turn.gpus.first() else { return };
    assert!(!hits_cache(gpu));
    assert_eq!(fs::metadata(&turn.cache).unwrap().permissions().mode() & 0o777, 0o700);
    let [ours, foreign] = ["old.pixfuse-kernel", "notes.txt"].map(|name| turn.cache.join(name));
    for path in [&ours, &foreign] {
        fs::File::create(path).unwrap().set_len(300 << 20).unwrap();
    }
    compile(gpu, "", "");
    assert!(!ours.exists() && foreign.exists() && hits_cache(gpu));
    fs::set_permissions(&turn.cache, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(!hits_cache(gpu));
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_errors() {
    for gpu in &turn().gpus {
        let (kernel, buffer) = (adder(gpu), gpu.upload(&[1]).unwrap());
        // SAFETY: the child only calls the code under test, then exits without unwinding.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let results = [
                devices(gpu.info().api).map(drop),
                Gpu::open(gpu.info().api, 0).map(drop),
                gpu.allocate(1).map(drop),
                gpu.upload(&[1]).map(drop),
                gpu.download(&buffer, 0, &mut [0]),
                gpu.zero(&buffer),
                gpu.compile("x", "x").map(drop),
                gpu.launch(&kernel, [1; 3], 1, &[]),
                gpu.finish(),
            ];
            drop((kernel, buffer));
            gpu.release_pool();
            let all_refused =
                results.into_iter().all(|result| result.is_err_and(|error| error.message.contains("fork")));
            // SAFETY: ends only the child.
            unsafe { libc::_exit(i32::from(!all_refused)) };
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0, "{gpu:?}");
        assert_eq!(contents(&add(&kernel, &buffer, 1)), [2]);
    }
}

#[test]
fn processes_share_a_cache_and_exit_with_work_queued() {
    let turn = turn();
    if let Some(cache) = env::var_os("SHARED_TEST_CACHE") {
        set_cache_dir(Some(cache.into()));
        for gpu in &turn.gpus {
            hits_cache(gpu);
            // A group size that is new to PoCL makes it compile again.
            let (kernel, buffer) = (adder(gpu), gpu.upload(&[0; 64]).unwrap());
            for _ in 0..100 {
                gpu.launch(&kernel, [1; 3], 64, &[Argument::Buffer(&buffer), Argument::Buffer(&buffer), Word(1)])
                    .unwrap();
            }
            std::mem::forget((kernel, buffer));
        }
        return;
    }
    let run_child = || {
        // Without its own cache, PoCL has to compile.
        let pocl_cache = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.envs(ENVIRONMENT.clone());
        command
            .arg("processes_share_a_cache")
            .env("SHARED_TEST_CACHE", &turn.cache)
            .env("POCL_CACHE_DIR", pocl_cache.path());
        let output = command.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run_child))));
    run_child();
    for gpu in &turn.gpus {
        assert!(hits_cache(gpu), "{gpu:?}");
    }
}

#[test]
fn cuda_source_is_checked_without_a_gpu() {
    let _turn = turn();
    if let Err(error) = check_cuda_source(&source(Api::Cuda, "float* v", "v[i] = sqrtf(v[i]);")) {
        return skip(&error, true);
    }
    let error = check_cuda_source(&source(Api::Cuda, "", "no_such_name;")).unwrap_err();
    assert!(error.kind == ErrorKind::Compile && error.message.contains("no_such_name"), "{error}");
}
