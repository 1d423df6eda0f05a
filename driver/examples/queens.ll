; ModuleID = 'queens.c'
source_filename = "queens.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

%struct.search = type { i32, [20 x i32], i64 }

@stderr = external global ptr, align 8
@.str = private unnamed_addr constant [37 x i8] c"the board size must be from 1 to %d\0A\00", align 1
@.str.1 = private unnamed_addr constant [15 x i8] c"%lu solutions\0A\00", align 1
@.str.2 = private unnamed_addr constant [4 x i8] c" %c\00", align 1
@stdout = external global ptr, align 8

; Function Attrs: nounwind uwtable
define dso_local i32 @main(i32 noundef %0, ptr noundef %1) #0 {
  %3 = alloca i32, align 4
  %4 = alloca i32, align 4
  %5 = alloca ptr, align 8
  %6 = alloca %struct.search, align 8
  %7 = alloca i32, align 4
  store i32 0, ptr %3, align 4
  store i32 %0, ptr %4, align 4, !tbaa !4
  store ptr %1, ptr %5, align 8, !tbaa !8
  call void @llvm.lifetime.start.p0(ptr %6) #7
  call void @llvm.memset.p0.i64(ptr align 8 %6, i8 0, i64 96, i1 false)
  %8 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 0
  %9 = load i32, ptr %4, align 4, !tbaa !4
  %10 = icmp sgt i32 %9, 1
  br i1 %10, label %11, label %16

11:                                               ; preds = %2
  %12 = load ptr, ptr %5, align 8, !tbaa !8
  %13 = getelementptr inbounds ptr, ptr %12, i64 1
  %14 = load ptr, ptr %13, align 8, !tbaa !12
  %15 = call i32 @atoi(ptr noundef %14) #8
  br label %17

16:                                               ; preds = %2
  br label %17

17:                                               ; preds = %16, %11
  %18 = phi i32 [ %15, %11 ], [ 8, %16 ]
  store i32 %18, ptr %8, align 8, !tbaa !14
  %19 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 1
  %20 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 2
  %21 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 0
  %22 = load i32, ptr %21, align 8, !tbaa !14
  %23 = icmp slt i32 %22, 1
  br i1 %23, label %28, label %24

24:                                               ; preds = %17
  %25 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 0
  %26 = load i32, ptr %25, align 8, !tbaa !14
  %27 = icmp sgt i32 %26, 20
  br i1 %27, label %28, label %31

28:                                               ; preds = %24, %17
  %29 = load ptr, ptr @stderr, align 8, !tbaa !17
  %30 = call i32 (ptr, ptr, ...) @fprintf(ptr noundef %29, ptr noundef @.str, i32 noundef 20) #7
  store i32 2, ptr %3, align 4
  store i32 1, ptr %7, align 4
  br label %35

31:                                               ; preds = %24
  call void @place(ptr noundef %6, i32 noundef 0, i32 noundef 0, i32 noundef 0, i32 noundef 0)
  %32 = getelementptr inbounds nuw %struct.search, ptr %6, i32 0, i32 2
  %33 = load i64, ptr %32, align 8, !tbaa !19
  %34 = call i32 (ptr, ...) @printf(ptr noundef @.str.1, i64 noundef %33)
  store i32 0, ptr %3, align 4
  store i32 1, ptr %7, align 4
  br label %35

35:                                               ; preds = %31, %28
  call void @llvm.lifetime.end.p0(ptr %6) #7
  %36 = load i32, ptr %3, align 4
  ret i32 %36
}

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.start.p0(ptr captures(none)) #1

; Function Attrs: nocallback nofree nounwind willreturn memory(argmem: write)
declare void @llvm.memset.p0.i64(ptr writeonly captures(none), i8, i64, i1 immarg) #2

