// Operands that are hard to place: on the x87 stack, in memory when no register is free, and in alternatives.
#include <stdio.h>

// Without optimization, clang itself gives most memory operands a register.
#ifdef __OPTIMIZE__
#define MOST_REGISTERS "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14"
#else
#define MOST_REGISTERS "rax"
#endif

// The status word without its condition codes shows a pop of an empty register, and the depth of the stack.
static void show(long double value) {
  unsigned short status;
  __asm__ volatile("fnstsw %0" : "=m"(status));
  printf("%Lg %#x\n", value, status & 0x3841);
}

__attribute__((noinline)) static void x87(long double a, long double b, double c) {
  long double r = a, s;
  int whole;
  __asm__("fsub %1,%0" : "+&t"(r) : "f"(b));
  show(r);
  __asm__("fsub %2,%0; fmul %1,%0" : "=&t"(r) : "f"(c), "f"(b), "0"(a));
  show(r);
  __asm__("fsqrt" : "=t"(r) : "t"(a));
  show(r);
  __asm__("fld %2; fsub %%st(1),%%st; fstp %%st(1)" : "=&t"(r) : "0"(a), "f"(b));
  show(r);
  __asm__("fld %1; fistpl %0" : "=m"(whole) : "f"(a) : "st");
  show(whole);
  __asm__("fistpl %0" : "=m"(whole) : "t"(b) : "st");
  show(whole);
  __asm__("fscale" : "=t"(r) : "u"(b), "0"(a));
  show(r);
  __asm__("fyl2x" : "=t"(r) : "0"(a), "u"(b) : "st(1)");
  show(r);
  __asm__("fxtract" : "=t"(r), "=u"(s) : "0"(a));
  show(r * 10 + s);
  __asm__("fxch" : "+t"(a), "+u"(b));
  show(a - b);
}

struct record { long a, b, c, d; };

__attribute__((noinline)) static void memory(struct record *p, struct record copy, long x) {
  long a = 1, b[3] = {2, 3, 4}, out;
  __asm__("movq %1,%%rax; addq %2,%%rax; addq %3,%%rax; movq %%rax,%0"
          : "=m"(out) : "m"(a), "m"(b[2]), "m"(copy.c) : MOST_REGISTERS, "r15");
  printf("%ld\n", out);
  __asm__("movq %1,%%rax; addq %2,%%rax; addq %H3,%%rax; movq %%rax,%0"
          : "=m"(p->a) : "m"(p->b), "m"(p->c), "m"(p->c) : MOST_REGISTERS);
  printf("%ld\n", p->a);
  __asm__("movq %1,%%rax; addq %2,%%rax; addq %3,%%rax; movq %%rax,%0"
          : "=m"(out) : "rm"(x), "g"(x * 2), "rm"(x * 3) : MOST_REGISTERS);
  printf("%ld\n", out);
}

// How benchmarks hide a value of any type from the optimizer.
#define HIDE(value) __asm__ volatile("" : "+r,m"(value) : : "memory")
#define KEEP(value) __asm__ volatile("" : : "r,m"(value) : "memory")

__attribute__((noinline)) static void any_type(struct record *p, __int128 wide, long double real) {
  struct { int a, b; } pair = {1, 2};
  struct { char text[3]; } odd = {"ab"};
  float __attribute__((vector_size(16))) lanes = {1, 2, 3, 4};
  KEEP(*p); KEEP(wide); KEEP(real); KEEP(pair); KEEP(odd); KEEP(lanes);
  wide += 1;
  real += 1;
  HIDE(*p); HIDE(wide); HIDE(real); HIDE(pair); HIDE(odd); HIDE(lanes);
  __asm__("incq %0" : "+r"(pair));
  __asm__("fld1; faddp" : "+t"(real) : "fG"(real * 2));
  printf("%ld %ld %Lg %d %d %s %g\n", p->d, (long)(wide >> 64) + (long)wide, real, pair.a, pair.b, odd.text, lanes[3]);
}

int main(void) {
  x87(16, 3, 0.5);
  struct record record = {10, 20, 30, 40};
  memory(&record, record, 5);
  any_type(&record, (__int128)5 << 64, 1.5);
  long wide;
  __asm__("movq %1,%0" : "=r,m"(wide) : "i,r"(1L << 40));
  printf("%ld\n", wide);
}
