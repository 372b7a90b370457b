//! Finding and calling NVRTC, CUDA's compiler library. `cudarc` can only load it from the loader's path, so we do it.
#![allow(unsafe_code)]

use std::env::{self, consts::DLL_SUFFIX};
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{fs, mem, ptr};

use libloading::Library;

use crate::{ErrorKind, Result, lock};

/// The CUDA releases served, the preferred one first.
const MAJOR_VERSIONS: [i32; 2] = [13, 12];
/// Where the library lies below a searched folder: in it, in a toolkit, or in site-packages.
const SUBFOLDERS: [&str; 9] = [
    "",
    "lib64",
    "lib",
    "bin",
    "bin/x64",
    "nvidia/cu13/lib",
    "nvidia/cu13/bin/x86_64",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cuda_nvrtc/bin",
];
/// IEEE arithmetic with every step rounded, as on the CPU.
const OPTIONS: [&str; 4] = ["--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"];
const NVRTC_ERROR_OUT_OF_MEMORY: c_int = 1;

static LIBRARY_DIRS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
/// Failures are not remembered, since [`add_library_dir`] may cure them.
static LOADED: [OnceLock<Nvrtc>; MAJOR_VERSIONS.len()] = [const { OnceLock::new() }; MAJOR_VERSIONS.len()];

/// Adds a place to look for NVRTC: the library's own folder, a CUDA toolkit, or a `site-packages` folder.
///
/// The search goes through `PIXFUSE_NVRTC_DIR`, these folders, the loader's path, `CUDA_HOME`, `CUDA_PATH`,
/// `/usr/local/cuda`, and the active virtual or conda environment. It takes NVRTC 13 over 12 if the driver allows.
pub fn add_library_dir(dir: PathBuf) {
    let mut dirs = lock(&LIBRARY_DIRS);
    if !dirs.contains(&dir) {
        dirs.push(dir);
    }
}

/// Compiles CUDA source for `sm_80` and discards the result. It needs NVRTC, but no GPU or driver.
///
/// # Errors
/// [`ErrorKind::Compile`] with the compiler's log, or [`ErrorKind::Unavailable`] without NVRTC.
pub fn check_cuda_source(source: &str) -> Result<()> {
    Compiler::find(MAJOR_VERSIONS[0], 80)?.compile(source).map(drop)
}

/// An NVRTC and the architecture it compiles for.
pub(crate) struct Compiler {
    nvrtc: &'static Nvrtc,
    architecture: i32,
    /// PTX for an older architecture, which the driver finishes, when NVRTC does not know the device's own.
    emits_ptx: bool,
}

impl Compiler {
    /// A driver loads nothing from a later major release, and NVRTC 13 has dropped devices that 12 serves.
    pub fn find(driver_major: i32, device_architecture: i32) -> Result<Compiler> {
        let mut fallback = None;
        for (&major, loaded) in MAJOR_VERSIONS.iter().zip(&LOADED).filter(|(major, _)| **major <= driver_major) {
            let Some(nvrtc) = loaded.get().or_else(|| search(major).map(|found| loaded.get_or_init(|| found))) else {
                continue;
            };
            match nvrtc.architectures.iter().copied().filter(|&known| known <= device_architecture).max() {
                Some(architecture) if architecture == device_architecture => {
                    return Ok(Compiler { nvrtc, architecture, emits_ptx: false });
                }
                Some(architecture) => fallback = fallback.or(Some(Compiler { nvrtc, architecture, emits_ptx: true })),
                None => {}
            }
        }
        let package = if driver_major >= 13 && device_architecture >= 75 { "" } else { "-cu12" };
        fallback.ok_or_else(|| {
            ErrorKind::Unavailable.with(format!(
                "CUDA needs NVRTC, and none was found for CUDA {driver_major} and sm_{device_architecture}; run \
                 `pip install nvidia-cuda-nvrtc{package}` or install the CUDA toolkit, and set PIXFUSE_NVRTC_DIR to \
                 the library's folder if it is still not found"
            ))
        })
    }

    pub fn version(&self) -> String {
        format!("{}.{}", self.nvrtc.version[0], self.nvrtc.version[1])
    }

    pub fn options(&self) -> Vec<String> {
        let target =
            format!("--gpu-architecture={}_{}", if self.emits_ptx { "compute" } else { "sm" }, self.architecture);
        OPTIONS.into_iter().map(String::from).chain([target]).collect()
    }

