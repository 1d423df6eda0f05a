; replay native
; A 64-bit addition in memory updated the slot of a 32-bit value, which the allocation checker cannot accept.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

define i64 @test(i64 %v1, i64 %v2, i64 %v3) {
b0:
  %0 = trunc i64 0 to i32
  %1 = trunc i64 %v1 to i1
  %v18 = zext i32 %0 to i64
  br label %b4

b6:
  %v136 = icmp uge i32 0, -1
  %v137 = icmp sge i32 0, 0
  %v138 = or i1 %v136, %v137
  br label %b9

b4:
  br label %b3

b3:
  br label %b5

b5:
  br i1 %1, label %b5, label %b6

b9:
  br label %b8

b8:
  br label %b11

b11:
  br label %b16

b16:
  %v193 = add i32 0, 0
  %v194 = sub i64 %v18, 0
  %v195 = xor i64 0, 0
  %v196 = add i64 0, 9223372036854775807
  %v197 = add i64 0, 0
  %v198 = mul i32 0, 0
  %v199 = xor i32 0, 0
  %v200 = sub i32 0, 0
  %v202 = or i64 0, 0
  %v203 = sub i32 0, 0
  %v204 = add i32 0, 0
  %v206 = sub i32 0, 0
  %v208 = and i32 0, -2
  %v209 = and i32 0, 0
  %v211 = icmp eq i32 0, 0
  br i1 %v211, label %b22, label %b20

b22:
  br label %b22

b20:
  %v239 = sext i32 %v193 to i64
  %v240 = xor i64 %v1, %v239
  %v241 = sext i32 %v198 to i64
  %v242 = sub i64 %v240, %v241
  %v243 = zext i32 %v203 to i64
  %v244 = add i64 %v242, %v243
  %v245 = sext i1 %v211 to i64
  %v247 = add i64 %v244, %v245
  %v269 = sub i64 %v247, %v195
  %v270 = zext i32 %v204 to i64
  %v271 = sub i64 %v269, %v270
  %v272 = sext i32 %v209 to i64
  %v273 = add i64 %v271, %v272
  %v275 = add i64 %v273, %v196
  %v276 = zext i32 %v200 to i64
  %v277 = add i64 %v275, %v276
  %v280 = zext i32 %v199 to i64
  %v282 = add i64 %v277, %v280
  %v283 = mul i64 %v282, 0
  %v284 = add i64 %v283, %v202
  %v285 = sext i32 %v208 to i64
  %v286 = xor i64 %v284, %v285
  %v288 = add i64 %v286, %v194
  %v289 = mul i64 %v288, 0
  %v290 = add i64 %v289, %v197
  %v291 = sext i32 %v206 to i64
  %v292 = sub i64 %v290, %v291
  br label %b25

b25:
  %v387 = sext i1 %v138 to i64
  %v388 = xor i64 %v292, %v387
  ret i64 %v388
}
