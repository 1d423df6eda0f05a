// Runs both builds of each case on random and edge values, and prints the cases that differ.

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "case.h"

enum { ROUNDS = 100, MAX_ARGUMENTS = 64, MEMORY = 1024, MAX_INDEX = 32 };

// How to try a case.
struct trial {
    int index;
    int (*caller)(void *run, char *slots);
    const char *label;
    // A letter for each argument: see `fill`.
    const char *kinds;
};

#include "trials.h"

extern void *const cases[], *const expected_cases[];

struct state {
    _Alignas(SLOT) char result[SLOT];
    char arguments[MAX_ARGUMENTS][SLOT];
    // Every pointer points to the middle of this.
    char memory[MEMORY];
};

// Marsaglia's xorshift.
static uint64_t random_word(void) {
    static uint64_t x = 1;
    x ^= x << 13;
    x ^= x >> 7;
    return x ^= x << 17;
}

#define ONE_OF(list) list[random_word() % (sizeof list / sizeof list[0])]

static uint64_t integer(int bits) {
    uint64_t sign = 1ull << (bits - 1);
    uint64_t choices[] = {0, 1, -1, sign, sign - 1, random_word() % 70, random_word(), random_word()};
    return ONE_OF(choices);
}

static double real(void) {
    double half_integer = (int8_t)random_word() / 2.0, any = (int32_t)random_word() / 65536.0;
    double edges[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 0x1p31, -0x1p31, 0x1p63, 1e-40, 1e-310, 65520};
    double choices[] = {1, half_integer, half_integer, any, any, ONE_OF(edges), ONE_OF(edges)};
    return ONE_OF(choices);
}

// The kinds are `f`loats, `d`oubles, `i`ntegers, a `p`ointer, and inde`x`es of 32 or (`X`) 64 bits.
static void fill(char *slot, char kind, char *memory) {
    int bytes = kind == 'i' ? 1 << random_word() % 4 : kind == 'f' || kind == 'x' ? 4 : 8;
    for (int offset = 0; offset < SLOT; offset += bytes) {
        union { float f; double d; uint64_t i; char *p; } lane;
        switch (kind) {
        case 'f': lane.f = real(); break;
        case 'd': lane.d = real(); break;
        case 'i': lane.i = integer(8 * bytes); break;
        case 'p': lane.p = memory + MEMORY / 2; break;
        default: lane.i = random_word() % (2 * MAX_INDEX) - MAX_INDEX;
        }
        memcpy(slot + offset, &lane, bytes);
    }
}

// Which NaN an operation passes on depends on the order of its operands, which a compiler chooses.
static void unify_nans(char *result, int lane_bytes) {
    for (int offset = 0; lane_bytes != 0 && offset < SLOT; offset += lane_bytes) {
        union { float f; double d; } lane;
        memcpy(&lane, result + offset, lane_bytes);
        if (lane_bytes == 4 ? isnan(lane.f) : isnan(lane.d)) memset(result + offset, -1, lane_bytes);
    }
}

static void print_slot(const char *name, const char *slot) {
    printf("  %-8s", name);
    for (int byte = 0; byte < SLOT; byte++) printf("%s%02x", byte % 8 ? "" : " ", slot[byte] & 0xff);
    printf("\n");
}

static void compare(struct trial trial) {
    static struct state input, running, expected;
    const char *kinds = trial.kinds;
    for (int round = 0; round < ROUNDS; round++) {
        for (int at = 0; kinds[at]; at++) {
            fill(input.arguments[at], kinds[at], running.memory);
            // Comparisons need equal lanes too.
            if (at > 0 && kinds[at] == kinds[at - 1] && random_word() % 8 == 0)
                memcpy(input.arguments[at], input.arguments[at - 1], 1 << random_word() % 7);
        }
        for (int offset = 0; strchr(kinds, 'p') && offset < MEMORY; offset += SLOT)
            fill(input.memory + offset, 'i', NULL);

        running = input;
        unify_nans(running.result, trial.caller(expected_cases[trial.index], running.result));
        expected = running;
        running = input;
        unify_nans(running.result, trial.caller(cases[trial.index], running.result));
        if (memcmp(&running, &expected, sizeof running) != 0) {
            printf("%s\n", trial.label);
            for (int at = 0; kinds[at]; at++) print_slot("argument", input.arguments[at]);
            print_slot("clang", expected.result);
            print_slot("gepard", running.result);
            return;
        }
    }
}

int main(void) {
    int count = sizeof trials / sizeof trials[0];
    for (int index = 0; index < count; index++) compare(trials[index]);
    printf("%d cases\n", count);
}
