//! The spellings that differ between OpenCL C and CUDA, and the helpers that every kernel shares.

use pixfuse_driver::Api;

/// A macro, then its OpenCL and CUDA definitions.
const SPELLINGS: &[[&str; 3]] = &[
    [
        "KERNEL(threads, groups)",
        "__kernel __attribute__((reqd_work_group_size(threads, 1, 1)))",
        "extern \"C\" __global__ __launch_bounds__(threads, groups)",
    ],
    ["FUNCTION", "static inline __attribute__((always_inline))", "static __device__ __forceinline__"],
    ["GLOBAL", "__global", ""],
    ["LOCAL", "__local __attribute__((aligned(16)))", "__shared__ __align__(16)"],
    ["LOCAL_WORD", "__local aliasing_word", "u32"],
    ["RESTRICT", "restrict", "__restrict__"],
    ["BARRIER", "barrier(CLK_LOCAL_MEM_FENCE)", "__syncthreads()"],
    ["THREAD", "(int)get_local_id(0)", "(int)threadIdx.x"],
    // PoCL 3.1 miscompiled two fills once it could see that their loops go round only once.
    ["OPAQUE_THREADS(threads)", "(int)get_local_size(0)", "threads"],
    ["GROUP_X", "(int)get_group_id(0)", "(int)blockIdx.x"],
    ["GROUP_Y", "(int)get_group_id(1)", "(int)blockIdx.y"],
    ["GROUP_Z", "(int)get_group_id(2)", "(int)blockIdx.z"],
    ["LITERAL64(x)", "x##UL", "x##ULL"],
    ["AS_FLOAT(x)", "as_float((u32)(x))", "__uint_as_float(x)"],
    ["FLOAT_BITS", "as_uint", "__float_as_uint"],
    ["MUL_HIGH", "mul_hi", "__umulhi"],
    ["COUNT_ONES", "popcount", "__popc"],
    ["ATOMIC_ADD", "atomic_add", "atomicAdd"],
    ["NATIVE_EXP2", "native_exp2", "approximate_exp2"],
    ["NEAREST_BYTE(x, portable)", "portable", "nearest_byte(x)"],
];

const OPENCL: &str = "#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
// Tiles are written and read both as words and as elements.
typedef uint __attribute__((may_alias)) aliasing_word;
";
const OPENCL_F64: &str = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define AS_F64(x) as_double((u64)(x))
#define F64_BITS as_ulong
";

const CUDA: &str = r#"typedef long long i64;
typedef unsigned long long u64;
static __device__ __forceinline__ float approximate_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
static __device__ __forceinline__ int nearest_byte(float x) {
  unsigned y;
  asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(y) : "f"(x));
  __builtin_assume(y < 256);
  return y;
}
"#;
const CUDA_F64: &str =
    "typedef double f64;\n#define AS_F64 __longlong_as_double\n#define F64_BITS __double_as_longlong\n";

/// Without `double`, its values can still be moved as plain bits.
const NO_F64: &str = "typedef u64 f64;\n#define AS_F64\n#define F64_BITS\n";

const SHARED: &str = r#"#define F64_FUNCTION FUNCTION
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned int u32;
typedef int i32;
typedef float f32;

// Elements of a run of pixels that was loaded, or will be stored, as whole words.
#define GET_u8(w, i) (int)(w[(i) / 4] >> (i) % 4 * 8 & 0xffu)
#define GET_i8(w, i) (int)(i8)(w[(i) / 4] >> (i) % 4 * 8)
#define GET_u16(w, i) (int)(w[(i) / 2] >> (i) % 2 * 16 & 0xffffu)
#define GET_i16(w, i) (int)(i16)(w[(i) / 2] >> (i) % 2 * 16)
#define GET_u32(w, i) w[i]
#define GET_i32(w, i) (int)w[i]
#define GET_f32(w, i) AS_FLOAT(w[i])
#define GET_i64(w, i) (i64)((u64)w[2 * (i) + 1] << 32 | w[2 * (i)])
#define GET_f64(w, i) AS_F64(GET_i64(w, i))
#define PUT_u8(w, i, v) w[(i) / 4] |= (u32)(u8)(v) << (i) % 4 * 8
#define PUT_i8 PUT_u8
#define PUT_u16(w, i, v) w[(i) / 2] |= (u32)(u16)(v) << (i) % 2 * 16
#define PUT_i16 PUT_u16
#define PUT_u32(w, i, v) w[i] = (u32)(v)
#define PUT_i32 PUT_u32
#define PUT_f32(w, i, v) w[i] = FLOAT_BITS(v)
#define PUT_i64(w, i, v) (w[2 * (i)] = (u32)(v), w[2 * (i) + 1] = (u32)((u64)(v) >> 32))
#define PUT_f64(w, i, v) PUT_i64(w, i, F64_BITS(v))

// The position inside low..high that mirrors p. `gap` is 1 where the edge pixel is not repeated.
FUNCTION int mirror(int p, int low, int high, int gap) {
  if (p >= low && p < high) return p;
  const u32 extent = high - low, period = max(2 * (extent - gap), 1u);
  const u32 phase = (u32)(p < low ? low - p - 1 + gap : p - low) % period;
  return low + (int)(phase < extent ? phase : period - phase - 1 + gap);
}

typedef struct { int start, end; } Span;

// The part of `extent` positions from `first`, cut into blocks of `size`, whose blocks lie inside low..high.
FUNCTION Span whole_blocks(int first, int extent, int size, int low, int high) {
  const int start = (int)(((u32)max(low - first, 0) + size - 1) / size) * size;
  const int end = high - first >= extent ? extent : (int)((u32)max(high - first, 0) / size) * size;
  const Span span = {first + start, first + end};
  return span;
}

// The part of `span` that lies in `whole`, counted from the start of that.
FUNCTION Span within(Span span, Span whole) {
  const int length = max(whole.end - whole.start, 0), start = min(max(span.start - whole.start, 0), length);
  const Span part = {start, min(max(span.end - whole.start, start), length)};
  return part;
}

FUNCTION int wrap(int p, int low, int high) {
  if (p >= low && p < high) return p;
  const int phase = (p - low) % (high - low);
  return phase < 0 ? high + phase : low + phase;
}
"#;

/// What comes before a kernel's own text.
pub(super) fn prelude(api: Api, has_f64: bool) -> String {
    let (column, basics, f64) = match api {
        Api::OpenCl => (1, OPENCL, OPENCL_F64),
        Api::Cuda => (2, CUDA, CUDA_F64),
    };
    let macros: String = SPELLINGS.iter().map(|row| format!("#define {} {}\n", row[0], row[column])).collect();
    [basics, if has_f64 { f64 } else { NO_F64 }, &macros, SHARED].concat()
}
