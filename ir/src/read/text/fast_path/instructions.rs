//! The instructions that the fast path knows, from the opcode up to the attachments.

use crate::function::InstHead;
use crate::read::text::line::{Line, NoMatch, Scan, equal};
use crate::read::text::{BodyParser, Parser};
use crate::{Access, Align, BinOp, CastOp, Flags, IntPredicate, Op, Tail, Type, Value};

/// An instruction that has been read but is not yet in the function.
pub(super) struct Scanned {
    pub head: InstHead,
    pub operands: ScannedOperands,
}

pub(super) enum ScannedOperands {
    /// The first `count` of `slots`, laid out as the function stores them.
    Inline { slots: [Value; 3], count: u8 },
    /// They are in [`BodyParser::operands`].
    Buffered,
}

impl Scanned {
    #[inline(always)]
    fn new<const N: usize>(op: Op, ty: Type, flags: Flags, operands: [Value; N]) -> Self {
        let mut slots = [Value::from_u32(0); 3];
        slots[..N].copy_from_slice(&operands);
        Self {
            head: InstHead { op, ty, flags },
            operands: ScannedOperands::Inline { slots, count: N as u8 },
        }
    }
}

impl<'a> BodyParser<'a> {
    /// An instruction with a result.
    #[inline(always)]
    pub(super) fn fast_value_instruction(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        if line.eat("load ") {
            self.fast_load(line)
        } else if line.eat("getelementptr ") {
            self.fast_gep(line)
        } else if line.eat("call ") {
            self.fast_call(line)
        } else if line.eat("icmp ") {
            self.fast_icmp(line)
        } else if line.eat("alloca ") {
            self.fast_alloca(line)
        } else {
            self.fast_binary_or_cast(line)
        }
    }

    /// An instruction without a result. A branch leaves its successors in [`Self::targets`].
    #[inline(always)]
    pub(super) fn fast_void_instruction(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        if line.eat("store ") {
            self.fast_store(line)
        } else if line.eat("br label %") {
            self.targets.clear();
            self.fast_target(line)?;
            Ok(Scanned::new(Op::Jump, Type::VOID, Flags::NONE, []))
        } else if line.eat("call ") {
            self.fast_call(line)
        } else if line.eat("br i1 ") {
            self.fast_branch(line)
        } else {
            Err(NoMatch)
        }
    }

    /// `i32, ptr %p, align 4`
    #[inline(always)]
    fn fast_load(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let ty = self.fast_type(line)?;
        let address = self.fast_address(line)?;
        let access = Access::plain(alignment(line)?);
        Ok(Scanned::new(Op::Load(access), ty, Flags::NONE, [address]))
    }

    /// `i32 %x, ptr %p, align 4`
    #[inline(always)]
    fn fast_store(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let (_, value) = self.fast_typed_operand(line)?;
        let address = self.fast_address(line)?;
        let access = Access::plain(alignment(line)?);
        Ok(Scanned::new(Op::Store(access), Type::VOID, Flags::NONE, [value, address]))
    }

    /// `i32, align 4`
    #[inline(always)]
    fn fast_alloca(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let element = self.fast_type(line)?;
        let op = Op::alloca(element, alignment(line)?);
        // An address space may follow.
        if !line.at("\n") {
            return Err(NoMatch);
        }
        Ok(Scanned::new(op, Type::PTR, Flags::NONE, [self.small_i32(1)]))
    }

    /// `slt i32 %a, %b`
    #[inline(always)]
    fn fast_icmp(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let keyword = line.take_until(|word| equal(word, b' '))?;
        let predicate = IntPredicate::from_keyword(keyword).ok_or(NoMatch)?;
        line.advance(" ".len());
        let (ty, operands) = self.fast_operand_pair(line)?;
        Ok(Scanned::new(Op::ICmp(predicate), ty.comparison(), Flags::NONE, operands))
    }

    /// `%c, label %a, label %b`
    #[inline(always)]
    fn fast_branch(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let condition = self.fast_operand(line, Type::I1)?;
        self.targets.clear();
        for _ in 0..2 {
            line.expect(", label %")?;
            self.fast_target(line)?;
        }
        Ok(Scanned::new(Op::Branch, Type::VOID, Flags::NONE, [condition]))
    }

    /// Adds to the targets the block whose `%` has just been taken.
    #[inline(always)]
    fn fast_target(&mut self, line: &mut Line<'a>) -> Scan<()> {
        let start = line.pos() - "%".len();
        let name = self.p.plain_ident(line)?;
        Ok(self.add_target(start, &name)?)
    }

