; gepard-fuzz replay variables:sink,loop-rotate record_above_sunk_value.ll
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

define i64 @test(i64 %v1, i64 %v2, i64 %v3) {
b0:
  br label %b14

b14:
  %v195 = phi i64 [ 0, %b0 ], [ %v201, %b16 ]
  %v196 = phi i16 [ 0, %b0 ], [ %v202, %b16 ]
  %v201 = add i64 %v195, 1
  %v202 = add i16 %v196, 1
    #dbg_value(i16 %v202, !0, !DIExpression(), !1)
  %v203 = icmp samesign ne i64 %v201, 6, !dbg !2
  br i1 %v203, label %b16, label %b15

b16:
  br label %b14

b15:
    #dbg_value(i64 0, !3, !DIExpression(), !4)
    #dbg_value(!DIArgList(i64 0), !5, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_stack_value), !6)
    #dbg_value(!DIArgList(i64 0), !7, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_stack_value), !8)
  ret i64 0, !dbg !9
}

!0 = !DILocalVariable(name: "name16", scope: !10, file: !11, line: 2, type: !12)
!1 = !DILocation(line: 123, column: 13, scope: !10)
!2 = !DILocation(line: 17, column: 64, scope: !13, inlinedAt: !14)
!3 = !DILocalVariable(name: "name3", scope: !15, file: !11, line: 2, type: !16)
!4 = !DILocation(line: 15, column: 70, scope: !15)
!5 = !DILocalVariable(name: "name15", scope: !10, file: !11, line: 2, type: !16)
!6 = !DILocation(line: 106, column: 77, scope: !10)
!7 = !DILocalVariable(name: "name2", scope: !17, file: !11, line: 2, type: !16)
!8 = !DILocation(line: 89, column: 47, scope: !17)
!9 = !DILocation(line: 136, column: 65, scope: !15)
!10 = distinct !DISubprogram(name: "test", scope: !11, file: !11, line: 1, type: !18, spFlags: DISPFlagDefinition, unit: !19)
!11 = !DIFile(filename: "program.c", directory: ".")
!12 = !DIBasicType(name: "bytes2", size: 16, encoding: DW_ATE_unsigned)
!13 = distinct !DISubprogram(name: "inlined", scope: !11, file: !11, line: 1, type: !18, spFlags: DISPFlagDefinition, unit: !19)
!14 = distinct !DILocation(line: 3, column: 1, scope: !15)
!15 = distinct !DILexicalBlock(scope: !10, file: !11, line: 2)
!16 = !DIBasicType(name: "bytes8", size: 64, encoding: DW_ATE_unsigned)
!17 = distinct !DILexicalBlock(scope: !15, file: !11, line: 2)
!18 = !DISubroutineType(types: !20)
!19 = distinct !DICompileUnit(language: DW_LANG_C99, file: !11, emissionKind: FullDebug)
!20 = !{null}
