//! Declarations that many tables share.

/// Declares an enum whose variants each have one spelling in LLVM's text.
macro_rules! keyword_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$extra:meta])* $variant:ident = $text:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $(#[$extra])* $variant,)*
        }

        impl $name {
            /// Every variant, in order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling in LLVM's text.
            pub const fn keyword(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant that is spelled `word`.
            #[allow(non_upper_case_globals)]
            pub fn from_keyword(word: &[u8]) -> Option<Self> {
                $(const $variant: &[u8] = $text.as_bytes();)*
                match word {
                    $($variant => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

/// Declares an index into a table of the [`Context`](crate::Context). It has no order: see the
/// crate's overview.
macro_rules! shared_id {
    ($(#[$meta:meta])* pub struct $name:ident, $prefix:literal;) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) u32);
        cranelift_entity::entity_impl!($name, $prefix);
    };
}
