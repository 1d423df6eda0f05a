//! Which symbols stay.

#[test]
fn only_what_exported_symbols_reach_stays() {
    let mut module = gepard_ir::parse(
        "
        $pair = comdat any
        @table = constant [1 x ptr] [ptr @listed]
        @unused = internal global ptr @cycle
        @guard = linkonce_odr global i8 0, comdat($pair)
        declare void @never_called()
        define internal void @listed() {
          call void @pair()
          ret void
        }
        define linkonce_odr void @pair() comdat { ret void }
        define internal ptr @cycle() { ret ptr @unused }
        define weak_odr void @exported() { ret void }",
    )
    .unwrap();
    assert_eq!(gepard_inline::dead_globals::run(&mut module).0, 3);
    let names: Vec<_> =
        module.cx.globals().into_iter().map(|id| module.cx.display_name(id)).collect();
    assert_eq!(names, ["table", "guard", "listed", "pair", "exported"]);
}
