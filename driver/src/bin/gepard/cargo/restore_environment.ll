; cargo names its wrapper and rustdoc in every build script's environment, and nothing can stand between the two. So
; before a build script's `main`, this applies the file `$RUSTC_WRAPPER.env`, which has the user's own settings.

@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @restore, ptr null }]

@variable = private constant [14 x i8] c"RUSTC_WRAPPER\00"
@format = private constant [7 x i8] c"%s.env\00"
@mode = private constant [2 x i8] c"r\00"

declare ptr @getenv(ptr)
declare i32 @putenv(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare ptr @fopen(ptr, ptr)
declare i32 @fclose(ptr)
declare i64 @getdelim(ptr, ptr, i32, ptr)

define internal void @restore() nounwind {
  %path = alloca [4096 x i8]
  %buffer = alloca ptr
  %capacity = alloca i64
  %wrapper = call ptr @getenv(ptr @variable)
  %is_unset = icmp eq ptr %wrapper, null
  br i1 %is_unset, label %done, label %open

open:
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 4096, ptr @format, ptr %wrapper)
  %file = call ptr @fopen(ptr %path, ptr @mode)
  %is_missing = icmp eq ptr %file, null
  br i1 %is_missing, label %done, label %read

; The environment keeps each entry, so each gets a new buffer.
read:
  store ptr null, ptr %buffer
  store i64 0, ptr %capacity
  %length = call i64 @getdelim(ptr %buffer, ptr %capacity, i32 0, ptr %file)
  %is_end = icmp slt i64 %length, 1
  br i1 %is_end, label %close, label %apply

apply:
  %entry = load ptr, ptr %buffer
  call i32 @putenv(ptr %entry)
  br label %read

close:
  call i32 @fclose(ptr %file)
  br label %done

done:
  ret void
}
