/* The random numbers from which the programs of `strict-floats` and `c-loops` make their inputs. */
#if defined(STRICT_FLOATS) || defined(C_LOOPS)
static unsigned long state;

static unsigned long next_word(void) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}
static int below(int bound) { return (next_word() >> 32) % bound; }
#endif
