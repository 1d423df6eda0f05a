; gepard-fuzz replay stepping:O1 reload_at_start_of_block.c
#define OUTSIDE __attribute__((nodebug, noinline))
struct pair { int first; short second; };
struct mixed { long whole; double real; };
struct large { long one, two; unsigned char three; };
void _exit(int);
volatile int ticks;
volatile unsigned long sink = 3;
unsigned table[64];
struct large rows[64];
OUTSIDE void tick(unsigned long seen) { ticks++; sink = seen; }
OUTSIDE void touch(int *place) { ticks++; *place ^= 5; sink = (unsigned long)place & 0; }
static __attribute__((always_inline)) unsigned f1(unsigned short p2, int p3, _Bool p4, signed char p5) {
  p4 = ((int)(unsigned)p3 < 7);
  struct pair v6 = (struct pair){ ((unsigned long)p3 + (unsigned long)p5), (-6) };
  v6.first = (unsigned long)p3;
  int v7 = ((unsigned long)v6.second ^ 28);
  tick(((unsigned long)p2 >> 3));
  v7 = ((unsigned)v6.first * (unsigned)p4);
  unsigned short v8 = ((unsigned)v6.second * (unsigned long)v6.first);
  tick(0ul + (unsigned long)p5 + (unsigned long)p3 + (unsigned)v6.first + (unsigned long)v7);
  return (unsigned)p2;
}

__attribute__((always_inline)) double f9(unsigned p10, struct mixed p11, long p12, unsigned p13, short p14, struct pair p15, struct pair p16, unsigned long p17, short p18) {
  double v19 = (7);
  if ((unsigned)p15.second & 2) {
    if ((unsigned long)p14 & 1) {
      int v20 = ((unsigned)p12 * 3);
      touch(&v20);
    } else {
      v19 = (p11.real * 0.5f + 28);
      p12 = ((unsigned)p14 * (unsigned)p10);
      p11.whole = ((unsigned long)p15.second / 3);
    }
  }
  tick((unsigned)p16.second);
  p15.second = (unsigned)p16.first;
  p11.whole = ((unsigned)p11.whole ^ 28);
  p15.second = (unsigned)p15.first;
  double v21 = (p11.real + p11.real) / 2;
  tick(0ul + (unsigned)p13 + (unsigned)p16.first + (unsigned long)p11.whole + (unsigned long)p16.second + (unsigned long)p16.second + (unsigned)p17 + (unsigned long)p17 + (unsigned long)p15.second + (unsigned)p12 + (unsigned)p12 + (unsigned long)p12 + (unsigned long)p12 + (unsigned long)p15.second + (unsigned)p16.second + (unsigned long)p13 + (unsigned)p15.first);
  return (v21 + p11.real) / 2;
}

__attribute__((always_inline)) double f22(__int128 p23, unsigned char p24, struct pair p25) {
  int v26 = 1;
  switch ((unsigned long)p25.first & 3) {
  case 0: v26 = 44; break;
  case 1: v26 = 48; break;
  case 2: v26 = 31; break;
  case 3: v26 = 3; break;
  }
  for (long i27 = 0; i27 < (int)((unsigned long)v26 & 3); i27++) {
    double v28 = f9(((int)(unsigned long)i27 < 6), (struct mixed){ (2), (-3) }, ((unsigned)v26 - (unsigned long)i27), ((unsigned long)p25.first * 18), ((unsigned)p25.second ^ 7), (struct pair){ ((unsigned long)i27 * (unsigned)i27), ((unsigned)v26 | -7) }, (struct pair){ ((unsigned)p23 ^ 11), (12) }, ((int)(unsigned)p25.first < 2), ((unsigned long)p25.second + (unsigned long)p24));
    int v29 = ((unsigned)p24 - (unsigned)i27);
    touch(&v29);
    v29 = ((unsigned long)p24 | 1);
    struct mixed v30 = (struct mixed){ ((unsigned long)p23 - (unsigned long)p25.first), (v28 * 0.5f + 3) };
  }
  tick(0ul + (unsigned long)p25.second);
  return ((float)((unsigned long)p25.second & 255) + (float)((unsigned)p25.first & 255)) / 2;
}

