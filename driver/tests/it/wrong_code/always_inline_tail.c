/* Inlining neither breaks a guaranteed tail call nor keeps a callee's arrays on the stack. */
#define INLINE inline __attribute__((always_inline))
long count(long n, long sum);
INLINE long dispatch(long n, long sum) {
  if (n == 0) return sum;
  __attribute__((musttail)) return count(n - 1, sum + 2);
}
long count(long n, long sum) { __attribute__((musttail)) return dispatch(n, sum); }
INLINE int last(int n) { volatile char *p = __builtin_alloca(n); p[n - 1] = 1; return p[n - 1]; }
int main(int argc, char **argv) {
  long sum = 0;
  for (int i = 0; i < 100000; i++) sum += last(argc * 4096);
  return sum != 100000 || count(3000000, 0) != 6000000;
}
