// Every variable is named after its remainder modulo 251, which no assignment changes. So whatever
// a debugger shows for it can be checked, at any instruction and in any frame.
#define NOINLINE __attribute__((noinline))

// A number with this remainder. It overwrites every register that a call may.
long fresh(int remainder);
void use(long);

struct pair { long r21; int r22; };

static inline long mixed(long r11, int r12) {
  long r13 = r11 + 251 * (long)(r12 & 7) + 2;
  use(r13);
  return r13 - 2;
}

// More values live across calls than there are registers, and paths that assign them differently.
NOINLINE long pressure(long r1, int r2, long r3, long r4, long r5, long r6, long r7, int r8) {
  long r9 = fresh(9), r10 = fresh(10), r11 = fresh(11);
  int r12 = fresh(12) % (251 << 12);
  double r14 = fresh(14) % (251 << 12);
  for (int step = 0; step < 3; step++) {
    if (fresh(0) & 1) {
      r1 += 251 * (r9 & 3);
      r10 = fresh(10);
    } else {
      r11 = mixed(r11, r12);
      r14 += 251;
    }
    r3 += 251 * (r4 / (r2 | 1) & 3);
    r12 += 251 << (r5 & 3);
    use(r1 ^ r6 ^ r7 ^ r8 ^ (long)r14);
  }
  return r1 + r3 + r9 + r10 + r11 + r12;
}

// The cases end in the same instructions, which hold different variables.
NOINLINE long tails(int r15) {
  long result = 0;
  switch (fresh(0) % 5) {
  case 0: { long r16 = fresh(16); use(r16); use(r16 * 3); result = r16; break; }
  case 1: { long r17 = fresh(17); use(r17); use(r17 * 3); result = r17; break; }
  case 2: { long r18 = fresh(18); use(r18); use(r18 * 3); result = r18; break; }
  case 3: { long r19 = fresh(19); use(r19); use(r19 * 3); result = r19; break; }
  }
  use(result);
  return result + r15;
}

NOINLINE long pieces(struct pair both, __int128 r23, unsigned char r24) {
  if (r24 == 0) return 0;
  use(both.r21);
  r23 += (__int128)fresh(0) * 251 << 40;
  use(r23 >> 64);
  both.r22 += 251;
  use(both.r22 + (long)r23 + r24);
  return both.r21;
}

// Its argument is gone during the second call, but for the caller's description of it. It ends
// in no tail call, since gdb cannot rule out that `use` leads back here with another argument.
NOINLINE int forgetful(long r25) {
  use(r25);
  use(0);
  return 1;
}

NOINLINE long run(long r25) {
  forgetful(r25);
  long sum = pressure(fresh(1), 2 + 251, fresh(3), fresh(4), 5, fresh(6), fresh(7), 8 + 502);
  for (int step = 0; step < 6; step++) sum += tails(15);
  sum += pieces((struct pair){fresh(21), 22}, fresh(23), 24);
  return sum + r25;
}
