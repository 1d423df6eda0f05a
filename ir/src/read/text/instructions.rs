//! The instructions other than calls. Each rule leaves its operands and targets in the parser's
//! buffers.

use super::BodyParser;
use crate::function::InstHead;
use crate::read::error::Result;
use crate::verify::typing::{self, Values};
use crate::{
    Access, Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, RmwOp,
    SyncScope, Tail, Type,
};

/// Whether an instruction starts with this word.
#[rustfmt::skip]
pub(super) fn starts_instruction(word: &[u8]) -> bool {
    let is_only_instruction = matches!(
        word,
        b"alloca" | b"load" | b"store" | b"fence" | b"cmpxchg" | b"atomicrmw"
        | b"call" | b"tail" | b"musttail" | b"notail" | b"invoke" | b"callbr"
        | b"br" | b"switch" | b"indirectbr" | b"ret" | b"resume" | b"unreachable"
        | b"phi" | b"freeze" | b"va_arg"
        | b"landingpad" | b"catchpad" | b"cleanuppad" | b"catchswitch" | b"catchret" | b"cleanupret"
    );
    is_only_instruction || super::constants::expression_op(word).is_some()
}

/// The keywords after `load` or `store`.
#[derive(Clone, Copy)]
struct Qualifiers {
    atomic: bool,
    volatile: bool,
}

