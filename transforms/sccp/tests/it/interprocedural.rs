//! Arguments, results and variables.

use insta::assert_snapshot;

#[track_caller]
fn ipsccp(ir: &str) -> String {
    gepard_testkit::check_module(|module| _ = gepard_sccp::ipsccp::run(module), ir)
}

#[track_caller]
fn square(linkage: &str, extra: &str) -> String {
    ipsccp(&format!(
        "{extra}
        define {linkage} i32 @square(i32 %x) {{
          %square = mul i32 %x, %x
          ret i32 %square
        }}
        define i32 @f() {{
          %r = call i32 @square(i32 4)
          ret i32 %r
        }}"
    ))
}

#[test]
fn arguments_flow_only_when_every_caller_is_known() {
    assert_snapshot!(square("internal", ""), @r"
    define internal i32 @square(i32 %x) {
      ret i32 16
    }
    define i32 @f() {
      %r = call i32 @square(i32 4)
      ret i32 16
    }
    ");
    assert_snapshot!(square("", ""), @r"
    define i32 @square(i32 %x) {
      %square = mul i32 %x, %x
      ret i32 %square
    }
    define i32 @f() {
      %r = call i32 @square(i32 4)
      ret i32 %r
    }
    ");
    assert_snapshot!(square("internal", "@hook = global ptr @square"), @r"
    define internal i32 @square(i32 %x) {
      %square = mul i32 %x, %x
      ret i32 %square
    }
    define i32 @f() {
      %r = call i32 @square(i32 4)
      ret i32 %r
    }
    ");
}

#[test]
fn results_flow_only_from_the_definition_that_runs() {
    let caller_of = |linkage: &str| {
        ipsccp(&format!(
            "define {linkage} {{ i32, i32 }} @pair(i32 %x) {{
              %pair = insertvalue {{ i32, i32 }} {{ i32 7, i32 poison }}, i32 %x, 1
              ret {{ i32, i32 }} %pair
            }}
            define i32 @f(i32 %x) {{
              %pair = call {{ i32, i32 }} @pair(i32 %x)
              %r = extractvalue {{ i32, i32 }} %pair, 0
              ret i32 %r
            }}"
        ))
    };
    assert_snapshot!(caller_of(""), @r"
    define { i32, i32 } @pair(i32 %x) {
      %pair = insertvalue { i32, i32 } { i32 7, i32 poison }, i32 %x, 1
      ret { i32, i32 } %pair
    }
    define i32 @f(i32 %x) {
      %pair = call { i32, i32 } @pair(i32 %x)
      ret i32 7
    }
    ");
    assert_snapshot!(caller_of("weak"), @r"
    define weak { i32, i32 } @pair(i32 %x) {
      %pair = insertvalue { i32, i32 } { i32 7, i32 poison }, i32 %x, 1
      ret { i32, i32 } %pair
    }
    define i32 @f(i32 %x) {
      %pair = call { i32, i32 } @pair(i32 %x)
      %r = extractvalue { i32, i32 } %pair, 0
      ret i32 %r
    }
    ");
    assert_snapshot!(caller_of("linkonce_odr"), @r"
    define linkonce_odr { i32, i32 } @pair(i32 %x) {
      %pair = insertvalue { i32, i32 } { i32 7, i32 poison }, i32 %x, 1
      ret { i32, i32 } %pair
    }
    define i32 @f(i32 %x) {
      %pair = call { i32, i32 } @pair(i32 %x)
      %r = extractvalue { i32, i32 } %pair, 0
      ret i32 %r
    }
    ");
}

#[test]
fn a_call_that_never_runs_passes_nothing() {
    let output = ipsccp(
        "define internal i32 @same(i32 %x) {
          ret i32 %x
        }
        define internal void @unused() {
          call i32 @same(i32 2)
          ret void
        }
        define i32 @f() {
          %r = call i32 @same(i32 1)
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define internal i32 @same(i32 %x) {
      ret i32 1
    }
    define internal void @unused() {
      unreachable
    }
    define i32 @f() {
      %r = call i32 @same(i32 1)
      ret i32 1
    }
    ");
}

#[test]
fn a_variable_holds_all_that_is_stored_to_it() {
    let output = ipsccp(
        "@level = internal global i32 20
        @mode = internal global i32 0
        define i32 @f() {
          %level = load i32, ptr @level
          %mode = load i32, ptr @mode
          store i32 20, ptr @level
          store i32 3, ptr @mode
          %valid = icmp ult i32 %mode, 4
          %r = select i1 %valid, i32 %level, i32 0
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i32 @f() {
      %mode = load i32, ptr @mode, align 4
      store i32 3, ptr @mode, align 4
      ret i32 20
    }
    ");
}

#[test]
fn a_table_folds_unless_something_may_write_it() {
    let reader = |extra: &str| {
        ipsccp(&format!(
            "@table = internal global [2 x i8] [i8 1, i8 2]
            declare void @sink(ptr)
            define i8 @f(i1 %i) {{
              %index = zext i1 %i to i64
              %any = getelementptr i8, ptr @table, i64 %index
              {extra}
              %r = load i8, ptr getelementptr (i8, ptr @table, i64 1)
              ret i8 %r
            }}"
        ))
    };
    assert_snapshot!(reader("load i8, ptr %any"), @r"
    define i8 @f(i1 %i) {
      %index = zext i1 %i to i64
      %any = getelementptr i8, ptr @table, i64 %index
      %1 = load i8, ptr %any, align 1
      ret i8 2
    }
    ");
    assert_snapshot!(reader("store i8 0, ptr %any"), @r"
    define i8 @f(i1 %i) {
      %index = zext i1 %i to i64
      %any = getelementptr i8, ptr @table, i64 %index
      store i8 0, ptr %any, align 1
      %r = load i8, ptr getelementptr (i8, ptr @table, i64 1), align 1
      ret i8 %r
    }
    ");
    assert_snapshot!(reader("call void @sink(ptr %any)"), @r"
    define i8 @f(i1 %i) {
      %index = zext i1 %i to i64
      %any = getelementptr i8, ptr @table, i64 %index
      call void @sink(ptr %any)
      %r = load i8, ptr getelementptr (i8, ptr @table, i64 1), align 1
      ret i8 %r
    }
    ");
}

#[test]
fn a_copy_is_not_the_pointer_that_was_passed() {
    let output = ipsccp(
        "@cell = global i32 1
        define internal void @clear(ptr byval(i32) %copy) {
          store i32 0, ptr %copy
          ret void
        }
        define void @f() {
          call void @clear(ptr byval(i32) @cell)
          ret void
        }",
    );
    assert_snapshot!(output, @r"
    define internal void @clear(ptr byval(i32) %copy) {
      store i32 0, ptr %copy, align 4
      ret void
    }
    define void @f() {
      call void @clear(ptr byval(i32) @cell)
      ret void
    }
    ");
}

#[test]
fn naming_a_variable_widens_the_memory_attribute() {
    let mut module = gepard_ir::parse(
        "@cell = global i32 1
        define internal void @clear(ptr %p) memory(argmem: write) {
          store i32 0, ptr %p
          ret void
        }
        define void @f() {
          call void @clear(ptr @cell) memory(argmem: write)
          ret void
        }",
    )
    .unwrap();
    gepard_sccp::ipsccp::run(&mut module);
    assert_snapshot!(module, @r"
    @cell = global i32 1

    define internal void @clear(ptr %p) #0 {
      store i32 0, ptr @cell, align 4
      ret void
    }

    define void @f() {
      call void @clear(ptr @cell) #0
      ret void
    }

    attributes #0 = { memory(write, inaccessiblemem: none, errnomem: none, target_mem0: none, target_mem1: none) }
    ");
}

#[test]
fn the_result_of_a_required_tail_call_is_still_returned() {
    let output = ipsccp(
        "declare void @effect()
        define internal i32 @one() {
          call void @effect()
          ret i32 1
        }
        define i32 @f() {
          %r = musttail call i32 @one()
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define internal i32 @one() {
      call void @effect()
      ret i32 1
    }
    define i32 @f() {
      %r = musttail call i32 @one()
      ret i32 %r
    }
    ");
}

#[test]
fn a_number_made_from_a_thread_local_address_is_no_constant() {
    let ir = "@own = thread_local global i32 0
              @seen = internal global i64 undef
              define void @publish() {
                store i64 ptrtoint (ptr @own to i64), ptr @seen
                ret void
              }
              define i64 @look() {
                %theirs = load i64, ptr @seen
                ret i64 %theirs
              }";
    let mut module = gepard_ir::parse(ir).unwrap();
    gepard_sccp::ipsccp::run(&mut module);
    assert_snapshot!(module, @r"
    @own = thread_local global i32 0
    @seen = internal global i64 undef

    define void @publish() {
      store i64 ptrtoint (ptr @own to i64), ptr @seen, align 8
      ret void
    }

    define i64 @look() {
      %theirs = load i64, ptr @seen, align 8
      ret i64 %theirs
    }
    ");
}
