; gepard-fuzz replay native wide_index_in_initializer.ll
; An index of over 64 bits in a variable's initializer was refused.
@numbers = internal global [3 x i16] [i16 10, i16 20, i16 30]
@middle = global ptr getelementptr (i16, ptr getelementptr (i8, ptr @numbers, i32 4), i128 -1)

define i64 @test(i64 %a, i64 %b, i64 %c) {
  %address = load ptr, ptr @middle
  %number = load i16, ptr %address
  %result = zext i16 %number to i64
  ret i64 %result
}