; Function Attrs: inlinehint nounwind willreturn memory(read) uwtable
define available_externally i32 @atoi(ptr noundef nonnull %0) #3 {
  %2 = alloca ptr, align 8
  store ptr %0, ptr %2, align 8, !tbaa !12
  %3 = load ptr, ptr %2, align 8, !tbaa !12
  %4 = call i64 @strtol(ptr noundef %3, ptr noundef null, i32 noundef 10) #7
  %5 = trunc i64 %4 to i32
  ret i32 %5
}

; Function Attrs: nounwind
declare i32 @fprintf(ptr noundef, ptr noundef, ...) #4

; Function Attrs: nounwind uwtable
define internal void @place(ptr noundef %0, i32 noundef %1, i32 noundef %2, i32 noundef %3, i32 noundef %4) #0 {
  %6 = alloca ptr, align 8
  %7 = alloca i32, align 4
  %8 = alloca i32, align 4
  %9 = alloca i32, align 4
  %10 = alloca i32, align 4
  %11 = alloca i32, align 4
  %12 = alloca i32, align 4
  store ptr %0, ptr %6, align 8, !tbaa !20
  store i32 %1, ptr %7, align 4, !tbaa !4
  store i32 %2, ptr %8, align 4, !tbaa !4
  store i32 %3, ptr %9, align 4, !tbaa !4
  store i32 %4, ptr %10, align 4, !tbaa !4
  %13 = load i32, ptr %7, align 4, !tbaa !4
  %14 = load ptr, ptr %6, align 8, !tbaa !20
  %15 = getelementptr inbounds nuw %struct.search, ptr %14, i32 0, i32 0
  %16 = load i32, ptr %15, align 8, !tbaa !14
  %17 = icmp eq i32 %13, %16
  br i1 %17, label %18, label %27

18:                                               ; preds = %5
  %19 = load ptr, ptr %6, align 8, !tbaa !20
  %20 = getelementptr inbounds nuw %struct.search, ptr %19, i32 0, i32 2
  %21 = load i64, ptr %20, align 8, !tbaa !19
  %22 = add i64 %21, 1
  store i64 %22, ptr %20, align 8, !tbaa !19
  %23 = icmp eq i64 %21, 0
  br i1 %23, label %24, label %26

24:                                               ; preds = %18
  %25 = load ptr, ptr %6, align 8, !tbaa !20
  call void @draw(ptr noundef %25)
  br label %26

26:                                               ; preds = %24, %18
  br label %73

27:                                               ; preds = %5
  call void @llvm.lifetime.start.p0(ptr %11) #7
  %28 = load i32, ptr %8, align 4, !tbaa !4
  %29 = load i32, ptr %9, align 4, !tbaa !4
  %30 = or i32 %28, %29
  %31 = load i32, ptr %10, align 4, !tbaa !4
  %32 = or i32 %30, %31
  %33 = xor i32 %32, -1
  %34 = load ptr, ptr %6, align 8, !tbaa !20
  %35 = getelementptr inbounds nuw %struct.search, ptr %34, i32 0, i32 0
  %36 = load i32, ptr %35, align 8, !tbaa !14
  %37 = shl i32 1, %36
  %38 = sub i32 %37, 1
  %39 = and i32 %33, %38
  store i32 %39, ptr %11, align 4, !tbaa !4
  br label %40

40:                                               ; preds = %67, %27
  %41 = load i32, ptr %11, align 4, !tbaa !4
  %42 = icmp ne i32 %41, 0
  br i1 %42, label %43, label %72

