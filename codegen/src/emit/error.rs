//! The error for a symbol that cannot be written.

use std::borrow::Cow;

use gepard_ir::{Context, GlobalId};

use crate::{Cause, Error};

/// A construct that cannot be written, worded to be followed by "is not supported".
pub(super) type Unsupported = &'static str;

/// `construct` is worded to be followed by "is not supported".
pub(super) fn unsupported(
    cx: &Context,
    symbol: GlobalId,
    construct: impl Into<Cow<'static, str>>,
) -> Error {
    Error::Symbol { name: cx.display_name(symbol).into(), cause: Cause::unsupported(construct) }
}