impl BodyParser<'_> {
    /// Reads from the opcode up to the attachments. `None` for a call that became a debug record.
    pub(super) fn instruction(&mut self) -> Result<Option<InstHead>> {
        let start = self.p.pos;
        let word = self.p.name_at(self.p.pos);
        if self.p.byte(start + word.len()) == b':' || self.p.peek() == b'}' {
            return Err(self.p.expected("an instruction that ends the block"));
        }
        self.p.skip(word);
        // The predicates here are placeholders for those that follow the flags.
        let head = match word {
            b"load" => self.load(),
            b"store" => self.store(),
            b"getelementptr" => self.gep(),
            b"br" => self.branch(),
            b"alloca" => self.alloca(),
            b"icmp" => self.two_operands(Op::ICmp(IntPredicate::Eq)),
            b"fcmp" => self.two_operands(Op::FCmp(FloatPredicate::False)),
            b"ret" => self.ret(),
            b"phi" => self.phi(),
            b"switch" => self.switch(),
            b"unreachable" => Ok(InstHead::void(Op::Unreachable)),
            b"select" => self.typed_operands(Op::Select, 3),
            b"fneg" => self.typed_operands(Op::FNeg, 1),
            b"freeze" => self.typed_operands(Op::Freeze, 1),
            b"extractelement" => self.typed_operands(Op::ExtractElement, 2),
            b"insertelement" => self.typed_operands(Op::InsertElement, 3),
            b"shufflevector" => self.typed_operands(Op::ShuffleVector, 3),
            b"extractvalue" => self.typed_operands(Op::ExtractValue, 1),
            b"insertvalue" => self.typed_operands(Op::InsertValue, 2),
            b"call" => return self.call(Tail::Unmarked),
            b"tail" | b"musttail" | b"notail" => {
                self.p.expect_word("call")?;
                return self.call(Tail::from_keyword(word).expect("these are the markers"));
            }
            b"invoke" => self.invoke(),
            b"callbr" => self.callbr(),
            b"resume" => self.operand().map(|_| InstHead::void(Op::Resume)),
            b"indirectbr" => self.indirect_branch(),
            b"fence" => self.fence(),
            b"cmpxchg" => self.cmpxchg(),
            b"atomicrmw" => self.atomic_rmw(),
            b"va_arg" => self.va_arg(),
            b"landingpad" => self.landing_pad(),
            b"catchpad" => self.funclet_pad(Op::CatchPad),
            b"cleanuppad" => self.funclet_pad(Op::CleanupPad),
            b"catchswitch" => self.catch_switch(),
            b"catchret" => self.catch_ret(),
            b"cleanupret" => self.cleanup_ret(),
            _ => match (CastOp::from_keyword(word), BinOp::from_keyword(word)) {
                (Some(op), _) => self.cast(op),
                (_, Some(op)) => self.two_operands(Op::Binary(op)),
                _ => {
                    self.p.pos = start;
                    Err(self.p.expected("an instruction"))
                }
            },
        };
        head.map(Some)
    }

    /// Adds a typed value to the operands, and returns its type.
    fn operand(&mut self) -> Result<Type> {
        let ty = self.p.ty()?;
        self.operand_of(ty)?;
        Ok(ty)
    }

    fn operand_and_comma(&mut self) -> Result<Type> {
        let ty = self.operand()?;
        self.p.expect(b',')?;
        Ok(ty)
    }

    fn operand_of(&mut self, ty: Type) -> Result<()> {
        let value = self.value(ty)?;
        self.operands.push(value);
        Ok(())
    }

    /// Takes a comma, and tells whether it leads to more of the instruction rather than to its
    /// attachments.
    fn eat_operand_comma(&mut self) -> bool {
        self.p.eat(b',') && self.p.peek() != b'!'
    }

    /// The instruction `op`, with the result type that the operands imply.
    fn with_result_type(&self, start: usize, op: Op, flags: Flags) -> Result<InstHead> {
        let ty = typing::result_type(self.p.cx, op, &Values(&self.func, &self.operands));
        Ok(InstHead { op, ty: ty.map_err(|cause| self.p.invalid(start, cause))?, flags })
    }

    /// Flags and `count` operands, each with its type; then the indices of a member, if any.
    fn typed_operands(&mut self, op: Op, count: usize) -> Result<InstHead> {
        let start = self.p.pos;
        let flags = self.p.flags(op)?;
        for _ in 1..count {
            self.operand_and_comma()?;
        }
        self.operand()?;
        while matches!(op, Op::ExtractValue | Op::InsertValue) && self.eat_operand_comma() {
            let index: u32 = self.p.number()?;
            self.operands.push(self.func.int(Type::I32, index.into()));
        }
        self.with_result_type(start, op, flags)
    }

    /// Flags, any predicate, and two operands that share one written type.
    fn two_operands(&mut self, op: Op) -> Result<InstHead> {
        let flags = self.p.flags(op)?;
        let op = self.p.with_predicate(op)?;
        let ty = self.operand_and_comma()?;
        self.operand_of(ty)?;
        let result = if matches!(op, Op::Binary(_)) { ty } else { ty.comparison() };
        Ok(InstHead { op, ty: result, flags })
    }

    fn cast(&mut self, op: CastOp) -> Result<InstHead> {
        let flags = self.p.flags(Op::Cast(op))?;
        self.operand()?;
        self.p.expect_word("to")?;
        Ok(InstHead { op: Op::Cast(op), ty: self.p.ty()?, flags })
    }

    fn phi(&mut self) -> Result<InstHead> {
        let flags = self.p.flags(Op::Phi)?;
        let ty = self.p.ty()?;
        let mut more = self.p.peek() == b'[';
        while more {
            self.p.expect(b'[')?;
            self.operand_of(ty)?;
            self.p.expect(b',')?;
            self.target()?;
            self.p.expect(b']')?;
            more = self.eat_operand_comma();
        }
        if ty == Type::VOID {
            return Err(self.p.invalid(self.p.pos, "a phi cannot have type `void`"));
        }
        Ok(InstHead { op: Op::Phi, ty, flags })
    }

    fn gep(&mut self) -> Result<InstHead> {
        let flags = self.p.flags(Op::Gep(Type::VOID))?;
        let start = self.p.pos;
        let op = Op::Gep(self.p.ty()?);
        self.p.expect(b',')?;
        let ty = self.operand()?;
        let mut is_vector = false;
        while self.eat_operand_comma() {
            is_vector |= self.operand()?.is_vector();
        }
        // The result has the type of the base, unless an index makes it a vector.
        if is_vector {
            self.with_result_type(start, op, flags)
        } else {
            Ok(InstHead { op, ty, flags })
        }
    }

    fn alloca(&mut self) -> Result<InstHead> {
        let in_alloca = self.p.eat_word("inalloca");
        let swift_error = self.p.eat_word("swifterror");
        let element = self.p.ty()?;
        let mut align = None;
        let mut space = 0;
        while self.eat_operand_comma() {
            if self.p.eat_word("align") {
                align = Some(self.p.alignment()?);
            } else if let Some(written) = self.p.address_space()? {
                space = written;
            } else if self.operands.is_empty() {
                self.operand()?;
            } else {
                return Err(self.p.expected("`align` or `addrspace`"));
            }
        }
        if self.operands.is_empty() {
            self.operands.push(self.func.int(Type::I32, 1));
        }
        let align = align.unwrap_or_else(|| self.p.cx.align_of(element));
        Ok(InstHead::new(
            Op::Alloca { element, align, in_alloca, swift_error },
            Type::pointer(space),
        ))
    }

    fn load(&mut self) -> Result<InstHead> {
        let qualifiers = self.qualifiers();
        let ty = self.p.ty()?;
        self.p.expect(b',')?;
        self.operand()?;
        Ok(InstHead::new(Op::Load(self.access(ty, qualifiers)?), ty))
    }

    fn store(&mut self) -> Result<InstHead> {
        let qualifiers = self.qualifiers();
        let ty = self.operand()?;
        self.p.expect(b',')?;
        self.operand()?;
        Ok(InstHead::void(Op::Store(self.access(ty, qualifiers)?)))
    }

    fn qualifiers(&mut self) -> Qualifiers {
        Qualifiers { atomic: self.p.eat_word("atomic"), volatile: self.p.eat_word("volatile") }
    }

    /// What follows the address of a load or store of type `ty`.
    fn access(&mut self, ty: Type, Qualifiers { atomic, volatile }: Qualifiers) -> Result<Access> {
        if !atomic {
            let align = self.optional_alignment()?.unwrap_or_else(|| self.p.cx.align_of(ty));
            return Ok(Access { volatile, ..Access::plain(align) });
        }
        let scope = self.sync_scope()?;
        let ordering = Some(self.ordering()?);
        let Some(align) = self.optional_alignment()? else {
            return Err(self.p.expected("the alignment of an atomic access"));
        };
        Ok(Access { align, volatile, ordering, scope })
    }

    fn optional_alignment(&mut self) -> Result<Option<Align>> {
        if !self.eat_operand_comma() {
            return Ok(None);
        }
        self.p.expect_word("align")?;
        self.p.alignment().map(Some)
    }

    /// `syncscope("name")`, or the default.
    fn sync_scope(&mut self) -> Result<SyncScope> {
        let start = self.p.pos;
        if !self.p.eat_word("syncscope") {
            return Ok(SyncScope::SYSTEM);
        }
        let name = self.p.parenthesized(|p| p.string())?;
        let scope = self.p.cx.sync_scope(&name);
        scope.ok_or_else(|| self.p.unsupported(start, "too many `syncscope`s"))
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.p.expect_keyword(Ordering::from_keyword, "an atomic ordering")
    }

    /// The alignment of an atomic update, which is its size unless the text gives one.
    fn update_alignment(&mut self, ty: Type) -> Result<Align> {
        let natural = Align::from_bytes(self.p.cx.store_size(ty)).unwrap_or(Align::ONE);
        Ok(self.optional_alignment()?.unwrap_or(natural))
    }

    fn fence(&mut self) -> Result<InstHead> {
        let scope = self.sync_scope()?;
        Ok(InstHead::void(Op::Fence(self.ordering()?, scope)))
    }

    fn cmpxchg(&mut self) -> Result<InstHead> {
        let weak = self.p.eat_word("weak");
        let volatile = self.p.eat_word("volatile");
        self.operand_and_comma()?;
        self.operand_and_comma()?;
        let ty = self.operand()?;
        let scope = self.sync_scope()?;
        let ordering = Some(self.ordering()?);
        let failure = self.ordering()?;
        let access = Access { align: self.update_alignment(ty)?, volatile, ordering, scope };
        let result = self.p.cx.struct_type(&[ty, Type::I1]);
        Ok(InstHead::new(Op::CmpXchg { access, failure, weak }, result))
    }

    fn atomic_rmw(&mut self) -> Result<InstHead> {
        let volatile = self.p.eat_word("volatile");
        let op = self.p.expect_keyword(RmwOp::from_keyword, "an operation of `atomicrmw`")?;
        self.operand_and_comma()?;
        let ty = self.operand()?;
        let scope = self.sync_scope()?;
        let ordering = Some(self.ordering()?);
        let access = Access { align: self.update_alignment(ty)?, volatile, ordering, scope };
        Ok(InstHead::new(Op::AtomicRmw(op, access), ty))
    }

    fn va_arg(&mut self) -> Result<InstHead> {
        self.operand_and_comma()?;
        Ok(InstHead::new(Op::VaArg, self.p.ty()?))
    }

    fn ret(&mut self) -> Result<InstHead> {
        let ty = self.p.ty()?;
        if ty != Type::VOID {
            self.operand_of(ty)?;
        }
        Ok(InstHead::void(Op::Ret))
    }

    /// `label %block`
    pub(super) fn labelled_target(&mut self) -> Result<()> {
        self.p.expect_word("label")?;
        self.target()
    }

    pub(super) fn target_after(&mut self, word: &str) -> Result<()> {
        self.p.expect_word(word)?;
        self.labelled_target()
    }

    pub(super) fn target_list(&mut self) -> Result<()> {
        self.p.expect(b'[')?;
        self.list(b']', Self::labelled_target)
    }

    fn branch(&mut self) -> Result<InstHead> {
        if self.p.eat_word("label") {
            self.target()?;
            return Ok(InstHead::void(Op::Jump));
        }
        self.operand_and_comma()?;
        self.labelled_target()?;
        self.p.expect(b',')?;
        self.labelled_target()?;
        Ok(InstHead::void(Op::Branch))
    }

    fn switch(&mut self) -> Result<InstHead> {
        self.operand_and_comma()?;
        self.labelled_target()?;
        self.p.expect(b'[')?;
        while !self.p.eat(b']') {
            self.operand_and_comma()?;
            self.labelled_target()?;
        }
        Ok(InstHead::void(Op::Switch))
    }

    fn indirect_branch(&mut self) -> Result<InstHead> {
        self.operand_and_comma()?;
        self.target_list()?;
        Ok(InstHead::void(Op::IndirectBr))
    }

    fn landing_pad(&mut self) -> Result<InstHead> {
        let ty = self.p.ty()?;
        let cleanup = self.p.eat_word("cleanup");
        loop {
            let start = self.p.pos;
            let is_filter = self.p.eat_word("filter");
            if !is_filter && !self.p.eat_word("catch") {
                return Ok(InstHead::new(Op::LandingPad { cleanup }, ty));
            }
            if self.operand()?.is_array() != is_filter {
                return Err(self.p.invalid(start, "a filter is an array, and a catch is not"));
            }
        }
    }

    fn token_after(&mut self, word: &str) -> Result<()> {
        self.p.expect_word(word)?;
        self.operand_of(Type::TOKEN)
    }

    fn funclet_pad(&mut self, op: Op) -> Result<InstHead> {
        self.token_after("within")?;
        self.p.expect(b'[')?;
        self.list(b']', Self::typed_argument)?;
        Ok(InstHead::new(op, Type::TOKEN))
    }

    fn catch_switch(&mut self) -> Result<InstHead> {
        self.token_after("within")?;
        self.target_list()?;
        let has_unwind_target = self.unwind_target()?;
        Ok(InstHead::new(Op::CatchSwitch { has_unwind_target }, Type::TOKEN))
    }

    fn catch_ret(&mut self) -> Result<InstHead> {
        self.token_after("from")?;
        self.target_after("to")?;
        Ok(InstHead::void(Op::CatchRet))
    }

    fn cleanup_ret(&mut self) -> Result<InstHead> {
        self.token_after("from")?;
        self.unwind_target()?;
        Ok(InstHead::void(Op::CleanupRet))
    }

    /// `unwind label %block`, or `unwind to caller`, for which it returns false.
    fn unwind_target(&mut self) -> Result<bool> {
        self.p.expect_word("unwind")?;
        if self.p.eat_word("to") {
            self.p.expect_word("caller")?;
            return Ok(false);
        }
        self.labelled_target()?;
        Ok(true)
    }
}
