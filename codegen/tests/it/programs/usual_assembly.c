// The kinds of inline assembly that portable libraries contain.
#include <cpuid.h>
#include <stdio.h>

static long cell = 5;

static int locked(long *lock) {
  long old = 1, expected = 1;
  char swapped;
  asm volatile("1: xchg %0, %1; test %0, %0; jz 2f; rep; nop; jmp 1b\n2:" : "+r"(old), "+m"(*lock) : : "memory");
  asm volatile("lock; cmpxchgq %3, %1\n\tsetz %0" : "=q"(swapped), "+m"(*lock), "+a"(expected) : "r"(7L));
  asm volatile("lock xaddq %0, %1 # fetch and add" : "+r"(expected), "+m"(*lock));
  asm volatile("lock incq %0; mfence" : "+m"(cell));
  return swapped;
}

static int sign(int x) {
  asm goto("testl %0, %0; js %l[negative]" : : "r"(x) : "cc" : negative);
  return 1;
negative:
  return -1;
}

int main(int count, char **words) {
  long lock = 0;
  int swapped = locked(&lock);
  printf("%d %ld %ld %d %d\n", swapped, lock, cell, sign(count), sign(-count));

  unsigned a, b, c, d;
  __cpuid(0, a, b, c, d);
  printf("%x %x %x\n", b, c, d);
  asm volatile("rdtsc" : "=a"(a), "=d"(d));
  asm volatile(".byte 0x66, 0x90\n.p2align 5\n.Lagain%=: dec %0\njnz .Lagain%=" : "=r"(a) : "0"(9));

  unsigned long low = 0x123456789abcdef1, high;
  asm("mulq %2" : "+a"(low), "=d"(high) : "rm"(0xfedcba9876543211));
  asm("bswap %q0; roll %1, %k0; shrw %b2, %w0; movzbl %b0, %k0" : "+r"(low) : "i"(5), "c"(count));
  asm("addq $%c1, %0; subq $%n1, %0; movabsq $0x100000000, %%r11; xorq %%r11, %0" : "+r"(high) : "i"(3) : "r11");
  asm("shlq %0 /* by one;\n# still a comment */\n.balign 8\n.short 0x9066\nleaq 8*2+1(%0), %0" : "+r"(high));
  printf("%lx %lx\n", low, high);

  char text[8] = "", *to = text;
  const char *from = "copied";
  long length = 7;
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
  double root = 2.25;
  asm("sqrtsd %0, %0" : "+x"(root));
  asm("" : "+r"(words) : : "memory");
  printf("%s %g\n", text, root);
}
