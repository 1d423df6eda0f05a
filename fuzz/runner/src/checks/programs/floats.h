/* Follows the prelude in the files of `strict-floats`. Values are made and shown by integer code, which
   raises no floating-point exception. */
#ifdef STRICT_FLOATS
typedef unsigned __int128 Bits;
int fesetround(int), fetestexcept(int), feclearexcept(int);
enum { INVALID = 1, ALL_EXCEPTIONS = 0x3d, SAMPLES = 10, ANY_SIZE = 1 << 20 };

#define VECTOR(type, lanes) __typeof__(type __attribute__((ext_vector_type(lanes))))
/* A constant that only the optimizer knows, since the front end folds whatever it can. */
#define LATE_CONSTANT(...) ({ __typeof__(__VA_ARGS__) late = (__VA_ARGS__); late; })

static const char *where;

static Bits ones(int count) { return count == 128 ? ~(Bits)0 : ((Bits)1 << count) - 1; }

/* Mostly numbers with few set bits or few clear ones, so that results are often exact or ties. */
static Bits any_bits(int count) {
  Bits noise = (Bits)next_word() << 64 | next_word();
  switch (below(6)) {
  case 0: return 0;
  case 1: return ones(count) - below(2);
  case 2: return (Bits)1 << below(count) | below(2);
  case 3: return noise & ones(count) & ~ones(below(count));
  case 4: return noise & ones(1 + below(count));
  default: return noise & ones(count);
  }
}

/* The bits below the exponent. Those of `long double` include its leading one. */
static int fraction_bits(int bits) {
  return bits == 16 ? 10 : bits == 32 ? 23 : bits == 64 ? 52 : bits == 80 ? 64 : 112;
}

/* Fills lanes with floats below 2^limit. A negative limit allows negative numbers too. */
__attribute__((noinline)) static void fill_floats(void *to, int lanes, int bits, int limit) {
  static const int powers[] = {0, 0, 0, 1, 2, -1, -2, 10, 15, 23, 24, 31, 32, 52, 53, 63, 64, 127};
  int fraction = fraction_bits(bits), top = ones(bits - 1 - fraction), bias = top / 2;
  for (int lane = 0; lane < lanes; lane++) {
    /* The flags of a vector say little if most of them are always raised. */
    int is_tame = lanes > 1 && below(lanes) > 0, edges[] = {0, 0, 1, top - 1, top, top, below(top)};
    int exponent = is_tame ? bias : below(3) ? bias + powers[below(18)] : edges[below(7)];
    int highest = limit == -ANY_SIZE ? top : bias + (limit < 0 ? -limit : limit) - 1;
    if (limit != -ANY_SIZE && highest >= top) highest = top - 1;
    if (exponent > highest) exponent = highest;
    Bits value = (Bits)exponent << fraction | (is_tame ? 0 : any_bits(fraction));
    if (bits == 80) value = (value & ~((Bits)1 << 63)) | (Bits)(exponent != 0) << 63;
    if (limit < 0 && below(3) == 0) value |= (Bits)1 << (bits - 1);
    __builtin_memcpy((char *)to + lane * (bits / 8), &value, bits / 8);
  }
}

__attribute__((noinline)) static void fill_integers(void *to, int lanes, int bits) {
  for (int lane = 0; lane < lanes; lane++) {
    Bits value = lanes > 1 && below(lanes) > 0 ? below(2) : any_bits(bits);
    __builtin_memcpy((char *)to + lane * (bits / 8), &value, bits / 8);
  }
}

/* Prints the exceptions since the last call, and returns them. */
__attribute__((noinline)) static int show_exceptions(void) {
  int raised = fetestexcept(ALL_EXCEPTIONS);
  dprintf(1, "%s %lx: raised %x\n", where, state, raised);
  feclearexcept(ALL_EXCEPTIONS);
  return raised;
}

/* Only the quiet bit of a NaN is shown: its sign and payload are free choices. */
__attribute__((noinline)) static void show(const void *from, int lanes, int bits, int is_float) {
  /* An invalid conversion to an integer gives poison. */
  if ((show_exceptions() & INVALID) && !is_float) return;
  for (int lane = 0; lane < lanes; lane++) {
    Bits value = 0;
    __builtin_memcpy(&value, (const char *)from + lane * (bits / 8), bits / 8);
    int fraction = fraction_bits(bits) - (bits == 80);
    Bits infinity = ones(bits - 1) & ~ones(fraction);
    if (is_float && (value & ones(bits - 1)) > infinity) value = infinity | (value & (Bits)1 << (fraction - 1)) | 1;
    dprintf(1, "%s %lx: lane %d = %lx:%016lx\n", where, state, lane, (long)(value >> 64), (long)value);
  }
}

/* Runs a test on the same samples in each rounding mode. */
__attribute__((noinline)) static void try_test(void (*test)(void), const char *name, long seed) {
  where = name;
  for (int mode = 0; mode < 4; mode++) {
    state = seed;
    for (int sample = 0; sample < SAMPLES; sample++) {
      fesetround(mode << 10);
      feclearexcept(ALL_EXCEPTIONS);
      test();
    }
  }
  fesetround(0);
}
#endif
