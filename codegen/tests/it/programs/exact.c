// Operations with exact results. It prints each that gives a wrong one or raises an exception.
#include <fenv.h>
#include <stdio.h>

#define CHECK(holds) do { \
    feclearexcept(FE_ALL_EXCEPT); \
    volatile int result = (holds); \
    if (!result || fetestexcept(FE_ALL_EXCEPT)) puts(#holds); \
  } while (0)
#define OPAQUE(type, ...) ({ volatile type copy = __VA_ARGS__; copy; })
#define VECTOR(name, type, lanes) typedef type name __attribute__((ext_vector_type(lanes)))
#define CONVERT __builtin_convertvector
#define QUIET_NAN(type) OPAQUE(type, __builtin_nan(""))

typedef unsigned long u64;
typedef long double extended;
VECTOR(float2, float, 2); VECTOR(float3, float, 3); VECTOR(float4, float, 4); VECTOR(float5, float, 5);
VECTOR(double2, double, 2); VECTOR(double3, double, 3); VECTOR(int2, int, 2); VECTOR(int3, int, 3); VECTOR(u64x2, u64, 2);

#define SCALARS(type) \
  CHECK((u64)OPAQUE(type, 0x1.8p63) == 3ul << 62); \
  CHECK((u64)OPAQUE(type, 1) == 1); \
  CHECK((unsigned)OPAQUE(type, 0x1p31) == 1u << 31); \
  CHECK((unsigned __int128)OPAQUE(type, 0x1p127) >> 127); \
  CHECK((type)OPAQUE(u64, 1) == 1); \
  CHECK((type)OPAQUE(u64, 1ul << 63) == 0x1p63); \
  CHECK(!__builtin_isless(QUIET_NAN(type), (type)1)); \
  CHECK(!__builtin_isgreaterequal(QUIET_NAN(type), (type)1)); \
  CHECK(({ type a = QUIET_NAN(type), b = OPAQUE(type, 1); OPAQUE(type, __builtin_isless(a, b) ? a : b); }) == 1);

int main(void) {
  SCALARS(float) SCALARS(double) SCALARS(extended) SCALARS(__float128)
  CHECK(__builtin_fmin(QUIET_NAN(double), 1) == 1);
  CHECK(__builtin_fmaxf(1, QUIET_NAN(float)) == 1);
  CHECK((u64)OPAQUE(_Float16, 1) == 1);

  // What follows the last lane is zero, or the rest of a longer vector.
  CHECK(OPAQUE(float2, OPAQUE(float2, 6) / OPAQUE(float2, 2)).y == 3);
  CHECK(OPAQUE(float3, OPAQUE(float3, 6) / OPAQUE(float3, 2)).z == 3);
  CHECK(OPAQUE(float5, OPAQUE(float5, 6) / OPAQUE(float5, 2)).s4 == 3);
  CHECK(OPAQUE(double3, OPAQUE(double3, 6) / OPAQUE(double3, 2)).z == 3);
  CHECK(OPAQUE(int3, CONVERT(OPAQUE(float4, {1, 2, 3, 0x1p100}).xyz, int3)).z == 3);
  CHECK(({ float2 low = OPAQUE(float4, {1, 2, 0x1p100, 0x1p100}).xy; OPAQUE(float2, low * low).y; }) == 4);
  CHECK(OPAQUE(u64x2, CONVERT(OPAQUE(double2, {1, 0x1.8p63}), u64x2)).y == 3ul << 62);
  CHECK(OPAQUE(float4, __builtin_elementwise_maxnum(OPAQUE(float4, __builtin_nanf("")), OPAQUE(float4, 1))).w == 1);
}
