// Inline assembly on the registers of AVX-512.
#include <stdio.h>

typedef int v4 __attribute__((vector_size(16)));
typedef int v16 __attribute__((vector_size(64)));
typedef float f16 __attribute__((vector_size(64)));

#define KEEP __attribute__((noinline)) static

KEEP void show(v16 v) {
  for (int i = 0; i < 16; i++) printf("%d ", v[i]);
  puts("");
}

KEEP v16 merged(v16 a, v16 b, unsigned short mask) {
  asm("vpaddd %1, %1, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(mask));
  return a;
}

KEEP v16 zeroed(v16 a, const int *one, unsigned short mask) {
  asm("vpmulld %1%{1to16%}, %0, %0%{%2%}%{z%}" : "+x"(a) : "m"(*one), "Yk"(mask));
  return a;
}

KEEP unsigned short less(v16 a, v16 b) {
  unsigned short mask;
  asm("vpcmpd $1, %2, %1, %0" : "=k"(mask) : "v"(a), "v"(b));
  return mask;
}

KEEP v16 rounded_down(f16 a) {
  v16 result;
  asm("vcvtps2dq %{rd-sae%}, %1, %0" : "=v"(result) : "v"(a));
  return result;
}

KEEP v16 gathered(const int *table, v16 indices) {
  v16 result;
  asm("kxnorw %%k0, %%k0, %%k1; vpgatherdd 4(%1,%2,4), %0%{%%k1%}"
      : "=&v"(result) : "r"(table), "v"(indices) : "k1", "memory");
  return result;
}

KEEP v4 widened(v4 a) {
  asm("vpaddd %g0, %g0, %g0" : "+v"(a));
  return a;
}

// More values than the lower 16 registers hold live across assembly that clobbers some of all kinds.
KEEP v16 crowded(const v16 *in, unsigned short seed) {
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15) \
  f(16) f(17) f(18) f(19) f(20) f(21) f(22) f(23) f(24) f(25) f(26) f(27) f(28) f(29) f(30) f(31) f(32)
#define LOAD(n) v16 x##n = in[n % 2] + n; v4 y##n = {n, seed}; asm volatile("" : "+v"(x##n), "+v"(y##n));
#define SUM(n) asm volatile("" : "+v"(x##n), "+v"(y##n)); sum = sum * 3 + x##n + y##n[0] * y##n[1];
  EACH(LOAD)
  register v16 fixed asm("zmm20") = in[0];
  asm volatile("vpternlogd $255, %%zmm17, %%zmm17, %%zmm17; kxorw %%k2, %%k2, %%k2; vpaddd %%zmm17, %%zmm20, %%zmm20"
               : "+v"(fixed) : : "zmm17", "k2");
  v16 sum = fixed;
  EACH(SUM)
  return sum;
}

int main(void) {
  v16 in[2];
  f16 fractions;
  int table[40];
  for (int i = 0; i < 40; i++) table[i] = i * i;
  for (int i = 0; i < 16; i++) in[0][i] = i, in[1][i] = 20 - i, fractions[i] = (i - 8) * 0.7f;
  show(merged(in[0], in[1], 0x5a5a));
  show(zeroed(in[1], &table[3], 0x0ff1));
  show(rounded_down(fractions));
  show(gathered(table, in[1]));
  show(crowded(in, 5));
  printf("%x %d\n", less(in[0], in[1]), widened((v4){1, 2, 3, 4})[3]);
}