43:                                               ; preds = %40
  call void @llvm.lifetime.start.p0(ptr %12) #7
  %44 = load i32, ptr %11, align 4, !tbaa !4
  %45 = load i32, ptr %11, align 4, !tbaa !4
  %46 = sub i32 0, %45
  %47 = and i32 %44, %46
  %48 = load ptr, ptr %6, align 8, !tbaa !20
  %49 = getelementptr inbounds nuw %struct.search, ptr %48, i32 0, i32 1
  %50 = load i32, ptr %7, align 4, !tbaa !4
  %51 = sext i32 %50 to i64
  %52 = getelementptr inbounds [20 x i32], ptr %49, i64 0, i64 %51
  store i32 %47, ptr %52, align 4, !tbaa !4
  store i32 %47, ptr %12, align 4, !tbaa !4
  %53 = load ptr, ptr %6, align 8, !tbaa !20
  %54 = load i32, ptr %7, align 4, !tbaa !4
  %55 = add nsw i32 %54, 1
  %56 = load i32, ptr %8, align 4, !tbaa !4
  %57 = load i32, ptr %12, align 4, !tbaa !4
  %58 = or i32 %56, %57
  %59 = load i32, ptr %9, align 4, !tbaa !4
  %60 = load i32, ptr %12, align 4, !tbaa !4
  %61 = or i32 %59, %60
  %62 = shl i32 %61, 1
  %63 = load i32, ptr %10, align 4, !tbaa !4
  %64 = load i32, ptr %12, align 4, !tbaa !4
  %65 = or i32 %63, %64
  %66 = lshr i32 %65, 1
  call void @place(ptr noundef %53, i32 noundef %55, i32 noundef %58, i32 noundef %62, i32 noundef %66)
  call void @llvm.lifetime.end.p0(ptr %12) #7
  br label %67

67:                                               ; preds = %43
  %68 = load i32, ptr %11, align 4, !tbaa !4
  %69 = sub i32 %68, 1
  %70 = load i32, ptr %11, align 4, !tbaa !4
  %71 = and i32 %70, %69
  store i32 %71, ptr %11, align 4, !tbaa !4
  br label %40, !llvm.loop !22

72:                                               ; preds = %40
  call void @llvm.lifetime.end.p0(ptr %11) #7
  br label %73

73:                                               ; preds = %72, %26
  ret void
}

declare i32 @printf(ptr noundef, ...) #5

; Function Attrs: nocallback nofree nosync nounwind willreturn memory(argmem: readwrite)
declare void @llvm.lifetime.end.p0(ptr captures(none)) #1

; Function Attrs: nounwind
declare i64 @strtol(ptr noundef, ptr noundef, i32 noundef) #4

; Function Attrs: nounwind uwtable
define internal void @draw(ptr noundef %0) #0 {
  %2 = alloca ptr, align 8
  %3 = alloca i32, align 4
  %4 = alloca i32, align 4
  %5 = alloca i32, align 4
  store ptr %0, ptr %2, align 8, !tbaa !20
  call void @llvm.lifetime.start.p0(ptr %3) #7
  store i32 0, ptr %3, align 4, !tbaa !4
  br label %6

6:                                                ; preds = %40, %1
  %7 = load i32, ptr %3, align 4, !tbaa !4
  %8 = load ptr, ptr %2, align 8, !tbaa !20
  %9 = getelementptr inbounds nuw %struct.search, ptr %8, i32 0, i32 0
  %10 = load i32, ptr %9, align 8, !tbaa !14
  %11 = icmp slt i32 %7, %10
  br i1 %11, label %13, label %12

12:                                               ; preds = %6
  store i32 2, ptr %4, align 4
  call void @llvm.lifetime.end.p0(ptr %3) #7
  br label %43

13:                                               ; preds = %6
  call void @llvm.lifetime.start.p0(ptr %5) #7
  store i32 0, ptr %5, align 4, !tbaa !4
  br label %14

14:                                               ; preds = %35, %13
  %15 = load i32, ptr %5, align 4, !tbaa !4
  %16 = load ptr, ptr %2, align 8, !tbaa !20
  %17 = getelementptr inbounds nuw %struct.search, ptr %16, i32 0, i32 0
  %18 = load i32, ptr %17, align 8, !tbaa !14
  %19 = icmp slt i32 %15, %18
  br i1 %19, label %21, label %20

20:                                               ; preds = %14
  store i32 5, ptr %4, align 4
  call void @llvm.lifetime.end.p0(ptr %5) #7
  br label %38

