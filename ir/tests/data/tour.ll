source_filename = "tour.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
module asm ".globl marker"

%0 = type { double }
%hidden = type opaque
%"odd name" = type <{ i8, [2 x %pair] }>
%pair = type { i32, ptr }

$shared = comdat any

@text = private unnamed_addr constant [7 x i8] c"a}\22;\5C\0A\00", align 1
@numbers = internal global [3 x i16] [i16 1, i16 -2, i16 3], section ".data.hot"
@floats = global { half, bfloat, float, double, x86_fp80, fp128, float } { half 0xH3C00, bfloat 0xR3F80, float 0x3FB99999A0000000, double 2.500000e-03, x86_fp80 0xK3FFF8000000000000001, fp128 0xL00000000000000013FFF000000000000, float 0x7FF4000000000000 }
@wide = global i128 -170141183460469231731687303715884105727
@nested = global %"odd name" <{ i8 1, [2 x %pair] [%pair { i32 1, ptr @text }, %pair zeroinitializer] }>
@0 = thread_local(initialexec) global %0 undef
@shared = linkonce_odr hidden global <2 x i32> <i32 1, i32 poison>, comdat
@outside = external addrspace(1) global %hidden
@distance = global i32 trunc (i64 sub (i64 ptrtoint (ptr @wide to i64), i64 ptrtoint (ptr @text to i64)) to i32)
@inner = global ptr getelementptr inbounds inrange(-2, 4) ([3 x i16], ptr @numbers, i64 0, i64 1)
@targets = constant [1 x ptr] [ptr blockaddress(@control, %second)]
@other = weak alias i16, ptr @numbers
@picked = ifunc void (), ptr @resolver

define internal ptr @resolver() {
  ret ptr null
}

define i64 @arithmetic(i32 noundef signext %a, <4 x float> %v, double nofpclass(nan) %d) #0 {
  %sum = add nuw nsw i32 %a, -7
  %part = lshr exact i32 %sum, 2
  %both = or disjoint i32 %part, 1
  %less = icmp samesign ult i32 %both, %a
  %long = zext nneg i32 %both to i64
  %"the product" = fmul nnan arcp <4 x float> %v, splat (float 2.000000e+00)
  %mixed = shufflevector <4 x float> %"the product", <4 x float> poison, <2 x i32> <i32 3, i32 poison>
  %lane = extractelement <2 x float> %mixed, i64 0
  %again = insertelement <4 x float> %v, float %lane, i32 1
  %minus = fneg fast double %d
  %close = fcmp ueq double %minus, 1.000000e+00
  %chosen = select i1 %close, i64 %long, i64 9223372036854775807
  %checked = call { i64, i1 } @llvm.uadd.with.overflow.i64(i64 %chosen, i64 1)
  %changed = insertvalue { i64, i1 } %checked, i1 %less, 1
  %value = extractvalue { i64, i1 } %changed, 0
  %frozen = freeze i64 %value
  ret i64 %frozen
}

define void @memory(ptr byval(%pair) align 8 %0, ptr captures(none) dereferenceable(8) %1, i64 range(i64 1, 9) %2, ...) !dbg !0 {
  %4 = alloca %pair, align 16
  %5 = alloca i8, i64 %2, align 1
    #dbg_declare(ptr %4, !1, !DIExpression(DW_OP_plus_uconst, 4), !2)
  call void @llvm.lifetime.start.p0(ptr %4), !dbg !2
  %6 = getelementptr inbounds nuw %pair, ptr %4, i32 0, i32 1
  %7 = load ptr, ptr %6, align 8, !dbg !2, !tbaa !3, !nonnull !4
    #dbg_value(!DIArgList(ptr %7, i64 %2), !1, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_stack_value), !2)
  store ptr %7, ptr %1, align 8, !tbaa !3
  store volatile i32 300, ptr @numbers, align 2
  %8 = load atomic i32, ptr %1 syncscope("singlethread") acquire, align 4
  %9 = atomicrmw umax ptr %1, i32 %8 seq_cst, align 4
  %10 = cmpxchg weak ptr %1, i32 %8, i32 %9 acq_rel monotonic, align 4
  fence syncscope("agent") release
  %11 = va_arg ptr %5, i32
  %12 = call i32 (ptr, ...) @printf(ptr noundef nonnull @text, i32 noundef %11), !dbg !5
  %13 = call i32 asm sideeffect "bswap $0", "=r,0,~{cc}"(i32 %12)
  ret void
}

define fastcc i32 @control(i32 %n, ptr %where) personality ptr @personality {
entry:
  switch i32 %n, label %loop [
    i32 1, label %first
    i32 -2, label %first
  ]

loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, %n
  br i1 %done, label %first, label %loop, !llvm.loop !6

first:
  %got = invoke i32 %where(i32 %n) [ "deopt"(i32 1) ] to label %jump unwind label %pad

jump:
  indirectbr ptr %where, [label %second]

second:
  callbr void asm "", "!i"() to label %tail [label %never]

tail:
  %last = musttail call fastcc i32 @control(i32 %got, ptr %where)
  ret i32 %last

never:
  unreachable

pad:
  %caught = landingpad { ptr, i32 } cleanup catch ptr @wide filter [0 x ptr] zeroinitializer
  resume { ptr, i32 } %caught
}

define void @funclets() personality ptr @personality {
  invoke void @picked() to label %out unwind label %dispatch

dispatch:
  %switch = catchswitch within none [label %handler] unwind label %cleanup

handler:
  %catch = catchpad within %switch [ptr null]
  catchret from %catch to label %out

cleanup:
  %clean = cleanuppad within none []
  cleanupret from %clean unwind to caller

out:
  ret void
}

declare i32 @personality(...)

declare i32 @printf(ptr, ...) #1

declare void @llvm.lifetime.start.p0(ptr captures(none)) #2

declare { i64, i1 } @llvm.uadd.with.overflow.i64(i64, i64) #3

attributes #0 = { nounwind memory(none) "frame-pointer"="all" }
attributes #1 = { uwtable(sync) }
attributes #2 = { nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #3 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

!llvm.dbg.cu = !{!7}
!llvm.module.flags = !{!8}

!0 = distinct !DISubprogram(name: "memory", scope: !9, file: !9, line: 3, type: !10, flags: DIFlagPrototyped, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !7)
!1 = !DILocalVariable(name: "p", scope: !0, file: !9, line: 4, type: !11)
!2 = !DILocation(line: 4, column: 7, scope: !0)
!3 = !{!12, !12, i64 0}
!4 = !{}
!5 = !DILocation(line: 5, scope: !13)
!6 = distinct !{!6, !14}
!7 = distinct !DICompileUnit(language: DW_LANG_C11, file: !9, isOptimized: false, runtimeVersion: 0, emissionKind: FullDebug)
!8 = !{i32 2, !"Debug Info Version", i32 3}
!9 = !DIFile(filename: "tour.c", directory: "/")
!10 = !DISubroutineType(types: !15)
!11 = !DICompositeType(tag: DW_TAG_enumeration_type, name: "e", baseType: !16, size: 32, elements: !17)
!12 = !{!"any pointer", !18, i64 0}
!13 = distinct !DILexicalBlock(scope: !0, file: !9, line: 5)
!14 = !{!"llvm.loop.mustprogress"}
!15 = !{null, !16}
!16 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!17 = !{!19}
!18 = !{!"root"}
!19 = !DIEnumerator(name: "low", value: -3)
