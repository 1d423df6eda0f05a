// The system intrinsics that a program may run. What they give varies, so it prints facts about it.
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

typedef unsigned long long u64;
#define WITH(feature) __attribute__((target(feature), noinline)) static

static _Alignas(64) unsigned char area[16384];

// Where the image of the state holds MXCSR, and the bits of the parts that were saved.
enum { MXCSR = 24, SAVED_PARTS = 512, ROUND_DOWN = 0x2000 };

WITH("xsave") void state(void) {
  unsigned before = _mm_getcsr();
  _xsave64(area, 2);
  printf("enabled %llx, saved %x, mxcsr %x\n", (u64)_xgetbv(0), area[SAVED_PARTS] & ~2, *(unsigned *)(area + MXCSR) >> 6);
  _mm_setcsr(before | ROUND_DOWN);
  _xrstor64(area, 1ull << 33);
  printf("not restored %x\n", _mm_getcsr() ^ before);
  _fxsave64(area);
  _mm_setcsr(before);
  _fxrstor64(area);
  printf("restored %x\n", _mm_getcsr() ^ before);
  _mm_setcsr(before);
}

WITH("fsgsbase") void bases(void) {
  _writegsbase_u64((u64)area);
  area[5] = 77;
  printf("gs %d %d\n", *(volatile unsigned char __seg_gs *)5, _readgsbase_u32() == (unsigned)(u64)area);
  printf("fs %d\n", _readfsbase_u64() == *(u64 __seg_fs *)0);
}

WITH("rdrnd") void random_numbers(void) {
  u64 all = 0, one;
  for (int i = 0; i < 100; i++) all |= _rdrand64_step(&one) ? one : 0;
  printf("random %llx\n", all);
}

WITH("clflushopt,clwb") void caches(void) {
  area[64] = 5;
  _mm_clflushopt(area + 64), _mm_clwb(area + 64), _mm_clflush(area + 64);
  printf("flushed %d\n", area[64]);
}

WITH("clzero") void zero_line(void) {
  memset(area, 1, 192);
  _mm_clzero(area + 70);
  printf("zeroed %d %d %d %d\n", area[63], area[64], area[127], area[128]);
}

// Without a shadow stack, `rdssp` does nothing.
WITH("shstk") void shadow_stack(void) { printf("shadow %d\n", _rdsspq(1234) != 0); }

int main(void) {
  unsigned processor;
  u64 first = __rdtsc(), second = __rdtscp(&processor);
  printf("time %d\n", first > 0 && second - first < 1ull << 40);
  printf("flags %llx\n", __readeflags() & 0x202);
  shadow_stack();
  if (__builtin_cpu_supports("xsave")) state();
  if (__builtin_cpu_supports("fsgsbase")) bases();
  if (__builtin_cpu_supports("rdrnd")) random_numbers();
  if (__builtin_cpu_supports("clwb")) caches();
  if (__builtin_cpu_supports("clzero")) zero_line();
}
