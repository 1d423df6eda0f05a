//! The values of constants, the addresses of symbols, and the initial content of variables.

use super::memory::ObjectKind;
use super::{Byte, Datum, Interpreter, Object, Scalar, State, Stop, encoding};
use crate::{Align, ApInt, Compound, Constant, GlobalId, GlobalKind, Label, Type, UnnamedAddr};

/// The most members of one value. Each is a [`Datum`], which is copied when the value changes.
const MAX_MEMBERS: u64 = 1 << 16;
/// An initializer of more bytes is written member by member, to stay below [`MAX_MEMBERS`].
const MAX_BYTES_AT_ONCE: u64 = 1 << 12;

impl Interpreter<'_> {
    /// A value of any type, of which `scalar` makes each scalar from its type and width.
    pub(super) fn build(
        &self,
        ty: Type,
        scalar: &mut dyn FnMut(Type, u32) -> Scalar,
    ) -> Result<Datum, Stop> {
        if let Some(count @ ..=MAX_MEMBERS) = self.cx.member_count(ty) {
            let members = (0..count).filter_map(|index| self.cx.member_type(ty, index));
            return members.map(|member| self.build(member, scalar)).collect();
        }
        if ty.is_aggregate() || ty.is_scalable() {
            return Err(Stop::Unsupported("a value this large"));
        }
        Ok(match self.width_of(ty) {
            0 => Datum::void(),
            width => scalar(ty, width).into(),
        })
    }

    pub(super) fn width_of(&self, ty: Type) -> u32 {
        self.cx.layout().bits(ty) as u32
    }

    pub(super) fn number(&self, ty: Type, value: i64) -> Scalar {
        Scalar::new(ApInt::from_signed(self.width_of(ty), value.into()))
    }

    pub(super) fn constant(&mut self, constant: Constant) -> Result<Datum, Stop> {
        let cx = self.cx;
        let ty = constant.ty();
        if let Some(bits) = cx.as_bits(constant) {
            return Ok(Scalar::new(bits).into());
        }
        match (constant, cx.as_compound(constant)) {
            (Constant::Undef(_), _) => self.choose(ty, State::Undef),
            (Constant::Poison(_), _) => self.build(ty, &mut |_, width| Scalar::poison(width)),
            (Constant::Zero(_), _) => {
                self.build(ty, &mut |_, width| Scalar::new(ApInt::zero(width)))
            }
            (Constant::Global(_, id), _)
            | (_, Some(&(Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id)))) => {
                Ok(self.symbol_address(id)?.into())
            }
            (_, Some(Compound::Data(_) | Compound::Aggregate(_))) => {
                let members = (0..).map_while(|index| cx.member_of(constant, index));
                members.map(|member| self.constant(member)).collect()
            }
            (_, Some(Compound::Expr(expr))) => {
                let mut args = Vec::new();
                for &operand in &expr.operands {
                    args.push(self.constant(operand)?);
                }
                self.compute(expr.op, ty, expr.operands[0].ty(), expr.flags, &args)
            }
            (_, Some(&Compound::BlockAddress(function, label))) => {
                Ok(self.block_address(function, label, ty)?.into())
            }
            (_, Some(Compound::Metadata(_))) => Ok(Datum::void()),
            _ => Err(Stop::Unsupported("inline assembly or a target's constant")),
        }
    }

    fn block_address(
        &mut self,
        function: GlobalId,
        label: Label,
        ty: Type,
    ) -> Result<Scalar, Stop> {
        if let Some(address) = self.labels.get(&(function, label)) {
            return Ok(address.clone());
        }
        let object = self.memory.allocate("", ObjectKind::Label(function, label), 1, Align::ONE)?;
        let address = self.pointer_to(object, ty, 0);
        self.labels.insert((function, label), address.clone());
        Ok(address)
    }

    /// Allocates the symbol's object on first use.
    fn symbol_address(&mut self, id: GlobalId) -> Result<Scalar, Stop> {
        if let Some(address) = self.symbols.get(&id) {
            return Ok(address.clone());
        }
        let cx = self.cx;
        let global = cx.global(id);
        let kind = match &global.kind {
            &GlobalKind::Alias(target) => return Ok(self.constant(target)?.scalar().clone()),
            GlobalKind::IFunc(_) => return Err(Stop::Unsupported("an ifunc")),
            GlobalKind::Function(_) => ObjectKind::Function(id),
            GlobalKind::Variable(variable) if variable.constant => ObjectKind::Constant,
            GlobalKind::Variable(_) if global.linkage.is_local() => ObjectKind::Private,
            GlobalKind::Variable(_) => ObjectKind::Shared,
        };
        let size = if global.as_variable().is_some() { cx.size_of(global.value_type) } else { 1 };
        let name = cx.display_name(id);
        let name = if name.is_empty() { String::new() } else { format!("@{name}") };
        let align = global.align.unwrap_or_else(|| cx.align_of(global.value_type));
        let object = self.memory.allocate(&name, kind, size, align)?;
        self.memory.get_mut(object).is_mergeable = global.unnamed_addr == Some(UnnamedAddr::Global);
        let address = self.pointer_to(object, cx.address_of(id).ty(), 0);
        self.symbols.insert(id, address.clone());
        Ok(address)
    }

    pub(super) fn variable_object(&mut self, id: GlobalId) -> Result<Object, Stop> {
        Ok(self.symbol_address(id)?.origin.expect("a variable is an object"))
    }

    pub(super) fn initialize_variables(&mut self) -> Result<(), Stop> {
        for id in self.cx.globals() {
            let Some(variable) = self.cx.global(id).as_variable() else { continue };
            let object = self.variable_object(id)?;
            match variable.initializer {
                Some(initializer) => self.initialize(object, initializer)?,
                None => self.memory.randomize(object, 0, u64::MAX, object.address()),
            }
        }
        Ok(())
    }

    fn initialize(&mut self, object: Object, initializer: Constant) -> Result<(), Stop> {
        let cx = self.cx;
        let mut pending = vec![(0, initializer)];
        while let Some((offset, constant)) = pending.pop() {
            let ty = constant.ty();
            let size = cx.size_of(ty);
            if size <= MAX_BYTES_AT_ONCE || !ty.is_aggregate() {
                let datum = self.constant(constant)?;
                encoding::encode(cx, ty, &datum, &mut self.memory.bytes_mut(object)[offset..]);
            } else if let Constant::Zero(_) = constant {
                self.memory.bytes_mut(object)[offset..][..size as usize].fill(Byte::new(0));
            } else {
                pending.extend((0..).map_while(|index| {
                    let (_, member_offset) = cx.member(ty, index)?;
                    Some((offset + member_offset as usize, cx.member_of(constant, index)?))
                }));
            }
        }
        Ok(())
    }
}