    /// Returns a cubin, or PTX with its closing NUL.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let nvrtc = self.nvrtc;
        let source = CString::new(source).map_err(|_| ErrorKind::Compile.with("kernel source holds a NUL"))?;
        let options: Vec<_> = self.options().into_iter().flat_map(CString::new).collect();
        let options_c: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the calls, and the program is used only between its creation and destruction.
        let (status, output) = unsafe {
            let mut status =
                (nvrtc.create)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, ptr::null(), ptr::null());
            let mut output = None;
            if status == 0 {
                status = (nvrtc.compile)(program, options_c.len() as c_int, options_c.as_ptr());
                let binary = if self.emits_ptx { &nvrtc.ptx } else { &nvrtc.cubin };
                output = if status == 0 { binary } else { &nvrtc.log }.fetch(program);
                (nvrtc.destroy)(&mut program);
            }
            (status, output)
        };
        match (status, output) {
            (0, Some(binary)) => Ok(binary),
            (0, None) => Err(ErrorKind::Driver.with("NVRTC compiled the kernel but returned no binary")),
            (NVRTC_ERROR_OUT_OF_MEMORY, _) => Err(ErrorKind::OutOfMemory.with("NVRTC ran out of host memory")),
            (_, log) => {
                let log = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
                Err(ErrorKind::Compile.with(format!("NVRTC error {status}:\n{}", log.trim_end_matches(['\0', '\n']))))
            }
        }
    }
}

type Handle = *mut c_void;
type Strings = *const *const c_char;

struct Nvrtc {
    version: [c_int; 2],
    architectures: Vec<c_int>,
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
}

/// The pair of calls that fetches one product of a compile.
struct Output {
    size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    get: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
}

impl Output {
    /// # Safety
    /// `program` is live and came from the same library.
    unsafe fn fetch(&self, program: Handle) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the caller vouches for `program`.
        let has_output = unsafe { (self.size)(program, &mut size) } == 0 && size > 0;
        let mut bytes = vec![0; size];
        // SAFETY: `bytes` has the size that NVRTC asked for.
        (has_output && unsafe { (self.get)(program, bytes.as_mut_ptr()) } == 0).then_some(bytes)
    }
}

fn search(major: i32) -> Option<Nvrtc> {
    let name = if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc{DLL_SUFFIX}.{major}") };
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let search_below = |root: PathBuf| {
        let paths =
            SUBFOLDERS.iter().filter_map(|subfolder| std::path::absolute(root.join(subfolder).join(&name)).ok());
        paths.filter(|path| path.is_file()).find_map(|path| load(&path))
    };
    let chosen = variable("PIXFUSE_NVRTC_DIR").into_iter().chain(lock(&LIBRARY_DIRS).clone());
    let toolkits = [variable("CUDA_HOME"), variable("CUDA_PATH"), cfg!(unix).then(|| "/usr/local/cuda".into())];
    let environments = [variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")].into_iter().flatten().flat_map(|root| {
        let site_packages = entries(&root.join("lib"), "python").into_iter().map(|python| python.join("site-packages"));
        site_packages.chain([root.join("Lib/site-packages"), root])
    });
    { chosen }
        .find_map(search_below)
        .or_else(|| load(Path::new(&name)))
        .or_else(|| toolkits.into_iter().flatten().chain(environments).find_map(search_below))
}

/// The entries of a folder whose names hold `part`.
fn entries(dir: &Path, part: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(dir).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_name().to_string_lossy().contains(part)).map(|entry| entry.path()).collect()
}

fn load(path: &Path) -> Option<Nvrtc> {
    // SAFETY: these are NVIDIA's libraries, the signatures are those of nvrtc.h, and nothing is ever unloaded.
    unsafe {
        let library = mem::ManuallyDrop::new(Library::new(path).ok()?);
        // NVRTC opens its builtins by bare name, which finds them off the loader's path only if they are loaded.
        for builtins in path.parent().map(|dir| entries(dir, "nvrtc-builtins")).unwrap_or_default() {
            mem::forget(Library::new(&builtins));
        }
        let output = |name: &str| {
            let size = *library.get(format!("nvrtcGet{name}Size").as_str()).ok()?;
            Some(Output { size, get: *library.get(format!("nvrtcGet{name}").as_str()).ok()? })
        };
        let get_version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int = *library.get("nvrtcVersion").ok()?;
        let query = |name: &str, answer: *mut c_int| {
            (library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(name).ok()?(answer) == 0).then_some(())
        };
        let (mut major, mut minor, mut count) = (0, 0, 0);
        get_version(&mut major, &mut minor);
        query("nvrtcGetNumSupportedArchs", &mut count)?;
        let mut architectures = vec![0; usize::try_from(count).ok()?];
        query("nvrtcGetSupportedArchs", architectures.as_mut_ptr())?;
        Some(Nvrtc {
            version: [major, minor],
            architectures,
            create: *library.get("nvrtcCreateProgram").ok()?,
            compile: *library.get("nvrtcCompileProgram").ok()?,
            destroy: *library.get("nvrtcDestroyProgram").ok()?,
            log: output("ProgramLog")?,
            cubin: output("CUBIN")?,
            ptx: output("PTX")?,
        })
    }
}
