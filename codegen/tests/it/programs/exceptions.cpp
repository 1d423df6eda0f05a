// Typed, inherited and catch-all handlers, cleanups, rethrows and exception specifications, in comdat functions too.
#include <cstdio>

struct Guard {
  const char *name;
  ~Guard() { std::printf("leave %s\n", name); }
};
struct Base { virtual ~Base() {} };
struct Derived : Base {};
namespace { struct Private { int code; }; }

__attribute__((noinline)) static void raise(int kind) {
  switch (kind) {
  case 0: throw 7;
  case 1: throw Derived();
  case 2: throw Private{42};
  case 3: throw "text";
  case 4: throw 2.5;
  }
}

template <int N> __attribute__((noinline)) void pass_on(int kind) {
  raise(kind == 4 ? kind : -1);
  Guard guard{"template"};
  try {
    raise(kind);
  } catch (Private &error) {
    error.code += N;
    throw;
  }
}

__attribute__((noinline)) static void declared(int kind) throw(int, Base, Private, const char *, double) {
  Guard guard{"declared"};
  pass_on<1>(kind);
}

int main() {
  for (int kind = 0; kind < 6; kind++) {
    try {
      Guard guard{"main"};
      try {
        declared(kind);
        std::puts("nothing");
      } catch (int value) {
        std::printf("int %d\n", value);
      } catch (const Base &) {
        std::puts("base");
      }
    } catch (Private error) {
      std::printf("private %d\n", error.code);
    } catch (const char *text) {
      std::puts(text);
    } catch (...) {
      std::puts("other");
    }
  }
}
