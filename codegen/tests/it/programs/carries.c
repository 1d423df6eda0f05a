// The ways of writing arithmetic on several words, on all the numbers that make carries run.
#include <stdio.h>
#define __IMMINTRIN_H
#include <adcintrin.h>

typedef unsigned long long u64;
typedef unsigned __int128 u128;
#define WAY(name) __attribute__((noinline)) static u64 name(u64 *restrict r, const u64 *a, const u64 *b, u64 in)
#define WORDS(step) step(0) step(1) step(2)

#define STEP(i) carry = _addcarry_u64(carry, a[i], b[i], &r[i]);
WAY(intel_add) { unsigned char carry = in * 6; WORDS(STEP) return carry; }
#undef STEP
#define STEP(i) carry = _subborrow_u32(carry, a[i], b[i], (unsigned *)&r[i]);
WAY(intel_subtract) { unsigned char carry = 1; WORDS(STEP) return carry ? a[0] : b[0]; }
#undef STEP
#define STEP(i) r[i] = __builtin_addcll(a[i], b[i], in, &in);
WAY(builtin_add) { WORDS(STEP) return in; }
WAY(builtin_in_loop) { u64 n = in + 2; in = 0; for (u64 i = 0; i < n; i++) STEP(i) return in; }
#undef STEP
// The product changes the flags between the links.
#define STEP(i) r[i] = __builtin_subcll(a[i], b[i] * 77, borrow, &borrow);
WAY(builtin_subtract) { u64 borrow = 0; WORDS(STEP) return -borrow; }
#undef STEP
#define STEP(i) { u64 partial = a[i] + b[i]; r[i] = partial + carry; carry = (partial < a[i]) | (r[i] < partial); }
WAY(compared_add) { _Bool carry = in; WORDS(STEP) return carry; }
#undef STEP
#define STEP(i) { u64 partial = a[i] - b[i]; r[i] = partial - borrow; borrow = a[i] < b[i] || partial < borrow; }
WAY(compared_subtract) { _Bool borrow = in; WORDS(STEP) return borrow; }
#undef STEP
#define STEP(i) sum = (u128)a[i] + b[i] + (u64)(sum >> 64); r[i] = sum;
WAY(wide_add) { u128 sum = 0; WORDS(STEP) return sum >> 64; }
#undef STEP
#define STEP(i) sum = (u128)a[i] - ((u128)b[i] + (u64)(sum >> 127)); r[i] = sum;
WAY(wide_subtract) { u128 sum = 0; WORDS(STEP) return sum >> 64; }
#undef STEP
// The upper word of a difference is not 0 or 1.
#define STEP(i) sum = (u128)a[i] - b[i] - (u64)(sum >> 64); r[i] = sum;
WAY(not_a_borrow) { u128 sum = 0; WORDS(STEP) return sum >> 64; }
#undef STEP
#define STEP(i) sum = (u128)a[i] * b[0] + b[i] + (u64)(sum >> 64); r[i] = sum;
WAY(multiply) { u128 sum = 0; WORDS(STEP) return sum >> 64; }
WAY(last_word) { r[0] = a[0] + b[0]; r[1] = a[1] + b[1] + (r[0] < a[0]); return a[2] - b[2] - (a[1] < b[1]); }
WAY(carry_as_value_too) {
  u64 carry;
  r[0] = __builtin_addcll(a[0], b[0], 1, &carry);
  return (b[1] - 255 - carry) ^ carry;
}
WAY(whole) {
  typedef unsigned _BitInt(192) number;
  *(number *)r = *(number *)a + *(number *)b - in;
  return *(number *)a < *(number *)b;
}

int main(void) {
  static const u64 edges[] = {0, 1, -1, 0x8000000000000000};
  u64 (*ways[])(u64 *, const u64 *, const u64 *, u64) = {
      intel_add, intel_subtract, builtin_add, builtin_in_loop, builtin_subtract, compared_add, compared_subtract,
      wide_add, wide_subtract, not_a_borrow, multiply, last_word, carry_as_value_too, whole};
  for (int way = 0; way < sizeof ways / sizeof *ways; way++) {
    u64 hash = 0;
    for (int choice = 0; choice < 2 << 12; choice++) {
      u64 a[3], b[3], r[4] = {0};
      for (int i = 0; i < 3; i++) a[i] = edges[choice >> 4 * i & 3], b[i] = edges[choice >> (4 * i + 2) & 3];
      r[3] = ways[way](r, a, b, choice >> 12);
      for (int i = 0; i < 4; i++) hash = (hash ^ hash >> 29 ^ r[i]) * 0x9e3779b97f4a7c15 + 1;
    }
    printf("%d %llx\n", way, hash);
  }
}
