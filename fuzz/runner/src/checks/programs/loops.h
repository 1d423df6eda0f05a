/* Follows the prelude in the files of `c-loops`: the memory on which kernels run. Each array lies in a
   pool between two pages that cannot be touched, so an access beyond its ends may be fatal. */
#ifdef C_LOOPS
void *mmap(void *, unsigned long, int, int, int, long);
int mprotect(void *, unsigned long, int);
enum { PAGE = 4096, POOL_BYTES = 2 * PAGE, POOLS = 3, RUNS = 40, MAX_COUNT = 100 };
enum { NO_ACCESS = 0, READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22 };

static char *pools[POOLS];

/* Few values are common, so that conditions and searches go both ways. Floats are whole numbers. */
__attribute__((noinline)) static void fill_pool(int pool, int size, int is_float) {
  if (!pools[pool]) {
    pools[pool] = (char *)mmap(0, POOL_BYTES + 2 * PAGE, NO_ACCESS, PRIVATE_ANONYMOUS, -1, 0) + PAGE;
    mprotect(pools[pool], POOL_BYTES, READ_WRITE);
  }
  int spread = 2 << below(8), is_wild = !is_float && below(2);
  for (char *at = pools[pool]; at < pools[pool] + POOL_BYTES; at += size) {
    long value = is_wild && below(4) ? next_word() : below(spread) - spread / 4;
    if (!is_float) __builtin_memcpy(at, &value, size);
    else if (size == sizeof(float)) *(float *)at = value;
    else *(double *)at = value;
  }
}

/* An array at or near one end of a pool. Two in one pool often overlap at a short distance. */
__attribute__((noinline)) static void *place(int pool, int size, long length) {
  int gap = below(2) ? 0 : below(20);
  return below(2) ? pools[pool] + gap * size : pools[pool] + POOL_BYTES - (length + gap) * size;
}

/* The sign and payload of a NaN are free choices. */
static unsigned long float_bits(double value) {
  unsigned long bits = 1;
  if (value == value) __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

__attribute__((noinline)) static unsigned long hash_pool(int pool, int size, int is_float) {
  unsigned long hash = 0;
  for (char *at = pools[pool]; at < pools[pool] + POOL_BYTES; at += size) {
    unsigned long value = 0;
    if (!is_float) __builtin_memcpy(&value, at, size);
    else value = float_bits(size == sizeof(float) ? *(float *)at : *(double *)at);
    hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15 + value;
  }
  return hash;
}
#endif
