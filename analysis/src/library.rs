//! The functions of the C library that passes know (LLVM's `TargetLibraryInfo`).
//!
//! This is the one table of their names, prototypes, effects and allocation behaviour. A symbol
//! counts as a library function only if the module does not define it, its type is the standard
//! one, and neither `nobuiltin` nor `-fno-builtin` applies. To teach passes a new function, add its
//! row.

use gepard_ir::{Attr, Context, Function, GlobalId, Signature, Type, Value};
use smallvec::SmallVec;

/// Defines [`LibraryFunction`] from rows of `Variant = name, (parameters) -> result, effects;`.
macro_rules! library_functions {
    ($($variant:ident = $name:literal, ($($param:ident),*) -> $result:ident, $effects:ident;)*) => {
        /// A function of the C library, or C++'s `operator new`.
        ///
        /// ```
        /// use gepard_analysis::LibraryFunction;
        ///
        /// let module = gepard_ir::parse(
        ///     "declare i64 @strlen(ptr)
        ///      define i64 @f(ptr %s) {
        ///        %length = call i64 @strlen(ptr %s)
        ///        ret i64 %length
        ///      }",
        /// )?;
        /// let func = module.functions().next().unwrap();
        /// let call = func.first_inst(func.entry()).unwrap();
        /// let callee = LibraryFunction::called_by(func, &module.cx, call);
        /// assert_eq!(callee, Some(LibraryFunction::Strlen));
        /// # Ok::<(), gepard_ir::ReadError>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum LibraryFunction {
            $($variant,)*
        }

        impl LibraryFunction {
            /// The function with this symbol name. Passes want [`Self::called_by`] or
            /// [`Self::declared_as`], which also check that the name has its usual meaning.
            pub fn from_name(name: &[u8]) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn row(self) -> &'static LibraryRow {
                match self {
                    $(Self::$variant => &LibraryRow {
                        name: $name,
                        params: &[$(CType::$param),*],
                        result: CType::$result,
                        effects: LibraryEffects::$effects,
                    },)*
                }
            }
        }
    };
}

