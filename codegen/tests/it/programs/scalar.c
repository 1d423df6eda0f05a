// Corners of C that need more than arithmetic: the ABI, atomics, switches, jumps and the stack.
#include <complex.h>
#include <fenv.h>
#include <float.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define OPAQUE __attribute__((noinline))

struct big { long words[40]; };
struct mixed { double real; int whole; };

OPAQUE struct big doubled(struct big value, int count) {
    for (int i = 0; i < count; i++) value.words[i] *= 2;
    return value;
}
OPAQUE struct mixed swapped(struct mixed value) { return (struct mixed){value.whole, value.real}; }
OPAQUE __int128 crowded(long a, long b, long c, long d, long e, __int128 wide, long f) { return wide * f + a + e; }
OPAQUE long double _Complex turned(long double _Complex z) { return z * I; }

OPAQUE long double total(const char *kinds, ...) {
    va_list list;
    long double sum = 0;
    va_start(list, kinds);
    for (; *kinds; kinds++)
        sum += *kinds == 'i' ? va_arg(list, int) : *kinds == 'd' ? va_arg(list, double) : va_arg(list, long double);
    va_end(list);
    return sum;
}

OPAQUE int classify(long value) {
    switch (value) {
    case -9000000000: return 1;
    case -3 ... 2: return 2;
    case 10: puts("ten");
    case 11: return 3;
    case 12: return 4;
    case 14: puts("fourteen");
    case 15: return 5;
    case 200: case 203: case 207: case 231: case 260: puts("bits");
    case 1000 ... 1040: return 6;
    default: return 0;
    }
}

OPAQUE long count_down(long n, long a, long b, long c, long d, long e, long f, long g) {
    if (n == 0) return a + 2 * f + 3 * g;
    __attribute__((musttail)) return count_down(n - 1, b, c, d, e, f, g, a + 1);
}

__attribute__((preserve_most, noinline)) void rarely(int *counter) { printf("%d\n", ++*counter); }
__attribute__((preserve_none, noinline)) long many(long a, long b, long c, long d, long e, long f, long g, long h) {
    return printf("%ld\n", a - h) + b * g + c * f + d * e;
}

OPAQUE int interpret(const char *code) {
    static void *const handlers[] = {&&stop, &&add, &&twice};
    int value = 0;
    goto *handlers[*code++ - '0'];
add: value += 3; goto *handlers[*code++ - '0'];
twice: value *= 2; goto *handlers[*code++ - '0'];
stop: return value;
}

static jmp_buf library_buffer;
static void *builtin_buffer[5];
OPAQUE void leave(int builtin) { if (builtin) __builtin_longjmp(builtin_buffer, 1); else longjmp(library_buffer, 7); }
OPAQUE int through_builtin(int kept) { if (__builtin_setjmp(builtin_buffer)) return kept; leave(1); return 0; }
OPAQUE int through_library(int kept) { if (setjmp(library_buffer)) return kept; leave(0); return 0; }

OPAQUE size_t on_the_stack(int size) {
    _Alignas(64) char text[size + 1];
    memset(text, 'x', size);
    text[size] = 0;
    return strlen(text) + (size_t)text % 64;
}

OPAQUE int same(const char *a, const char *b) { return !memcmp(a, b, 7) + 2 * !memcmp(a, b, 19) + 4 * (memcmp(a, b, 8) < 0); }

_Thread_local int per_thread = 5;

int main(void) {
    struct big big = {{1, 2, 3, [39] = 4}};
    printf("%ld %ld\n", doubled(big, 40).words[39], big.words[2]);
    printf("%g\n", swapped((struct mixed){2.5, 7}).real);
    printf("%ld\n", (long)(crowded(1, 2, 3, 4, 5, (__int128)7 << 64, 3) >> 64));
    printf("%Lg\n", creall(turned(1 + 2 * I)));
    printf("%Lg\n", total("iiiiiiiddddddddddl", 1, 2, 3, 4, 5, 6, 7, .5, .5, .5, .5, .5, .5, .5, .5, .5, .5, 100.0L));
    for (long value = -5; value < 1050; value++) if (classify(value)) printf("%ld:%d ", value, classify(value));
    printf("%d %ld\n", classify(-9000000000), count_down(1000000, 1, 2, 3, 4, 5, 6, 7));

    int counter = 0;
    for (int i = 0; i < 3; i++) rarely(&counter);
    printf("%ld %d\n", many(1, 2, 3, 4, 5, 6, 7, 8), interpret("121120"));
    printf("%d %d %zu\n", through_builtin(11), through_library(12), on_the_stack(20000));
    printf("%d %d\n", same("abcdefgh-----------", "abcdefgi-----------"), same("0123456789abcdefghi", "0123456789abcdefghi"));

    short shared = 12;
    float real = 1;
    printf("%d ", __atomic_fetch_nand(&shared, 6, __ATOMIC_SEQ_CST));
    printf("%d ", __atomic_fetch_max(&shared, 9, __ATOMIC_RELAXED));
    printf("%d ", __atomic_sub_fetch(&shared, 2, __ATOMIC_ACQ_REL));
    printf("%g ", __atomic_add_fetch(&real, 0.5f, __ATOMIC_SEQ_CST));
    printf("%d %d\n", __sync_bool_compare_and_swap(&shared, 7, 8), ++per_thread + FLT_ROUNDS);
}
