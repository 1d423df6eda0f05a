// Compiled twice, with and without MAIN. It has most kinds of symbols and sections that linkers treat specially.
extern "C" int printf(const char *, ...);

#ifdef NEEDS_AS
asm(".text\nfrom_assembly: movl $5, %eax\nret");
extern "C" int from_assembly();
#else
static int from_assembly() { return 5; }
#endif

struct Fault { int code; };

// Comdats, with a jump table, an exception table, a constructor and a thread-local variable.
inline int constructed = printf("constructed once\n");
inline thread_local int shared_count = 7;
__attribute__((noinline)) inline int fail(int code) { throw Fault{code}; }
__attribute__((noinline)) inline int choose(int x) {
  try {
    switch (x) {
      case 0: return fail(40);
      case 1: return shared_count++;
      case 2: return printf("%s %g\n", "merged", 2.5);
      case 3: return from_assembly();
      case 4: return constructed;
      default: return -1;
    }
  } catch (Fault &fault) { return fault.code; }
}

extern thread_local int general;
extern __thread int initial __attribute__((tls_model("initial-exec")));
extern int copied[3];
extern "C" int hook();
int other(int x);
int (*other_hook())();

#ifdef MAIN
extern "C" int hook() { return 2; }
extern "C" __attribute__((weak)) int absent();
static __thread int own[2] = {1, 2};
__attribute__((used, retain, section("entries"))) static const int entry = 9;
extern "C" const int __start_entries[], __stop_entries[];

int main(int count, char **) {
  for (int x = 0; x < 6; x++) printf("%d\n", choose(x)), printf("%d\n", other(x));
  printf("%d %d %d %d %d\n", general, initial, own[count]++, copied[2], absent ? absent() : 0);
  printf("%d %d %d\n", other_hook()(), other_hook() == hook, __stop_entries[-1] + __start_entries[0]);
  try { other(-1); } catch (Fault &fault) { printf("caught %d\n", fault.code); }
}
#else
thread_local int general = 10;
__thread int initial = 20;
int copied[3] = {1, 2, 3};
__attribute__((visibility("protected"))) int guarded = 30;
static __thread int calls __attribute__((tls_model("local-dynamic")));
extern "C" __attribute__((weak)) int hook() { return 1; }
static int plain(int x) { return x + 1; }
extern "C" void *resolve() { return (void *)plain; }
static int indirect(int) __attribute__((ifunc("resolve")));

int (*other_hook())() { return hook; }
int other(int x) {
  if (x < 0) return fail(50);
  int (*volatile pointer)(int) = indirect;
  general++, initial++, copied[2]++;
  return choose(x) + guarded++ + calls++ + indirect(x) + pointer(x) + hook();
}
#endif
