// Prints the results of the x86 intrinsics that clang cannot express in plain IR, on pseudo-random operands.
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

static unsigned char bytes[256];
static float floats[16];
static double doubles[8];

static void show(const char *name, const void *value, int size) {
  printf("%s ", name);
  for (int at = 0; at < size; at++) printf("%02x", ((const unsigned char *)value)[at]);
  puts("");
}

#define SHOW(...) { __typeof__(__VA_ARGS__) result = (__VA_ARGS__); show(#__VA_ARGS__, &result, sizeof result); }
#define INTS(name) SHOW(M(name)(a, b))
#define FLOATS(name) SHOW(M(name##_ps)(f, g)) SHOW(M(name##_pd)(d, e))
#define SHIFT(name) SHOW(M(name)(a, 3)) SHOW(M(name)(a, 300)) SHOW(M(name)(a, n))
#define SHIFT_BY_VECTOR(name) SHOW(M(name)(a, count))
#define SHIFT_EACH(name) SHOW(M(name)(a, b & 63))
#define ORDER(name) SHOW(_mm_comi##name##_ss(f, g)) SHOW(_mm_ucomi##name##_sd(d, e)) SHOW(_mm_comi##name##_sd(d, d))
#define STRINGS(name) SHOW(_mm_cmpistr##name(a & 0x30303, b & 0x30303, 0)) SHOW(_mm_cmpestr##name(a, n, a, 9, 0x48))
#define FLOAT(value) (__typeof__(f))(value)
#define DOUBLE(value) (__typeof__(d))(value)
#define LOAD(name, from) memcpy(&name, from, sizeof name);

#define OPERANDS(vector) \
  vector##i a, b, c; vector f, g; vector##d d, e; unsigned long long x, y; __m128i count = {n, 0}; \
  LOAD(a, bytes) LOAD(b, bytes + 32) LOAD(c, bytes + 64) LOAD(x, bytes + 96) LOAD(y, bytes + 104) \
  LOAD(f, floats) LOAD(g, floats + 8) LOAD(d, doubles) LOAD(e, doubles + 4)

#define AT_BOTH_WIDTHS \
  INTS(packs_epi16) INTS(packs_epi32) INTS(packus_epi16) INTS(packus_epi32) INTS(avg_epu8) INTS(avg_epu16) \
  INTS(madd_epi16) INTS(maddubs_epi16) INTS(mulhi_epi16) INTS(mulhi_epu16) INTS(mulhrs_epi16) INTS(sad_epu8) \
  INTS(shuffle_epi8) INTS(sign_epi8) INTS(sign_epi16) INTS(sign_epi32) INTS(hadd_epi16) INTS(hadds_epi16) \
  INTS(hadd_epi32) INTS(hsub_epi16) INTS(hsubs_epi16) INTS(hsub_epi32) FLOATS(min) FLOATS(max) FLOATS(hadd) \
  FLOATS(hsub) FLOATS(addsub) SHIFT_BY_VECTOR(sll_epi16) SHIFT_BY_VECTOR(sll_epi32) SHIFT_BY_VECTOR(sll_epi64) \
  SHIFT_BY_VECTOR(srl_epi16) SHIFT_BY_VECTOR(srl_epi32) SHIFT_BY_VECTOR(srl_epi64) SHIFT_BY_VECTOR(sra_epi16) \
  SHIFT_BY_VECTOR(sra_epi32) SHIFT(slli_epi16) SHIFT(slli_epi32) SHIFT(slli_epi64) SHIFT(srli_epi16) \
  SHIFT(srli_epi32) SHIFT(srli_epi64) SHIFT(srai_epi16) SHIFT(srai_epi32) SHOW(M(movemask_epi8)(a)) \
  SHOW(M(movemask_ps)(f)) SHOW(M(movemask_pd)(d)) SHOW(M(blendv_epi8)(a, b, c)) SHOW(M(blendv_ps)(f, g, FLOAT(c))) \
  SHOW(M(blendv_pd)(d, e, DOUBLE(c))) SHOW(M(mpsadbw_epu8)(a, b, 5)) SHOW(M(dp_ps)(f, g, 0x75)) \
  SHOW(M(round_ps)(f, 1)) SHOW(M(round_pd)(d, 2)) SHOW(M(rcp_ps)(f)) SHOW(M(rsqrt_ps)(f)) SHOW(M(cvtps_epi32)(f)) \
  SHOW(M(cvttps_epi32)(f)) SHOW(M(cvtpd_epi32)(d)) SHOW(M(cvttpd_epi32)(d)) SHOW(M(cvtpd_ps)(d)) \
  SHOW(WHOLE(testz)(a, b)) SHOW(WHOLE(testc)(a, a)) SHOW(WHOLE(testnzc)(a, b)) SHOW(WHOLE(lddqu)((void *)bytes + 1))