#[rustfmt::skip]
library_functions! {
    // The heap.
    Malloc           = b"malloc",             (Size) -> Ptr,                      Allocates;
    Calloc           = b"calloc",             (Size, Size) -> Ptr,                Allocates;
    Realloc          = b"realloc",            (Ptr, Size) -> Ptr,                 Unknown;
    ReallocArray     = b"reallocarray",       (Ptr, Size, Size) -> Ptr,           Unknown;
    AlignedAlloc     = b"aligned_alloc",      (Size, Size) -> Ptr,                Unknown;
    Memalign         = b"memalign",           (Size, Size) -> Ptr,                Unknown;
    PosixMemalign    = b"posix_memalign",     (Ptr, Size, Size) -> Int,           Unknown;
    Valloc           = b"valloc",             (Size) -> Ptr,                      Unknown;
    Pvalloc          = b"pvalloc",            (Size) -> Ptr,                      Unknown;
    MallocUsableSize = b"malloc_usable_size", (Ptr) -> Size,                      Unknown;
    Free             = b"free",               (Ptr) -> Void,                      Unknown;
    FreeSized        = b"free_sized",         (Ptr, Size) -> Void,                Unknown;
    FreeAlignedSized = b"free_aligned_sized", (Ptr, Size, Size) -> Void,          Unknown;
    OperatorNew      = b"_Znwm",              (Size) -> Ptr,                      Unknown;
    OperatorNewArray = b"_Znam",              (Size) -> Ptr,                      Unknown;
    Strdup           = b"strdup",             (Ptr) -> Ptr,                       Unknown;
    Strndup          = b"strndup",            (Ptr, Size) -> Ptr,                 Unknown;

    // Comparing, measuring and searching.
    Memcmp           = b"memcmp",             (Ptr, Ptr, Size) -> Int,            Inspects;
    Bcmp             = b"bcmp",               (Ptr, Ptr, Size) -> Int,            Inspects;
    Strncmp          = b"strncmp",            (Ptr, Ptr, Size) -> Int,            Inspects;
    Strcmp           = b"strcmp",             (Ptr, Ptr) -> Int,                  Inspects;
    Strlen           = b"strlen",             (Ptr) -> Size,                      Inspects;
    Strspn           = b"strspn",             (Ptr, Ptr) -> Size,                 Inspects;
    Strcspn          = b"strcspn",            (Ptr, Ptr) -> Size,                 Inspects;
    Memchr           = b"memchr",             (Ptr, Int, Size) -> Ptr,            Searches;
    Memrchr          = b"memrchr",            (Ptr, Int, Size) -> Ptr,            Searches;
    Strchr           = b"strchr",             (Ptr, Int) -> Ptr,                  Searches;
    Strrchr          = b"strrchr",            (Ptr, Int) -> Ptr,                  Searches;
    Strstr           = b"strstr",             (Ptr, Ptr) -> Ptr,                  Searches;
    Strpbrk          = b"strpbrk",            (Ptr, Ptr) -> Ptr,                  Searches;

    // Copying and filling.
    Memcpy           = b"memcpy",             (Ptr, Ptr, Size) -> Ptr,            Unknown;
    Memmove          = b"memmove",            (Ptr, Ptr, Size) -> Ptr,            Unknown;
    Mempcpy          = b"mempcpy",            (Ptr, Ptr, Size) -> Ptr,            Unknown;
    Memset           = b"memset",             (Ptr, Int, Size) -> Ptr,            Unknown;
    Strcpy           = b"strcpy",             (Ptr, Ptr) -> Ptr,                  Unknown;
    Stpcpy           = b"stpcpy",             (Ptr, Ptr) -> Ptr,                  Unknown;
    Strcat           = b"strcat",             (Ptr, Ptr) -> Ptr,                  Unknown;
    Strncpy          = b"strncpy",            (Ptr, Ptr, Size) -> Ptr,            Unknown;
    Strncat          = b"strncat",            (Ptr, Ptr, Size) -> Ptr,            Unknown;
    Sprintf          = b"sprintf",            (Ptr, Ptr, Varargs) -> Int,         Unknown;

    // The checked forms of `_FORTIFY_SOURCE`, which also take the size of the destination.
    MemcpyChk        = b"__memcpy_chk",       (Ptr, Ptr, Size, Size) -> Ptr,      Unknown;
    MemmoveChk       = b"__memmove_chk",      (Ptr, Ptr, Size, Size) -> Ptr,      Unknown;
    MempcpyChk       = b"__mempcpy_chk",      (Ptr, Ptr, Size, Size) -> Ptr,      Unknown;
    MemsetChk        = b"__memset_chk",       (Ptr, Int, Size, Size) -> Ptr,      Unknown;
    StrcpyChk        = b"__strcpy_chk",       (Ptr, Ptr, Size) -> Ptr,            Unknown;
    StpcpyChk        = b"__stpcpy_chk",       (Ptr, Ptr, Size) -> Ptr,            Unknown;
    StrcatChk        = b"__strcat_chk",       (Ptr, Ptr, Size) -> Ptr,            Unknown;
    StrncpyChk       = b"__strncpy_chk",      (Ptr, Ptr, Size, Size) -> Ptr,      Unknown;
    StrncatChk       = b"__strncat_chk",      (Ptr, Ptr, Size, Size) -> Ptr,      Unknown;

    // Mathematics.
    Sin              = b"sin",                (Double) -> Double,                 SetsErrno;
    Sinf             = b"sinf",               (Float) -> Float,                   SetsErrno;
    Cos              = b"cos",                (Double) -> Double,                 SetsErrno;
    Cosf             = b"cosf",               (Float) -> Float,                   SetsErrno;
    Tan              = b"tan",                (Double) -> Double,                 SetsErrno;
    Tanf             = b"tanf",               (Float) -> Float,                   SetsErrno;
    Asin             = b"asin",               (Double) -> Double,                 SetsErrno;
    Asinf            = b"asinf",              (Float) -> Float,                   SetsErrno;
    Acos             = b"acos",               (Double) -> Double,                 SetsErrno;
    Acosf            = b"acosf",              (Float) -> Float,                   SetsErrno;
    Atan             = b"atan",               (Double) -> Double,                 SetsErrno;
    Atanf            = b"atanf",              (Float) -> Float,                   SetsErrno;
    Sinh             = b"sinh",               (Double) -> Double,                 SetsErrno;
    Sinhf            = b"sinhf",              (Float) -> Float,                   SetsErrno;
    Cosh             = b"cosh",               (Double) -> Double,                 SetsErrno;
    Coshf            = b"coshf",              (Float) -> Float,                   SetsErrno;
    Tanh             = b"tanh",               (Double) -> Double,                 SetsErrno;
    Tanhf            = b"tanhf",              (Float) -> Float,                   SetsErrno;
    Exp              = b"exp",                (Double) -> Double,                 SetsErrno;
    Expf             = b"expf",               (Float) -> Float,                   SetsErrno;
    Exp2             = b"exp2",               (Double) -> Double,                 SetsErrno;
    Exp2f            = b"exp2f",              (Float) -> Float,                   SetsErrno;
    Expm1            = b"expm1",              (Double) -> Double,                 SetsErrno;
    Expm1f           = b"expm1f",             (Float) -> Float,                   SetsErrno;
    Log              = b"log",                (Double) -> Double,                 SetsErrno;
    Logf             = b"logf",               (Float) -> Float,                   SetsErrno;
    Log2             = b"log2",               (Double) -> Double,                 SetsErrno;
    Log2f            = b"log2f",              (Float) -> Float,                   SetsErrno;
    Log10            = b"log10",              (Double) -> Double,                 SetsErrno;
    Log10f           = b"log10f",             (Float) -> Float,                   SetsErrno;
    Log1p            = b"log1p",              (Double) -> Double,                 SetsErrno;
    Log1pf           = b"log1pf",             (Float) -> Float,                   SetsErrno;
    Sqrt             = b"sqrt",               (Double) -> Double,                 SetsErrno;
    Sqrtf            = b"sqrtf",              (Float) -> Float,                   SetsErrno;
    Cbrt             = b"cbrt",               (Double) -> Double,                 SetsErrno;
    Cbrtf            = b"cbrtf",              (Float) -> Float,                   SetsErrno;
    Atan2            = b"atan2",              (Double, Double) -> Double,         SetsErrno;
    Atan2f           = b"atan2f",             (Float, Float) -> Float,            SetsErrno;
    Fmod             = b"fmod",               (Double, Double) -> Double,         SetsErrno;
    Fmodf            = b"fmodf",              (Float, Float) -> Float,            SetsErrno;
    Hypot            = b"hypot",              (Double, Double) -> Double,         SetsErrno;
    Hypotf           = b"hypotf",             (Float, Float) -> Float,            SetsErrno;
    Pow              = b"pow",                (Double, Double) -> Double,         SetsErrno;
    Powf             = b"powf",               (Float, Float) -> Float,            SetsErrno;
}

