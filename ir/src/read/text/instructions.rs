//! The instructions other than calls. Each rule leaves its operands and targets in the parser's
//! buffers.

use super::BodyParser;
use crate::read::construct::Parsed;
use crate::read::error::Result;
use crate::verify::typing::{self, Values};
use crate::{
    Access, Align, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, RmwOp,
    SyncScope, Tail, Type,
};

/// Whether an instruction starts with this word.
pub(super) fn starts_instruction(word: &[u8]) -> bool {
    matches!(
        word,
        b"store"
            | b"call"
            | b"br"
            | b"load"
            | b"ret"
            | b"unreachable"
            | b"invoke"
            | b"switch"
            | b"tail"
    ) || matches!(
        word,
        b"musttail" | b"notail" | b"callbr" | b"indirectbr" | b"resume" | b"fence" | b"alloca"
    ) || matches!(
        word,
        b"phi" | b"freeze" | b"va_arg" | b"cmpxchg" | b"atomicrmw" | b"landingpad" | b"catchpad"
    ) || matches!(word, b"cleanuppad" | b"catchswitch" | b"catchret" | b"cleanupret")
        || super::constants::expression_op(word).is_some()
}

impl BodyParser<'_> {
    /// `None` for a call that became a debug record.
    pub(super) fn instruction(&mut self) -> Result<Option<Parsed>> {
        let (start, word) = (self.p.pos, self.p.name_at(self.p.pos));
        if self.p.byte(start + word.len()) == b':' || self.p.peek() == b'}' {
            return Err(self.p.expected("an instruction that ends the block"));
        }
        self.p.skip(word);
        match word {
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
            b"unreachable" => Ok(Parsed::void(Op::Unreachable)),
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
            b"resume" => self.operand().map(|_| Parsed::void(Op::Resume)),
            b"indirectbr" => self.indirect_branch(),
            b"fence" => {
                self.atomicity().map(|(ordering, scope)| Parsed::void(Op::Fence(ordering, scope)))
            }
            b"cmpxchg" => self.cmpxchg(),
            b"atomicrmw" => self.atomic_rmw(),
            b"va_arg" => {
                self.operand_and_comma().and_then(|_| Ok(Parsed::new(Op::VaArg, self.p.ty()?)))
            }
            b"landingpad" => self.landing_pad(),
            b"catchpad" => self.funclet_pad(Op::CatchPad),
            b"cleanuppad" => self.funclet_pad(Op::CleanupPad),
            b"catchswitch" => self.catch_switch(),
            b"catchret" => self
                .token_after("from")
                .and_then(|()| self.target_after("to"))
                .map(|()| Parsed::void(Op::CatchRet)),
            b"cleanupret" => self
                .token_after("from")
                .and_then(|()| self.unwind_target())
                .map(|_| Parsed::void(Op::CleanupRet)),
            _ => match (CastOp::from_keyword(word), BinOp::from_keyword(word)) {
                (Some(op), _) => self.cast(op),
                (_, Some(op)) => self.two_operands(Op::Binary(op)),
                _ => {
                    self.p.pos = start;
                    Err(self.p.expected("an instruction"))
                }
            },
        }
        .map(Some)
    }

    /// Adds a typed value to the operands, and returns its type.
    fn operand(&mut self) -> Result<Type> {
        let ty = self.p.ty()?;
        self.operand_of(ty).map(|()| ty)
    }

    fn operand_and_comma(&mut self) -> Result<Type> {
        let ty = self.operand()?;
        self.p.expect(b',').map(|()| ty)
    }

    fn operand_of(&mut self, ty: Type) -> Result<()> {
        self.value(ty).map(|value| self.operands.push(value))
    }

    /// Takes a comma, and tells whether it leads to more of the instruction rather than to its
    /// attachments.
    fn continues(&mut self) -> bool {
        self.p.eat(b',') && self.p.peek() != b'!'
    }

    fn with_result_type(&self, start: usize, op: Op, flags: Flags) -> Result<Parsed> {
        let ty = typing::result_type(self.p.cx, op, &Values(&self.func, &self.operands));
        Ok(Parsed { op, ty: ty.map_err(|cause| self.p.invalid(start, cause))?, flags })
    }

    fn typed_operands(&mut self, op: Op, count: usize) -> Result<Parsed> {
        let (start, flags) = (self.p.pos, self.p.flags(op)?);
        (1..count).try_for_each(|_| self.operand_and_comma().map(drop))?;
        self.operand()?;
        while matches!(op, Op::ExtractValue | Op::InsertValue) && self.continues() {
            let index: u32 = self.p.number()?;
            self.operands.push(self.func.int(Type::I32, index.into()));
        }
        self.with_result_type(start, op, flags)
    }

    fn two_operands(&mut self, op: Op) -> Result<Parsed> {
        let flags = self.p.flags(op)?;
        let op = self.p.with_predicate(op)?;
        let ty = self.operand_and_comma()?;
        self.operand_of(ty)?;
        Ok(Parsed { op, ty: if matches!(op, Op::Binary(_)) { ty } else { ty.comparison() }, flags })
    }

    fn cast(&mut self, op: CastOp) -> Result<Parsed> {
        let flags = self.p.flags(Op::Cast(op))?;
        self.operand()?;
        self.p.expect_word("to")?;
        Ok(Parsed { op: Op::Cast(op), ty: self.p.ty()?, flags })
    }

    fn phi(&mut self) -> Result<Parsed> {
        let (flags, ty) = (self.p.flags(Op::Phi)?, self.p.ty()?);
        let mut more = self.p.peek() == b'[';
        while more {
            self.p.expect(b'[')?;
            self.operand_of(ty)?;
            self.p.expect(b',')?;
            self.target()?;
            self.p.expect(b']')?;
            more = self.continues();
        }
        if ty == Type::VOID {
            return Err(self.p.invalid(self.p.pos, "a phi cannot have type `void`"));
        }
        Ok(Parsed { op: Op::Phi, ty, flags })
    }

    fn gep(&mut self) -> Result<Parsed> {
        let flags = self.p.flags(Op::Gep(Type::VOID))?;
        let (start, op) = (self.p.pos, Op::Gep(self.p.ty()?));
        self.p.expect(b',')?;
        let (ty, mut is_vector) = (self.operand()?, false);
        while self.continues() {
            is_vector |= self.operand()?.is_vector();
        }
        if is_vector {
            self.with_result_type(start, op, flags)
        } else {
            Ok(Parsed { op, ty, flags })
        }
    }

    fn alloca(&mut self) -> Result<Parsed> {
        let (in_alloca, swift_error) = (self.p.eat_word("inalloca"), self.p.eat_word("swifterror"));
        let (element, mut align, mut space) = (self.p.ty()?, None, 0);
        while self.continues() {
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
        Ok(Parsed::new(Op::Alloca { element, align, in_alloca, swift_error }, Type::pointer(space)))
    }

    fn load(&mut self) -> Result<Parsed> {
        let (atomic, volatile) = (self.p.eat_word("atomic"), self.p.eat_word("volatile"));
        let ty = self.p.ty()?;
        self.p.expect(b',')?;
        self.operand()?;
        Ok(Parsed::new(Op::Load(self.access(ty, atomic, volatile)?), ty))
    }

    fn store(&mut self) -> Result<Parsed> {
        let (atomic, volatile) = (self.p.eat_word("atomic"), self.p.eat_word("volatile"));
        let ty = self.operand()?;
        self.p.expect(b',')?;
        self.operand()?;
        Ok(Parsed::void(Op::Store(self.access(ty, atomic, volatile)?)))
    }

    /// What follows the address of a load or store.
    fn access(&mut self, ty: Type, atomic: bool, volatile: bool) -> Result<Access> {
        let atomicity = if atomic { Some(self.atomicity()?) } else { None };
        let align = match self.optional_alignment()? {
            Some(align) => align,
            None if atomic => return Err(self.p.expected("the alignment of an atomic access")),
            None => self.p.cx.align_of(ty),
        };
        let (ordering, scope) = atomicity.unzip();
        Ok(Access { align, volatile, ordering, scope: scope.unwrap_or(SyncScope::SYSTEM) })
    }

    fn optional_alignment(&mut self) -> Result<Option<Align>> {
        if !self.continues() {
            return Ok(None);
        }
        self.p.expect_word("align")?;
        self.p.alignment().map(Some)
    }

    fn atomicity(&mut self) -> Result<(Ordering, SyncScope)> {
        let (start, mut scope) = (self.p.pos, SyncScope::SYSTEM);
        if self.p.eat_word("syncscope") {
            let name = self.p.parenthesized(|p| p.string())?;
            scope = self
                .p
                .cx
                .sync_scope(&name)
                .ok_or_else(|| self.p.unsupported(start, "too many `syncscope`s"))?;
        }
        Ok((self.ordering()?, scope))
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.p.expect_keyword(Ordering::from_keyword, "an atomic ordering")
    }

    /// An atomic update is aligned to its size unless it says otherwise.
    fn update_access(
        &mut self,
        ty: Type,
        volatile: bool,
        (ordering, scope): (Ordering, SyncScope),
    ) -> Result<Access> {
        let natural = Align::from_bytes(self.p.cx.store_size(ty)).unwrap_or(Align::ONE);
        Ok(Access {
            align: self.optional_alignment()?.unwrap_or(natural),
            volatile,
            ordering: Some(ordering),
            scope,
        })
    }

    fn cmpxchg(&mut self) -> Result<Parsed> {
        let (weak, volatile) = (self.p.eat_word("weak"), self.p.eat_word("volatile"));
        self.operand_and_comma()?;
        self.operand_and_comma()?;
        let (ty, atomicity, failure) = (self.operand()?, self.atomicity()?, self.ordering()?);
        let access = self.update_access(ty, volatile, atomicity)?;
        Ok(Parsed::new(
            Op::CmpXchg { access, failure, weak },
            self.p.cx.struct_type(&[ty, Type::I1]),
        ))
    }

    fn atomic_rmw(&mut self) -> Result<Parsed> {
        let volatile = self.p.eat_word("volatile");
        let op = self.p.expect_keyword(RmwOp::from_keyword, "an operation of `atomicrmw`")?;
        self.operand_and_comma()?;
        let (ty, atomicity) = (self.operand()?, self.atomicity()?);
        Ok(Parsed::new(Op::AtomicRmw(op, self.update_access(ty, volatile, atomicity)?), ty))
    }

    fn ret(&mut self) -> Result<Parsed> {
        let ty = self.p.ty()?;
        if ty != Type::VOID {
            self.operand_of(ty)?;
        }
        Ok(Parsed::void(Op::Ret))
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

    fn branch(&mut self) -> Result<Parsed> {
        if self.p.eat_word("label") {
            return self.target().map(|()| Parsed::void(Op::Jump));
        }
        self.operand_and_comma()?;
        self.labelled_target()?;
        self.p.expect(b',')?;
        self.labelled_target().map(|()| Parsed::void(Op::Branch))
    }

    fn switch(&mut self) -> Result<Parsed> {
        self.operand_and_comma()?;
        self.labelled_target()?;
        self.p.expect(b'[')?;
        while !self.p.eat(b']') {
            self.operand_and_comma()?;
            self.labelled_target()?;
        }
        Ok(Parsed::void(Op::Switch))
    }

    fn indirect_branch(&mut self) -> Result<Parsed> {
        self.operand_and_comma()?;
        self.target_list().map(|()| Parsed::void(Op::IndirectBr))
    }

    fn landing_pad(&mut self) -> Result<Parsed> {
        let (ty, cleanup) = (self.p.ty()?, self.p.eat_word("cleanup"));
        loop {
            let (start, is_filter) = (self.p.pos, self.p.eat_word("filter"));
            if !is_filter && !self.p.eat_word("catch") {
                return Ok(Parsed::new(Op::LandingPad { cleanup }, ty));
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

    fn funclet_pad(&mut self, op: Op) -> Result<Parsed> {
        self.token_after("within")?;
        self.p.expect(b'[')?;
        self.list(b']', |body| {
            let ty = body.p.ty()?;
            body.argument(ty)
        })?;
        Ok(Parsed::new(op, Type::TOKEN))
    }

    fn catch_switch(&mut self) -> Result<Parsed> {
        self.token_after("within")?;
        self.target_list()?;
        Ok(Parsed::new(Op::CatchSwitch { has_unwind_target: self.unwind_target()? }, Type::TOKEN))
    }

    /// `unwind label %block`, or `unwind to caller`, for which it returns false.
    fn unwind_target(&mut self) -> Result<bool> {
        self.p.expect_word("unwind")?;
        if self.p.eat_word("to") {
            return self.p.expect_word("caller").map(|()| false);
        }
        self.labelled_target().map(|()| true)
    }
}