#define AVX_AT_BOTH_WIDTHS \
  SHIFT_EACH(sllv_epi32) SHIFT_EACH(sllv_epi64) SHIFT_EACH(srlv_epi32) SHIFT_EACH(srlv_epi64) SHIFT_EACH(srav_epi32) \
  SHOW(M(permutevar_ps)(f, a)) SHOW(M(permutevar_pd)(d, a)) SHOW(M(testz_ps)(f, g)) SHOW(M(testc_pd)(d, e)) \
  SHOW(M(testnzc_ps)(f, g)) SHOW(M(cmp_ps)(f, g, 29)) SHOW(M(fmaddsub_ps)(f, g, f)) SHOW(M(fmsubadd_pd)(d, e, e)) \
  SHOW(M(cvtps_ph)(f, 0)) SHOW(M(maskload_ps)((void *)bytes, a)) SHOW(M(maskload_epi64)((void *)bytes, a)) \
  SHOW((M(maskstore_pd)((void *)&e, a, d), e)) SHOW((M(maskstore_epi32)((void *)&c, a, b), c)) \
  SHOW(M(i32gather_epi32)((int *)bytes, a & 7, 4)) SHOW(M(i32gather_pd)((double *)bytes, count, 1)) \
  SHOW(M(i64gather_ps)((float *)bytes, a & 7, 2)) SHOW(M(mask_i64gather_epi64)(a, (long long *)bytes, b & 7, c, 8))

#define M(name) _mm_##name
#define WHOLE(name) _mm_##name##_si128
__attribute__((noinline)) static void narrow(int n) {
  unsigned long long sum;
  unsigned half;
  OPERANDS(__m128) AT_BOTH_WIDTHS
  SHOW(_mm_min_ss(f, g)) SHOW(_mm_max_sd(d, e)) SHOW(_mm_cmplt_ss(f, g)) SHOW(_mm_cmpnle_sd(d, e))
  SHOW(_mm_rcp_ss(f)) SHOW(_mm_rsqrt_ss(f)) SHOW(_mm_round_ss(f, g, 3)) SHOW(_mm_round_sd(d, e, 0))
  SHOW(_mm_cvtsd_ss(f, d)) SHOW(_mm_cvtss_si32(f)) SHOW(_mm_cvtss_si64(f)) SHOW(_mm_cvttss_si32(f))
  SHOW(_mm_cvtsd_si32(d)) SHOW(_mm_cvttsd_si64(d)) SHOW(_mm_dp_pd(d, e, 0x31)) SHOW(_mm_insert_ps(f, g, 0x94))
  SHOW(_mm_minpos_epu16(a)) ORDER(eq) ORDER(neq) ORDER(lt) ORDER(le) ORDER(gt) ORDER(ge) STRINGS(i) STRINGS(m)
  STRINGS(a) STRINGS(c) STRINGS(o) STRINGS(s) STRINGS(z) SHOW(_mm_aesenc_si128(a, b))
  SHOW(_mm_aesenclast_si128(a, b)) SHOW(_mm_aesdec_si128(a, b)) SHOW(_mm_aesdeclast_si128(a, b))
  SHOW(_mm_aesimc_si128(a)) SHOW(_mm_aeskeygenassist_si128(a, 27)) SHOW(_mm_clmulepi64_si128(a, b, 0x10))
  SHOW(_mm_crc32_u8(x, y)) SHOW(_mm_crc32_u16(x, y)) SHOW(_mm_crc32_u32(x, y)) SHOW(_mm_crc32_u64(x, y))
  SHOW(_mm_getcsr() >> 6) SHOW(_addcarry_u64(n & 1, x, y, &sum)) SHOW(sum) SHOW(_subborrow_u32(n & 2, x, y, &half))
  SHOW(half) SHOW(_addcarry_u32(0, x, y, &half)) SHOW(half) SHOW(__rdtsc() != 0)
  SHOW((_mm_maskmoveu_si128(a, b, (char *)&c), c))
  _mm_sfence(), _mm_lfence(), _mm_mfence(), _mm_pause(), _mm_clflush(bytes), _mm_setcsr(_mm_getcsr());
#ifdef __SHA__
  SHOW(_mm_sha1rnds4_epu32(a, b, 2)) SHOW(_mm_sha1nexte_epu32(a, b)) SHOW(_mm_sha1msg1_epu32(a, b))
  SHOW(_mm_sha1msg2_epu32(a, b)) SHOW(_mm_sha256msg1_epu32(a, b)) SHOW(_mm_sha256msg2_epu32(a, b))
  SHOW(_mm_sha256rnds2_epu32(a, b, c))
#endif
#ifdef __AVX2__
  AVX_AT_BOTH_WIDTHS
#endif
}
#undef M
#undef WHOLE

#define M(name) _mm256_##name
#define WHOLE(name) _mm256_##name##_si256
__attribute__((noinline)) static void wide(int n) {
#ifdef __AVX2__
  OPERANDS(__m256) AT_BOTH_WIDTHS AVX_AT_BOTH_WIDTHS
  SHOW(_mm256_permutevar8x32_epi32(a, b)) SHOW(_mm256_permutevar8x32_ps(f, b)) SHOW((_mm256_zeroupper(), a))
  SHOW(_pdep_u64(x, y)) SHOW(_pext_u32(x, y)) SHOW(_bzhi_u64(x, n)) SHOW(__bextr_u32(x, y & 0xf0f))
  SHOW(_xgetbv(0) & 7)
#endif
}

int main(void) {
  unsigned state = 1;
  for (volatile int round = 0; round < 8; round++) {
    for (int at = 0; at < 256; at++) bytes[at] = (state = state * 1103515245 + 12345) >> 16;
    for (int at = 0; at < 16; at++) doubles[at / 2] = floats[at] = (signed char)bytes[128 + at] / 4.0f;
    if (round == 7) doubles[0] = floats[0] = __builtin_nan("");
    narrow(round * 5);
    wide(round * 5);
  }
}