struct LibraryRow {
    name: &'static [u8],
    params: &'static [CType],
    result: CType,
    effects: LibraryEffects,
}

/// A type in a prototype.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CType {
    Void,
    Int,
    /// `size_t`
    Size,
    Ptr,
    Float,
    Double,
    /// The `...` that ends a list of parameters.
    Varargs,
}

impl CType {
    fn to_ir(self, cx: &Context) -> Type {
        match self {
            Self::Void | Self::Varargs => Type::VOID,
            Self::Int => Type::I32,
            Self::Size => cx.layout().index_type(Type::PTR),
            Self::Ptr => Type::PTR,
            Self::Float => Type::F32,
            Self::Double => Type::F64,
        }
    }
}

/// What a library function does to memory. All but `Unknown` also promise that it returns and does
/// not unwind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryEffects {
    /// Nothing is promised.
    Unknown,
    /// It only reads through its pointer arguments, and captures none of them.
    Inspects,
    /// It only reads through its pointer arguments, and returns a pointer based on the first.
    Searches,
    /// It accesses only the allocator's own memory, and writes `errno`.
    Allocates,
    /// It only writes `errno`.
    SetsErrno,
}

/// The size of the object that a library function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocatedSize {
    /// The product of the arguments at these positions.
    Product(&'static [usize]),
    /// The length of the string in the first argument, plus its terminator.
    StringCopy,
    /// The same, but the length is at most the second argument.
    BoundedStringCopy,
}

impl LibraryFunction {
    /// The library function that `inst` calls directly, if the call may be treated as a builtin.
    #[inline]
    pub fn called_by(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        // Most calls fail the test of the name, so it comes before the call site is looked up.
        func.op(inst).sig()?;
        let callee = func.as_global(func.operand(inst, 0))?;
        let function = Self::with_name_and_type_of(cx, callee)?;
        let call = func.call_site(cx, inst)?;
        // Clang declares `operator new` as `nobuiltin`, and marks a new-expression `builtin`.
        let is_no_builtin = call.has(Attr::NoBuiltin) && !call.has(Attr::Builtin);
        let has_callee_type = call.target().is_some();
        (has_callee_type && !is_no_builtin && !function.is_disabled_in(cx, func.symbol()))
            .then_some(function)
    }

