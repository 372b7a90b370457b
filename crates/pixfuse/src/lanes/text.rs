//! Lanes that write a formula out as a C function. `gpu/dialect.rs` defines the upper-case names for each API.

use super::{Binary, Bundle, Comparison, Float, Lane, Lanes, Logic, Of, Sink, Source, Unary, V};
use crate::DType;
use std::cell::RefCell;
use std::fmt::Write;

#[derive(Clone, Copy)]
pub(crate) struct Text;

/// A variable or literal of the function being written.
#[derive(Clone, Copy)]
pub(crate) struct Name(usize);

#[derive(Default)]
struct Function {
    names: Vec<String>,
    arguments: Vec<String>,
    body: String,
    variables: usize,
    computes_in_f64: bool,
}

/// Marks a function that does more with `f64` values than move them.
pub(crate) const F64_FUNCTION: &str = "F64_FUNCTION";

thread_local!(static FUNCTION: RefCell<Function> = RefCell::default());

/// The C type of a variable. Small integers are held in an `int`, as GPU registers hold them.
pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::U32 => "u32",
        DType::I64 => "i64",
        DType::F32 => "float",
        DType::F64 => "f64",
        _ => "int",
    }
}

/// A C literal with exactly the value of the given bits.
pub(crate) fn c_literal(dtype: DType, word: u64) -> String {
    let (single, double) = (f32::from_word(word), f64::from_word(word));
    match dtype {
        DType::F32 if single.is_finite() => format!("{single:?}f"),
        DType::F32 => format!("AS_FLOAT({:#x}u)", word as u32),
        DType::F64 if word == 0 => "(f64)0".into(),
        DType::F64 if double.is_finite() => format!("{double:?}"),
        DType::F64 => format!("AS_F64(LITERAL64({word:#x}))"),
        DType::U32 => format!("{:#x}u", word as u32),
        DType::I64 => format!("(i64)LITERAL64({word:#x})"),
        _ if word as i32 == i32::MIN => "(-2147483647 - 1)".into(),
        _ => format!("{}", word as i32),
    }
}

/// Writes `formula` as a C function with the given name. It takes `In` by value, then `Out` by pointer.
pub(crate) fn c_function<In: Bundle, Out: Bundle>(
    name: &str,
    formula: impl FnOnce(Of<Text, In>) -> Of<Text, Out>,
) -> String {
    FUNCTION.take();
    Out::write(formula(In::read(&mut Signature, 0)), &mut Signature, 0);
    let function = FUNCTION.take();
    let prefix = if function.computes_in_f64 { F64_FUNCTION } else { "FUNCTION" };
    format!("{prefix} void {name}({}) {{\n{}}}\n", function.arguments.join(", "), function.body)
}

struct Signature;

impl Source<Text> for Signature {
    fn get<T: Lane>(&mut self, position: usize) -> V<Text, T> {
        FUNCTION.with_borrow_mut(|function| function.arguments.push(format!("{} a{position}", c_type(T::DTYPE))));
        V(name(format!("a{position}")))
    }
}

impl Sink<Text> for Signature {
    fn put<T: Lane>(&mut self, position: usize, value: V<Text, T>) {
        let statement = format!("  *out{position} = {};\n", value.0);
        FUNCTION.with_borrow_mut(|function| {
            function.arguments.push(format!("{}* out{position}", c_type(T::DTYPE)));
            function.body += &statement;
        });
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        FUNCTION.with_borrow(|function| f.write_str(&function.names[self.0]))
    }
}

fn name(text: String) -> Name {
    FUNCTION.with_borrow_mut(|function| {
        function.names.push(text);
        Name(function.names.len() - 1)
    })
}

fn define(c_type: &str, expression: String) -> Name {
    name(FUNCTION.with_borrow_mut(|function| {
        let variable = format!("t{}", function.variables);
        function.variables += 1;
        let _ = writeln!(function.body, "  const {c_type} {variable} = {expression};");
        variable
    }))
}

/// Defines a variable from an integer expression that may have left the range of `T`.
fn define_wrapped<T: Lane>(expression: String) -> Name {
    define(c_type(T::DTYPE), format!("({})({expression})", T::DTYPE))
}

fn note_arithmetic<T: Lane>() {
    FUNCTION.with_borrow_mut(|function| function.computes_in_f64 |= T::DTYPE == DType::F64);
}

/// C leaves signed overflow undefined, so wrapping arithmetic goes through this type.
fn unsigned<T: Lane>() -> &'static str {
    if size_of::<T>() == 8 { "u64" } else { "u32" }
}

impl Lanes for Text {
    type Value<T: Lane> = Name;
    type Mask = Name;

    fn constant<T: Lane>(value: T) -> Name {
        let literal = c_literal(T::DTYPE, value.to_word());
        name(if literal.starts_with('-') { format!("({literal})") } else { literal })
    }

