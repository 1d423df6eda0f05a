; replay native
; Selection took the `xor` for its own operand when the constant came first.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

@shared = global [16 x i64] zeroinitializer, align 32

define i64 @test(i64 %a, i64 %b, i64 %c) {
  %less = icmp slt i64 %a, %b
  %not_less = xor i1 true, %less
  %result = zext i1 %not_less to i64
  ret i64 %result
}
