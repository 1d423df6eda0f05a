// What the generated calls and `compare.c` share.

// The bytes of the widest argument or result.
#define SLOT 64

struct test_case {
    const char *label;
    // A letter for each argument: see `fill` in `compare.c`.
    const char *kinds;
    // Makes the call. Returns the bytes in each lane of the result if those are floats, or 0.
    int (*run)(char *arguments, char *result);
};

#define ARGUMENT(index, type) (*(type *)(arguments + SLOT * index))

#define IS_VOID(call) __builtin_types_compatible_p(__typeof__(call), void)

#define CASE(name, features, call)                                                   \
    __attribute__((target(features))) static int name(char *arguments, char *result) { \
        __auto_type value = __builtin_choose_expr(IS_VOID(call), (call, 0), call);   \
        __builtin_memcpy(result, &value, sizeof value);                              \
        return _Generic(value, float: 4, __m128: 4, __m256: 4, __m512: 4,            \
                        double: 8, __m128d: 8, __m256d: 8, __m512d: 8, default: 0);  \
    }