__attribute__((noinline)) __int128 f31(unsigned p32, unsigned long p33, struct mixed p34) {
  if ((unsigned long)p32 & 4) {
    int v35 = 1;
    switch ((unsigned long)p33 & 3) {
    case 0: v35 = 39; break;
    case 1: v35 = 33; break;
    case 2: v35 = 43; break;
    case 3: v35 = 5; break;
    }
    unsigned short v36 = ((unsigned)p33 >> 3);
    struct mixed v37 = (struct mixed){ ((unsigned)p33 + 23), (p34.real * 0.5f + 18) };
  } else {
    p33 = (unsigned)p32;
    for (int i38 = 0; i38 < (int)((unsigned)p34.whole & 3); i38++) {
      unsigned short v39 = (24);
      tick((12));
    }
    p34.whole = ((unsigned)p33 >> 3);
  }
  double v40 = (p34.real * 0.5f + 24);
  if ((unsigned)p34.whole & 4) {
    unsigned long v41 = ((int)(unsigned long)p34.whole < 26);
    v41 = ((int)(unsigned long)p34.whole < 21);
  } else {
    p32 = ((unsigned)p32 + (unsigned long)p33);
    for (int i42 = 0; i42 < (int)((unsigned long)p33 & 3); i42++) {
      unsigned long v43 = ((unsigned)p33 ^ 6);
    }
  }
  unsigned v44 = f1(((unsigned long)p34.whole ^ -8), (unsigned)p34.whole, (unsigned)p33, ((unsigned)p34.whole << 3));
  if ((unsigned long)p33 & 2) {
    for (unsigned char i45 = 0; i45 < (int)((unsigned)v44 & 3); i45++) {
    }
    tick(((unsigned)p32 | -5));
  } else {
  }
  v44 = ((int)(unsigned)p33 < 10);
  int v46 = 1;
  switch ((unsigned long)p33 & 3) {
  case 0: v46 = 19; break;
  case 1: v46 = 24; break;
  case 2: v46 = 16; break;
  case 3: v46 = 18; break;
  }
  int v47[2] = { ((unsigned)p33 * (unsigned long)v46), 7 };
  p34.real = (12);
  struct mixed v48 = (struct mixed){ ((unsigned)p33 + 29), (p34.real + p34.real) / 2 };
  tick(((unsigned)p34.whole ^ (unsigned)v48.whole));
  p33 = ((unsigned long)p34.whole >> 3);
  int v49 = 1;
  switch ((unsigned)p33 & 3) {
  case 0: v49 = 34; break;
  case 1: v49 = 38; break;
  case 2: v49 = 17; break;
  case 3: v49 = 24; break;
  }
  tick(0ul + (unsigned)v48.whole + (unsigned)p33 + (unsigned)v44 + (unsigned long)p32 + (unsigned long)v47[sink & 1] + (unsigned long)p32 + (unsigned long)p32 + (unsigned)v49 + (unsigned)v47[sink & 1] + (unsigned long)v48.whole + (unsigned long)v49 + (unsigned long)p33 + (unsigned)v48.whole + (unsigned long)p33 + (unsigned long)v49 + (unsigned long)v49);
  return ((unsigned)v44 | 23);
}

int main(void) {
  unsigned v50 = f1(((unsigned long)sink * (unsigned long)sink), ((unsigned)sink ^ 28), (unsigned long)sink, (26));
  tick(((int)(unsigned long)sink < 9));
  double v51 = f9((unsigned)sink, (struct mixed){ (14), ((float)((unsigned)v50 & 255) * 0.5f + -7) }, ((unsigned long)v50 + (unsigned)sink), ((int)(unsigned long)v50 < 21), ((unsigned long)v50 * (unsigned long)sink), (struct pair){ (unsigned long)sink, ((unsigned)sink / 3) }, (struct pair){ (unsigned)v50, (14) }, ((unsigned long)sink << 3), ((int)(unsigned long)sink < 10));
  tick((unsigned)v50);
  double v52 = f22(((unsigned)sink << 3), (unsigned)sink, (struct pair){ ((unsigned long)v50 / 3), ((unsigned long)v50 - (unsigned)v50) });
  tick(((int)(unsigned long)v50 < -9));
  __int128 v53 = f31(((unsigned long)v50 - (unsigned)v50), (0), (struct mixed){ (10), (v52 * 0.5f + -1) });
  tick(((unsigned)sink * 30));
  _exit(0);
}