21:                                               ; preds = %14
  %22 = load ptr, ptr %2, align 8, !tbaa !20
  %23 = getelementptr inbounds nuw %struct.search, ptr %22, i32 0, i32 1
  %24 = load i32, ptr %3, align 4, !tbaa !4
  %25 = sext i32 %24 to i64
  %26 = getelementptr inbounds [20 x i32], ptr %23, i64 0, i64 %25
  %27 = load i32, ptr %26, align 4, !tbaa !4
  %28 = load i32, ptr %5, align 4, !tbaa !4
  %29 = lshr i32 %27, %28
  %30 = and i32 %29, 1
  %31 = icmp ne i32 %30, 0
  %32 = zext i1 %31 to i64
  %33 = select i1 %31, i32 81, i32 46
  %34 = call i32 (ptr, ...) @printf(ptr noundef @.str.2, i32 noundef %33)
  br label %35

35:                                               ; preds = %21
  %36 = load i32, ptr %5, align 4, !tbaa !4
  %37 = add nsw i32 %36, 1
  store i32 %37, ptr %5, align 4, !tbaa !4
  br label %14, !llvm.loop !24

38:                                               ; preds = %20
  %39 = call i32 @putchar(i32 noundef 10)
  br label %40

40:                                               ; preds = %38
  %41 = load i32, ptr %3, align 4, !tbaa !4
  %42 = add nsw i32 %41, 1
  store i32 %42, ptr %3, align 4, !tbaa !4
  br label %6, !llvm.loop !25

43:                                               ; preds = %12
  ret void
}

; Function Attrs: inlinehint nounwind uwtable
define available_externally i32 @putchar(i32 noundef %0) #6 {
  %2 = alloca i32, align 4
  store i32 %0, ptr %2, align 4, !tbaa !4
  %3 = load i32, ptr %2, align 4, !tbaa !4
  %4 = load ptr, ptr @stdout, align 8, !tbaa !17
  %5 = call i32 @putc(i32 noundef %3, ptr noundef %4)
  ret i32 %5
}

declare i32 @putc(i32 noundef, ptr noundef) #5

attributes #0 = { nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #2 = { nocallback nofree nounwind willreturn memory(argmem: write) }
attributes #3 = { inlinehint nounwind willreturn memory(read) uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #4 = { nounwind "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #5 = { "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #6 = { inlinehint nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #7 = { nounwind }
attributes #8 = { nounwind willreturn memory(read) }

!llvm.module.flags = !{!0, !1, !2, !3}
!llvm.errno.tbaa = !{!4}

!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = !{i32 7, !"PIE Level", i32 2}
!3 = !{i32 7, !"uwtable", i32 2}
!4 = !{!5, !5, i64 0}
!5 = !{!"int", !6, i64 0}
!6 = !{!"omnipotent char", !7, i64 0}
!7 = !{!"Simple C/C++ TBAA"}
!8 = !{!9, !9, i64 0}
!9 = !{!"p2 omnipotent char", !10, i64 0}
!10 = !{!"any p2 pointer", !11, i64 0}
!11 = !{!"any pointer", !6, i64 0}
!12 = !{!13, !13, i64 0}
!13 = !{!"p1 omnipotent char", !11, i64 0}
!14 = !{!15, !5, i64 0}
!15 = !{!"search", !5, i64 0, !6, i64 4, !16, i64 88}
!16 = !{!"long", !6, i64 0}
!17 = !{!18, !18, i64 0}
!18 = !{!"p1 _ZTS8_IO_FILE", !11, i64 0}
!19 = !{!15, !16, i64 88}
!20 = !{!21, !21, i64 0}
!21 = !{!"p1 _ZTS6search", !11, i64 0}
!22 = distinct !{!22, !23}
!23 = !{!"llvm.loop.mustprogress"}
!24 = distinct !{!24, !23}
!25 = distinct !{!25, !23}
