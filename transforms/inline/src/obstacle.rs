//! Why a call cannot be inlined, however much that is wanted.

use std::fmt;

use gepard_ir::GlobalId;

/// What makes it impossible to put a function's body in the place of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The callee is `naked`, or a coroutine that has not been split.
    SpecialFrame,
    /// The callee takes the address of a block, which would still lead into the original.
    BlockAddress,
    /// The callee reads or forwards its variable arguments.
    VariableArguments,
    /// The callee or the call uses funclets.
    Funclets,
    /// The callee calls an intrinsic that depends on the frame of the function that calls it.
    TiedIntrinsic,
    /// The two functions have different personalities or garbage collectors.
    OtherRuntime,
    /// The call has an operand bundle, a special argument, or another convention than the callee.
    SpecialCall,
    /// The callee's own calls would pass wide vectors in other registers.
    WideVectors,
    /// The caller would outgrow the limit on its size.
    Size,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::SpecialFrame => "it is naked or a coroutine",
            Self::BlockAddress => "it takes the address of a label",
            Self::VariableArguments => "it uses its variable arguments",
            Self::Funclets => "funclets handle its exceptions",
            Self::TiedIntrinsic => "it calls an intrinsic that is tied to its frame",
            Self::OtherRuntime => "it has another personality or garbage collector",
            Self::SpecialCall => {
                "the call has an operand bundle, a special argument or another convention"
            }
            Self::WideVectors => "its calls would pass wide vectors in other registers",
            Self::Size => "the caller would grow too large",
        })
    }
}

/// A call of an `alwaysinline` function that had to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The function that was to be inlined.
    pub callee: GlobalId,
    /// Why it was not.
    pub obstacle: Obstacle,
}