    /// `add nsw i32 %a, %b` or `sext i32 %a to i64`
    #[inline(always)]
    fn fast_binary_or_cast(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let opcode = line.take_token()?;
        line.expect(" ")?;
        let op = match CastOp::from_keyword(opcode) {
            Some(cast) => Op::Cast(cast),
            None => Op::Binary(BinOp::from_keyword(opcode).ok_or(NoMatch)?),
        };
        let mut flags = Flags::NONE;
        if line.eat("nuw ") {
            flags |= Flags::NUW;
        }
        if line.eat("nsw ") {
            flags |= Flags::NSW;
        }
        // Any other word may be a further flag, and trying it as a type would build an error.
        let is_at_type = line.peek() == b'i' || line.at("ptr ") || line.at("double ");
        if !is_at_type || !op.allowed_flags().contains(flags) {
            return Err(NoMatch);
        }
        if let Op::Binary(_) = op {
            let (ty, operands) = self.fast_operand_pair(line)?;
            return Ok(Scanned::new(op, ty, flags, operands));
        }
        let (_, source) = self.fast_typed_operand(line)?;
        line.expect(" to ")?;
        Ok(Scanned::new(op, self.fast_type(line)?, flags, [source]))
    }

    /// `inbounds nuw %struct.s, ptr %p, i32 0, i32 1`, with one index or two.
    #[inline(always)]
    fn fast_gep(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let mut flags = Flags::NONE;
        if line.eat("inbounds ") {
            flags |= Flags::INBOUNDS;
        }
        if line.eat("nuw ") {
            flags |= Flags::NUW;
        }
        let op = Op::Gep(self.fast_type(line)?);
        let base = self.fast_address(line)?;
        let first = self.fast_index(line)?;
        if !line.at(", i") {
            return Ok(Scanned::new(op, Type::PTR, flags, [base, first]));
        }
        let second = self.fast_index(line)?;
        Ok(Scanned::new(op, Type::PTR, flags, [base, first, second]))
    }

    /// `, i32 1` or `, i64 %i`
    #[inline(always)]
    fn fast_index(&mut self, line: &mut Line<'a>) -> Scan<Value> {
        if line.eat(", i32 ") {
            return self.fast_operand(line, Type::I32);
        }
        line.expect(", i64 ")?;
        self.fast_operand(line, Type::I64)
    }

    /// `i32 @f(ptr noundef %p, i32 1) #3`
    #[inline(always)]
    fn fast_call(&mut self, line: &mut Line<'a>) -> Scan<Scanned> {
        let (head, end) = self.fast_call_at(line.pos())?;
        line.move_to(end);
        Ok(Scanned { head, operands: ScannedOperands::Buffered })
    }

    /// The call that starts at `start`, and where it ends.
    #[inline(never)]
    fn fast_call_at(&mut self, start: usize) -> Scan<(InstHead, usize)> {
        let line = &mut Line::new(self.p.text, start)?;
        let prefix = if line.at("void @") {
            line.advance("void ".len());
            self.void_prefix
        } else {
            self.p.delegate(line, Parser::call_prefix)?
        };
        let callee = self.fast_operand(line, prefix.pointer)?;
        self.operands.clear();
        self.operands.push(callee);
        self.call.begin(prefix);
        line.expect("(")?;
        while !line.eat(")") {
            if self.operands.len() > 1 {
                line.expect(", ")?;
            }
            self.fast_argument(line)?;
        }
        if line.eat(" #") {
            let group = line.number()?;
            self.call.function = self.p.index().groups.numbered(group).ok_or(NoMatch)?;
        }
        line.check_in_window()?;
        let (sig, ty) = self.signature(start)?;
        let op = self.func.call_op(self.p.cx, callee, sig, Tail::Unmarked);
        Ok((InstHead { op, ty, flags: prefix.flags }, line.pos()))
    }

    /// Adds `ptr noundef %p` to the call being read.
    #[inline(always)]
    fn fast_argument(&mut self, line: &mut Line<'a>) -> Scan<()> {
        let ty = self.fast_type(line)?;
        if ty == Type::METADATA {
            return Err(NoMatch);
        }
        // Beyond the window, the loop over the arguments might never end.
        line.check_in_window()?;
        line.eat(" ");
        let attrs = self.fast_param_attrs(line)?;
        self.call.args.push((ty, attrs));
        let value = self.fast_operand(line, ty)?;
        self.operands.push(value);
        Ok(())
    }
}

/// `, align 4`
#[inline(always)]
fn alignment(line: &mut Line<'_>) -> Scan<Align> {
    line.expect(", align ")?;
    let [first, second, ..] = line.word().to_le_bytes();
    // Most alignments are one digit, followed by a comma or a line break. Both sort below `0`.
    let bytes = if second >= b'0' {
        line.number()?
    } else if first <= b'8' {
        line.advance(1);
        first.wrapping_sub(b'0').into()
    } else {
        return Err(NoMatch);
    };
    Align::from_bytes(bytes.into()).ok_or(NoMatch)
}