    /// The library function that a symbol declares, if it may be treated as a builtin.
    pub fn declared_as(cx: &Context, symbol: GlobalId) -> Option<Self> {
        let function = Self::with_name_and_type_of(cx, symbol)?;
        let is_no_builtin = cx.function_attrs(symbol).has(Attr::NoBuiltin);
        (!is_no_builtin && !function.is_disabled_in(cx, symbol)).then_some(function)
    }

    /// Declares the function so that `caller` can call it. Fails if it is disabled there, or if the
    /// module uses its name for something else.
    pub fn declare(self, cx: &Context, caller: GlobalId) -> Option<GlobalId> {
        let result = self.row().result.to_ir(cx);
        let params: SmallVec<[Type; 4]> = self.fixed_params(cx).collect();
        let ty = cx.function_type(result, &params, self.is_variadic());
        let symbol = cx.declare_function(self.name(), cx.sig(Signature::new(ty)));
        let is_standard = Self::with_name_and_type_of(cx, symbol) == Some(self);
        (is_standard && !self.is_disabled_in(cx, caller)).then_some(symbol)
    }

    /// Whether `function` was compiled with `-fno-builtin`, or with `-fno-builtin-NAME` for this
    /// name.
    pub fn is_disabled_in(self, cx: &Context, function: GlobalId) -> bool {
        let attrs = cx.function_attrs(function);
        attrs.string(cx, "no-builtins").is_some()
            || attrs.string(cx, &format!("no-builtin-{}", self.name())).is_some()
    }

    /// The name of its symbol.
    pub fn name(self) -> &'static str {
        str::from_utf8(self.row().name).expect("the names are ASCII")
    }

    /// What it does to memory.
    pub fn effects(self) -> LibraryEffects {
        self.row().effects
    }

    /// The size of the new object that it returns, if it returns one of a known size.
    pub fn allocated_size(self) -> Option<AllocatedSize> {
        use LibraryFunction::*;
        Some(match self {
            Malloc | Valloc | OperatorNew | OperatorNewArray => AllocatedSize::Product(&[0]),
            Realloc | AlignedAlloc | Memalign => AllocatedSize::Product(&[1]),
            Calloc => AllocatedSize::Product(&[0, 1]),
            ReallocArray => AllocatedSize::Product(&[1, 2]),
            Strdup => AllocatedSize::StringCopy,
            Strndup => AllocatedSize::BoundedStringCopy,
            _ => return None,
        })
    }

    /// Whether it is one of the C functions that a replacement for `malloc` defines together.
    pub fn is_malloc_family(self) -> bool {
        use LibraryFunction::*;
        matches!(self, Malloc | Calloc | Realloc | ReallocArray | MallocUsableSize)
            || matches!(self, AlignedAlloc | Memalign | PosixMemalign | Valloc | Pvalloc)
            || matches!(self, Free | FreeSized | FreeAlignedSized)
    }

    /// `memcpy` for `__memcpy_chk`, and so on. Any other function is its own unchecked form.
    #[must_use]
    pub fn unchecked(self) -> Self {
        use LibraryFunction::*;
        match self {
            MemcpyChk => Memcpy,
            MemmoveChk => Memmove,
            MempcpyChk => Mempcpy,
            MemsetChk => Memset,
            StrcpyChk => Strcpy,
            StpcpyChk => Stpcpy,
            StrcatChk => Strcat,
            StrncpyChk => Strncpy,
            StrncatChk => Strncat,
            _ => self,
        }
    }

    /// The function whose name and type an undefined symbol has.
    #[inline]
    fn with_name_and_type_of(cx: &Context, symbol: GlobalId) -> Option<Self> {
        let global = cx.global(symbol);
        if global.is_defined() {
            return None;
        }
        let function = Self::from_name(cx.bytes(global.name()))?;
        let types = cx.signature(global.as_function()?.sig).types(cx);
        let has_standard_type = types.result == function.row().result.to_ir(cx)
            && types.params.iter().copied().eq(function.fixed_params(cx))
            && types.variadic == function.is_variadic();
        has_standard_type.then_some(function)
    }

    fn fixed_params(self, cx: &Context) -> impl Iterator<Item = Type> {
        let fixed = self.row().params.iter().filter(|&&param| param != CType::Varargs);
        fixed.map(|param| param.to_ir(cx))
    }

    fn is_variadic(self) -> bool {
        self.row().params.last() == Some(&CType::Varargs)
    }
}
