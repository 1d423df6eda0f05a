/* Declared by hand, setjmp may throw: with -fexceptions and a cleanup it is invoked rather than called. */
int _setjmp(void *) __attribute__((returns_twice));
void _longjmp(void *, int);
static long env[64];
static volatile long sink;
static void clean(int *guard) { sink = *guard; }
__attribute__((noinline)) long step(long x) { return sink + x; }
__attribute__((noinline)) void leave_at(long round) { if (round == 3) _longjmp(env, 1); }
__attribute__((noinline)) long run(long a, long b, long c, long d, long e, long f) {
  __attribute__((cleanup(clean))) int guard = 0;
  long g = step(7), h = step(8), sa, sb, sc, sd, se, sf, sg, sh;
  for (long round = step(0);; round++) {
    if (step(round) == 0) {
      sa = a, sb = b, sc = c, sd = d, se = e, sf = f, sg = g, sh = h;
      if (_setjmp(env)) return sa + 2 * sb + 3 * sc + 4 * sd + 5 * se + 6 * sf + 7 * sg + 8 * sh;
    }
    leave_at(round);
    a = step(a + 1), b = step(b + a), c = step(c + b), d = step(d + c);
    e = step(e + d), f = step(f + e), g = step(g + f), h = step(h + g);
  }
}
int main(void) { return run(1, 2, 3, 4, 5, 6) != 204; }