    fn unary<T: Lane>(op: Unary, a: Name) -> Name {
        note_arithmetic::<T>();
        let unsigned = unsigned::<T>();
        let expression = match op {
            Unary::Neg if T::IS_FLOAT => format!("-{a}"),
            Unary::Abs if T::IS_FLOAT => format!("fabs({a})"),
            Unary::Neg => return define_wrapped::<T>(format!("0 - ({unsigned}){a}")),
            Unary::Abs => return define_wrapped::<T>(format!("{a} < 0 ? 0 - ({unsigned}){a} : ({unsigned}){a}")),
            Unary::Not => return define_wrapped::<T>(format!("~{a}")),
            Unary::CountOnes => format!("COUNT_ONES((u32)(u{}){a})", 8 * size_of::<T>()),
            _ => format!("{}({a})", format!("{op:?}").to_lowercase()),
        };
        define(c_type(T::DTYPE), expression)
    }

    fn binary<T: Lane>(op: Binary, a: Name, b: Name) -> Name {
        note_arithmetic::<T>();
        let arithmetic = |sign: &str| match (T::IS_FLOAT, unsigned::<T>()) {
            (true, _) => define(c_type(T::DTYPE), format!("{a} {sign} {b}")),
            (false, unsigned) => define_wrapped::<T>(format!("({unsigned}){a} {sign} ({unsigned}){b}")),
        };
        let saturating = |sign: &str| format!("min(max({a} {sign} {b}, {:?}), {:?})", T::MIN, T::MAX);
        let expression = match op {
            Binary::Add => return arithmetic("+"),
            Binary::Sub => return arithmetic("-"),
            Binary::Mul => return arithmetic("*"),
            Binary::Shl => return arithmetic("<<"),
            Binary::Div => format!("{a} / {b}"),
            Binary::Rem if T::IS_FLOAT => format!("fmod({a}, {b})"),
            Binary::Rem => format!("{a} % {b}"),
            Binary::Min => format!("{a} < {b} ? {a} : {b}"),
            Binary::Max => format!("{a} > {b} ? {a} : {b}"),
            Binary::And => format!("{a} & {b}"),
            Binary::Or => format!("{a} | {b}"),
            Binary::Xor => format!("{a} ^ {b}"),
            Binary::Shr => format!("{a} >> {b}"),
            Binary::SaturatingAdd => saturating("+"),
            Binary::SaturatingSub => saturating("-"),
            Binary::MulHigh if size_of::<T>() == 2 => format!("(u32){a} * (u32){b} >> 16"),
            Binary::MulHigh => format!("MUL_HIGH({a}, {b})"),
            Binary::Pow => format!("pow({a}, {b})"),
            Binary::Atan2 => format!("atan2({a}, {b})"),
        };
        define(c_type(T::DTYPE), expression)
    }

    fn fma<T: Float>(a: Name, b: Name, c: Name) -> Name {
        note_arithmetic::<T>();
        define(c_type(T::DTYPE), format!("fma({a}, {b}, {c})"))
    }

    fn compare<T: Lane>(op: Comparison, a: Name, b: Name) -> Name {
        note_arithmetic::<T>();
        let sign = match op {
            Comparison::Eq => "==",
            Comparison::Ne => "!=",
            Comparison::Lt => "<",
            Comparison::Le => "<=",
        };
        define("bool", format!("{a} {sign} {b}"))
    }

    fn logic(op: Logic, a: Name, b: Name) -> Name {
        let sign = match op {
            Logic::And => "&",
            Logic::Or => "|",
            Logic::Xor => "^",
        };
        define("bool", format!("{a} {sign} {b}"))
    }

    fn not(mask: Name) -> Name {
        define("bool", format!("!{mask}"))
    }

    fn select<T: Lane>(mask: Name, yes: Name, no: Name) -> Name {
        define(c_type(T::DTYPE), format!("{mask} ? {yes} : {no}"))
    }

    fn cast<A: Lane, B: Lane>(a: Name) -> Name {
        if A::DTYPE == B::DTYPE {
            return a;
        }
        note_arithmetic::<A>();
        note_arithmetic::<B>();
        match (A::DTYPE, B::DTYPE) {
            (_, to) if to.is_float() => define(c_type(to), format!("({}){a}", c_type(to))),
            _ => define_wrapped::<B>(a.to_string()),
        }
    }

    fn reinterpret<A: Lane, B: Lane>(a: Name) -> Name {
        match (A::DTYPE, B::DTYPE) {
            (from, to) if from == to => a,
            (DType::F32, _) => define_wrapped::<B>(format!("FLOAT_BITS({a})")),
            (DType::F64, _) => define_wrapped::<B>(format!("F64_BITS({a})")),
            (_, DType::F32) => define("float", format!("AS_FLOAT({a})")),
            (_, DType::F64) => define("f64", format!("AS_F64({a})")),
            _ => Text::cast::<A, B>(a),
        }
    }

    fn clamp<T: Lane>(a: Name, low: Name, high: Name) -> Name {
        note_arithmetic::<T>();
        let prefix = if T::IS_FLOAT { "f" } else { "" };
        define(c_type(T::DTYPE), format!("{prefix}min({prefix}max({a}, {low}), {high})"))
    }

    fn nearest_byte(x: V<Text, f32>) -> V<Text, u8> {
        V(define("int", format!("NEAREST_BYTE({}, {})", x.0, x.round_small::<u8>().0)))
    }

    fn exp2_weight(x: V<Text, f32>, _: bool) -> V<Text, f32> {
        V(define("float", format!("NATIVE_EXP2({})", x.0)))
    }
}
