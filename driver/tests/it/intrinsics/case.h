// What the generated calls and `compare.c` share.

#include <x86intrin.h>

// The bytes of the widest argument or result.
#define SLOT 64

// A case stores its result in the first of its `slots`. Its arguments are in those that follow, and
// are also passed by value.
#define IN_SLOT(index, type) (*(type *)(slots + SLOT * (index + 1)))

#ifdef IN_MEMORY
#define ARGUMENT IN_SLOT
#else
#define ARGUMENT(index, type) a##index
#endif

#define IS_VOID(call) __builtin_types_compatible_p(__typeof__(call), void)

// Makes a call. Returns the bytes in each lane of the result if those are floats, or 0.
#define CASE(name, features, params, call)                                          \
    __attribute__((target(features))) static int name params {                      \
        __auto_type value = __builtin_choose_expr(IS_VOID(call), (call, 0), call);  \
        *(__typeof__(value) *)slots = value;                                        \
        return _Generic(value, float: 4, __m128: 4, __m256: 4, __m512: 4,           \
                        double: 8, __m128d: 8, __m256d: 8, __m512d: 8, default: 0); \
    }
