/* Counts the ways to place N queens on an N by N board so that none attacks another, and draws the first.
 *
 * queens.ll is this file as clang hands it to LLVM's optimizer:
 *   clang-22 -O2 -Xclang -disable-llvm-passes -fno-ident -S -emit-llvm queens.c
 */
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST = 20 };

struct search {
    int size;
    unsigned rows[LARGEST];
    unsigned long solutions;
};

static void draw(const struct search *search) {
    for (int row = 0; row < search->size; row++) {
        for (int column = 0; column < search->size; column++)
            printf(" %c", search->rows[row] >> column & 1 ? 'Q' : '.');
        putchar('\n');
    }
}

/* Each mask has a bit for every square of this row that an earlier queen attacks. */
static void place(struct search *search, int row, unsigned columns, unsigned rising, unsigned falling) {
    if (row == search->size) {
        if (search->solutions++ == 0)
            draw(search);
        return;
    }
    unsigned safe = ~(columns | rising | falling) & ((1u << search->size) - 1);
    for (; safe; safe &= safe - 1) {
        unsigned queen = search->rows[row] = safe & -safe;
        place(search, row + 1, columns | queen, (rising | queen) << 1, (falling | queen) >> 1);
    }
}

int main(int argc, char **argv) {
    struct search search = {.size = argc > 1 ? atoi(argv[1]) : 8};
    if (search.size < 1 || search.size > LARGEST) {
        fprintf(stderr, "the board size must be from 1 to %d\n", LARGEST);
        return 2;
    }
    place(&search, 0, 0, 0, 0);
    printf("%lu solutions\n", search.solutions);
    return 0;
}
