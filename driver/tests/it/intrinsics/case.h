// What the generated calls and `compare.c` share.

// The bytes of the widest argument or result.
#define SLOT 64

// Makes a call. Returns the bytes in each lane of the result if those are floats, or 0.
typedef int built_case(char *arguments, char *result);

// How to try a call.
struct trial {
    int index;
    const char *label;
    // A letter for each argument: see `fill` in `compare.c`.
    const char *kinds;
};

// A volatile argument is in a register. Any other may become a memory operand.
#ifdef IN_MEMORY
#define ARGUMENT(index, type) (*(type *)(arguments + SLOT * index))
#else
#define ARGUMENT(index, type) (*(type volatile *)(arguments + SLOT * index))
#endif

#define IS_VOID(call) __builtin_types_compatible_p(__typeof__(call), void)

#define CASE(name, features, call)                                                     \
    __attribute__((target(features))) static int name(char *arguments, char *result) { \
        __auto_type value = __builtin_choose_expr(IS_VOID(call), (call, 0), call);     \
        *(__typeof__(value) *)result = value;                                          \
        return _Generic(value, float: 4, __m128: 4, __m256: 4, __m512: 4,              \
                        double: 8, __m128d: 8, __m256d: 8, __m512d: 8, default: 0);    \
    }
