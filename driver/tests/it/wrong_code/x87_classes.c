/* The x87 takes a long double that has an exponent but lacks its integer bit for a NaN. */
static int is_only_nan(unsigned short exponent, unsigned long significand) {
  volatile union { long double value; struct { unsigned long low; unsigned short high; }; } x;
  x.low = significand, x.high = exponent;
  return __builtin_isnan(x.value) && !__builtin_isfinite(x.value) && !__builtin_isnormal(x.value) && !__builtin_issignaling(x.value);
}
int main(void) { return !(is_only_nan(0x7fff, 1) && is_only_nan(0xffff, 0) && is_only_nan(0x1234, 1ul << 62) && !is_only_nan(0, 1)); }
