// Every function of clang's headers for scalar and system instructions, as a function of its own.
#include <pmmintrin.h>
#include <smmintrin.h>

#define static
#define __inline
#define __inline__
#include <x86gprintrin.h>
#define __IMMINTRIN_H
#define __X86INTRIN_H
#include <adcintrin.h>
#include <adxintrin.h>
#include <bmi2intrin.h>
#include <bmiintrin.h>
#include <cetintrin.h>
#include <cldemoteintrin.h>
#include <clflushoptintrin.h>
#include <clwbintrin.h>
#include <clzerointrin.h>
#include <enqcmdintrin.h>
#include <fxsrintrin.h>
#include <ia32intrin.h>
#include <invpcidintrin.h>
#include <keylockerintrin.h>
#include <lwpintrin.h>
#include <lzcntintrin.h>
#include <movdirintrin.h>
#include <movrsintrin.h>
#include <mwaitxintrin.h>
#include <pconfigintrin.h>
#include <pkuintrin.h>
#include <prfchwintrin.h>
#include <ptwriteintrin.h>
#include <rdpruintrin.h>
#include <rdseedintrin.h>
#include <rtmintrin.h>
#include <serializeintrin.h>
#include <sgxintrin.h>
#include <tbmintrin.h>
#include <tsxldtrkintrin.h>
#include <waitpkgintrin.h>
#include <wbnoinvdintrin.h>
#include <xsavecintrin.h>
#include <xsaveintrin.h>
#include <xsaveoptintrin.h>
#include <xsavesintrin.h>
#include <xtestintrin.h>

typedef unsigned long long u64;
#define WITH(feature) __attribute__((target(feature)))

// The macros, and the builtins behind the scalar functions of the vector headers.
u64 ticks(void) { return __rdtsc(); }
u64 counter(int number) { return __rdpmc(number); }
WITH("xsave") u64 get_control(unsigned number) { return _xgetbv(number); }
WITH("xsave") void set_control(unsigned number, u64 value) { _xsetbv(number, value); }
WITH("rtm") void give_up(void) { _xabort(200); }
WITH("rdpid") unsigned processor(void) { return __builtin_ia32_rdpid(); }
WITH("rdrnd") int random16(unsigned short *to) { return __builtin_ia32_rdrand16_step(to); }
WITH("rdrnd") int random32(unsigned *to) { return __builtin_ia32_rdrand32_step(to); }
WITH("rdrnd") int random64(u64 *to) { return __builtin_ia32_rdrand64_step(to); }
WITH("fsgsbase") void swap_bases32(void) {
  unsigned fs = __builtin_ia32_rdfsbase32();
  __builtin_ia32_wrfsbase32(__builtin_ia32_rdgsbase32());
  __builtin_ia32_wrgsbase32(fs);
}
WITH("fsgsbase") void swap_bases64(void) {
  u64 fs = __builtin_ia32_rdfsbase64();
  __builtin_ia32_wrfsbase64(__builtin_ia32_rdgsbase64());
  __builtin_ia32_wrgsbase64(fs);
}
WITH("sse3") void watch(void *line, unsigned extensions, unsigned hints) { _mm_monitor(line, extensions, hints); }
WITH("sse3") void wait(unsigned extensions, unsigned hints) { _mm_mwait(extensions, hints); }
void flush(char *line) { _mm_clflush(line + 64); }
WITH("tbm") u64 fields(unsigned a, u64 b) { return __bextri_u32(a, 0x0504) + __bextri_u64(b, 0x2811); }
WITH("lwp") int events(unsigned a, u64 b) {
  __lwpval32(a, 1, 2), __lwpval64(b, a, 3);
  return __lwpins32(a, 4, 5) + __lwpins64(b, a, 6);
}
WITH("usermsr") void copy_register(u64 from, u64 to) { _uwrmsr(to, _urdmsr(from)); }
WITH("movrs") u64 shared(char *p) {
  return __builtin_ia32_movrsqi(p) + __builtin_ia32_movrshi(p) + __builtin_ia32_movrssi(p) + __builtin_ia32_movrsdi(p);
}
#define PREFETCH(hint) WITH("prfchw") void prefetch##hint(char *p) { _mm_prefetch(p, _MM_HINT_##hint); }
PREFETCH(T0) PREFETCH(T1) PREFETCH(T2) PREFETCH(NTA) PREFETCH(ET0) PREFETCH(ET1)
WITH("prefetchi") void prefetch_code(void) { _m_prefetchit0(ticks), _m_prefetchit1(flush); }
#define CONDITION(name) WITH("cmpccxadd") u64 add_if_##name(void *p, int a, u64 b) { \
  return _cmpccxadd_epi32(p, a, a + 1, _CMPCCX_##name) + _cmpccxadd_epi64(p, b, a, _CMPCCX_##name); }
CONDITION(O) CONDITION(NO) CONDITION(B) CONDITION(NB) CONDITION(Z) CONDITION(NZ) CONDITION(BE) CONDITION(NBE)
CONDITION(S) CONDITION(NS) CONDITION(P) CONDITION(NP) CONDITION(L) CONDITION(NL) CONDITION(LE) CONDITION(NLE)
