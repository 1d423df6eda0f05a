//! The rows of the vector extensions after AVX2, and of gathers and fused multiply-adds.
//!
//! A line declares a *family*: opcodes whose rows differ in a regular way.
//!
//! ```text
//! Vpandd Vpandq [AVX512F] pair(evex(Commutative, "66 0F DB", "b32"));
//! ```
//!
//! | Part | Meaning | Defined in |
//! |---|---|---|
//! | `Vpandd Vpandq` | the opcodes; each is named after its mnemonic, up to a second capital | |
//! | `[AVX512F]` | the features that they need, apart from AVX512VL | `gepard_ir` |
//! | `pair(..)` | their rows, derived from the first; or an array of rows | `family_notation.rs` |
//! | `"66 0F DB"` | the encoding | `encoding.rs` |
//! | `"b32"` | what the EVEX prefix can add | `evex_forms.rs` |

/// Declares the given rows and the families below. One macro must see them all, to make one enum.
#[rustfmt::skip]
macro_rules! opcodes_and_families { ($($rows:tt)*) => { opcodes! { rows { $($rows)* } families {
    // Fused multiply-add: 132 is `a * rm + b`, 213 is `b * a + rm`, and 231 is `b * rm + a`.
    Vfmadd132ps Vfmadd132pd Vfmadd132ss Vfmadd132sd     [FMA] floats(fma("66 0F38 98"));
    Vfmadd213ps Vfmadd213pd Vfmadd213ss Vfmadd213sd     [FMA] floats(fma("66 0F38 A8"));
    Vfmadd231ps Vfmadd231pd Vfmadd231ss Vfmadd231sd     [FMA] floats(fma("66 0F38 B8"));
    Vfmsub132ps Vfmsub132pd Vfmsub132ss Vfmsub132sd     [FMA] floats(fma("66 0F38 9A"));
    Vfmsub213ps Vfmsub213pd Vfmsub213ss Vfmsub213sd     [FMA] floats(fma("66 0F38 AA"));
    Vfmsub231ps Vfmsub231pd Vfmsub231ss Vfmsub231sd     [FMA] floats(fma("66 0F38 BA"));
    Vfnmadd132ps Vfnmadd132pd Vfnmadd132ss Vfnmadd132sd [FMA] floats(fma("66 0F38 9C"));
    Vfnmadd213ps Vfnmadd213pd Vfnmadd213ss Vfnmadd213sd [FMA] floats(fma("66 0F38 AC"));
    Vfnmadd231ps Vfnmadd231pd Vfnmadd231ss Vfnmadd231sd [FMA] floats(fma("66 0F38 BC"));
    Vfnmsub132ps Vfnmsub132pd Vfnmsub132ss Vfnmsub132sd [FMA] floats(fma("66 0F38 9E"));
    Vfnmsub213ps Vfnmsub213pd Vfnmsub213ss Vfnmsub213sd [FMA] floats(fma("66 0F38 AE"));
    Vfnmsub231ps Vfnmsub231pd Vfnmsub231ss Vfnmsub231sd [FMA] floats(fma("66 0F38 BE"));
    Vfmaddsub132ps Vfmaddsub132pd                       [FMA] pair(fma("66 0F38 96"));
    Vfmaddsub213ps Vfmaddsub213pd                       [FMA] pair(fma("66 0F38 A6"));
    Vfmaddsub231ps Vfmaddsub231pd                       [FMA] pair(fma("66 0F38 B6"));
    Vfmsubadd132ps Vfmsubadd132pd                       [FMA] pair(fma("66 0F38 97"));
    Vfmsubadd213ps Vfmsubadd213pd                       [FMA] pair(fma("66 0F38 A7"));
    Vfmsubadd231ps Vfmsubadd231pd                       [FMA] pair(fma("66 0F38 B7"));

    // Gathers and scatters.
    Vpgatherdd Vpgatherdq Vpgatherqd Vpgatherqq                 [AVX2]    by_index_and_element(vex_gather("66 0F38 90"));
    Vgatherdps Vgatherdpd Vgatherqps Vgatherqpd                 [AVX2]    by_index_and_element(vex_gather("66 0F38 92"));
    VpgatherddEvex VpgatherdqEvex VpgatherqdEvex VpgatherqqEvex [AVX512F] by_index_and_element(evex_gather("66 0F38 90"));
    VgatherdpsEvex VgatherdpdEvex VgatherqpsEvex VgatherqpdEvex [AVX512F] by_index_and_element(evex_gather("66 0F38 92"));
    Vpscatterdd Vpscatterdq Vpscatterqd Vpscatterqq             [AVX512F] by_index_and_element(scatter("66 0F38 A0"));
    Vscatterdps Vscatterdpd Vscatterqps Vscatterqpd             [AVX512F] by_index_and_element(scatter("66 0F38 A2"));

    // Dot products and other multiplications that accumulate.
    Vpdpbusd Vpdpbusds       [AVX512VNNI]   and_next(evex(Ternary, "66 0F38 50", "b32"));
    Vpdpwssd Vpdpwssds       [AVX512VNNI]   and_next(evex(Ternary, "66 0F38 52", "b32"));
    Vpmadd52luq Vpmadd52huq  [AVX512IFMA]   and_next(evex(Ternary, "66 W 0F38 B4", "b64"));
    VpdpbusdVex VpdpbusdsVex [AVXVNNI]      and_next(vex(Ternary, "66 0F38 50").is(P::EXPLICIT_VEX));
    VpdpwssdVex VpdpwssdsVex [AVXVNNI]      and_next(vex(Ternary, "66 0F38 52").is(P::EXPLICIT_VEX));
    Vpmadd52luqVex Vpmadd52huqVex [AVXIFMA]      and_next(vex(Ternary, "66 W 0F38 B4").is(P::EXPLICIT_VEX));
    Vpdpbssd Vpdpbssds       [AVXVNNIINT8]  and_next(vex(Ternary, "F2 0F38 50"));
    Vpdpbsud Vpdpbsuds       [AVXVNNIINT8]  and_next(vex(Ternary, "F3 0F38 50"));
    Vpdpbuud Vpdpbuuds       [AVXVNNIINT8]  and_next(vex(Ternary, "0F38 50"));
    Vpdpwsud Vpdpwsuds       [AVXVNNIINT16] and_next(vex(Ternary, "F3 0F38 D2"));
    Vpdpwusd Vpdpwusds       [AVXVNNIINT16] and_next(vex(Ternary, "66 0F38 D2"));
    Vpdpwuud Vpdpwuuds       [AVXVNNIINT16] and_next(vex(Ternary, "0F38 D2"));

    // `bfloat`, and loads of `half`.
    Vdpbf16ps        [AVX512BF16]   [evex(Ternary, "F3 0F38 52", "b32")];
    Vcvtne2ps2bf16   [AVX512BF16]   [evex(Binary, "F2 0F38 72", "b32")];
    Vcvtneps2bf16    [AVX512BF16]   [evex(Unary, "F3 0F38 72", "b32").narrows(2)];
    Vcvtneps2bf16Vex [AVXNECONVERT] [vex(Unary, "F3 0F38 72").narrows(2).is(P::EXPLICIT_VEX)];
    Vbcstnebf162ps   [AVXNECONVERT] [vex(Unary, "F3 0F38 B1").without(Form::Reg).bytes(2)];
    Vbcstnesh2ps     [AVXNECONVERT] [vex(Unary, "66 0F38 B1").without(Form::Reg).bytes(2)];
    Vcvtneebf162ps   [AVXNECONVERT] [vex(Unary, "F3 0F38 B0").without(Form::Reg)];
    Vcvtneobf162ps   [AVXNECONVERT] [vex(Unary, "F2 0F38 B0").without(Form::Reg)];
    Vcvtneeph2ps     [AVXNECONVERT] [vex(Unary, "66 0F38 B0").without(Form::Reg)];
    Vcvtneoph2ps     [AVXNECONVERT] [vex(Unary, "0F38 B0").without(Form::Reg)];

    // Cryptography.
    Vsha512msg1  [SHA512] [vex(Unary, "F2 0F38 CC").without(Mem).is(P::TIED).chunk(16)];
    Vsha512msg2  [SHA512] [vex(Unary, "F2 0F38 CD").without(Mem).is(P::TIED).is(P::FROM_256)];
    Vsha512rnds2 [SHA512] [vex(Ternary, "F2 0F38 CB").without(Mem).chunk(16)];
    Vsm3msg1     [SM3]    [vex(Ternary, "0F38 DA").is(P::ONLY_128)];
    Vsm3msg2     [SM3]    [vex(Ternary, "66 0F38 DA").is(P::ONLY_128)];
    Vsm3rnds2    [SM3]    [vex(Ternary, "66 0F3A DE ib").is(P::ONLY_128)];
    Vsm4key4     [SM4]    [vex(Binary, "F3 0F38 DA")];
    Vsm4rnds4    [SM4]    [vex(Binary, "F2 0F38 DA")];

    // Arithmetic on masks.
    Kmovb Kmovw Kmovd Kmovq             [AVX512F]  mask_widths(mask_op(LOAD, "0F 90").form(Mem, "0F 90", LOAD).stores("0F 91").is(P::PLAIN_MOVE));
    Kandb Kandw Kandd Kandq             [AVX512F]  mask_widths(mask_op(BINARY, "L1 0F 41"));
    Kandnb Kandnw Kandnd Kandnq         [AVX512F]  mask_widths(mask_op(BINARY, "L1 0F 42"));
    Korb Korw Kord Korq                 [AVX512F]  mask_widths(mask_op(BINARY, "L1 0F 45"));
    Kxnorb Kxnorw Kxnord Kxnorq         [AVX512F]  mask_widths(mask_op(BINARY, "L1 0F 46"));
    Kxorb Kxorw Kxord Kxorq             [AVX512F]  mask_widths(mask_op(BINARY, "L1 0F 47"));
    Knotb Knotw Knotd Knotq             [AVX512F]  mask_widths(mask_op(LOAD, "0F 44"));
    Kortestb Kortestw Kortestd Kortestq [AVX512F]  mask_widths(mask_op(COMPARE, "0F 98").is(P::WRITES_FLAGS).is(P::KILLS_FLAGS));
    Kaddb Kaddw                         [AVX512DQ] [mask_op(BINARY, "L1 66 0F 4A"), mask_op(BINARY, "L1 0F 4A")];
    Kaddd Kaddq                         [AVX512BW] [mask_op(BINARY, "L1 66 W 0F 4A"), mask_op(BINARY, "L1 W 0F 4A")];
    Ktestb Ktestw                       [AVX512DQ] [mask_op(COMPARE, "66 0F 99").is(P::WRITES_FLAGS), mask_op(COMPARE, "0F 99").is(P::WRITES_FLAGS)];
    Ktestd Ktestq                       [AVX512BW] [mask_op(COMPARE, "66 W 0F 99").is(P::WRITES_FLAGS), mask_op(COMPARE, "W 0F 99").is(P::WRITES_FLAGS)];
    Kshiftlb Kshiftrb                   [AVX512DQ] [mask_op(LOAD, "66 0F3A 32 ib"), mask_op(LOAD, "66 0F3A 30 ib")];
    Kshiftlw Kshiftrw                   [AVX512F]  [mask_op(LOAD, "66 W 0F3A 32 ib"), mask_op(LOAD, "66 W 0F3A 30 ib")];
    Kshiftld Kshiftlq                   [AVX512BW] pair(mask_op(LOAD, "66 0F3A 33 ib"));
    Kshiftrd Kshiftrq                   [AVX512BW] pair(mask_op(LOAD, "66 0F3A 31 ib"));
    Kunpckbw                            [AVX512F]  [mask_op(BINARY, "L1 66 0F 4B")];
    Kunpckwd Kunpckdq                   [AVX512BW] pair(mask_op(BINARY, "L1 0F 4B"));

    // Masks to and from other registers.
    KmovbToMask             [AVX512DQ] [mask_op(LOAD, "66 0F 92").is(P::GENERAL_RM)];
    KmovwToMask             [AVX512F]  [mask_op(LOAD, "0F 92").is(P::GENERAL_RM)];
    KmovdToMask KmovqToMask [AVX512BW] pair(mask_op(LOAD, "F2 0F 92").is(P::GENERAL_RM));
    KmovbFromMask           [AVX512DQ] [mask_op(LOAD, "66 0F 93").is(P::GENERAL_REG).yields_32_bits()];
    KmovwFromMask           [AVX512F]  [mask_op(LOAD, "0F 93").is(P::GENERAL_REG).yields_32_bits()];
    KmovdFromMask           [AVX512BW] [mask_op(LOAD, "F2 0F 93").is(P::GENERAL_REG).yields_32_bits()];
    KmovqFromMask           [AVX512BW] [mask_op(LOAD, "F2 W 0F 93").is(P::GENERAL_REG)];
    Vpmovm2b Vpmovm2w       [AVX512BW] pair(evex(FromMask, "F3 0F38 28", "nomask"));
    Vpmovm2d Vpmovm2q       [AVX512DQ] pair(evex(FromMask, "F3 0F38 38", "nomask"));
    Vpmovb2m Vpmovw2m       [AVX512BW] pair(evex(UnaryToMask, "F3 0F38 29", "nomask").without(Mem));
    Vpmovd2m Vpmovq2m       [AVX512DQ] pair(evex(UnaryToMask, "F3 0F38 39", "nomask").without(Mem));
    Vpbroadcastmb2q         [AVX512CD] [evex(FromMask, "F3 W 0F38 2A", "nomask")];
    Vpbroadcastmw2d         [AVX512CD] [evex(FromMask, "F3 0F38 3A", "nomask")];

    // Comparisons that yield a mask.
    Vpcmpb Vpcmpw       [AVX512BW]     pair(evex(ToMask, "66 0F3A 3F ib", ""));
    Vpcmpub Vpcmpuw     [AVX512BW]     pair(evex(ToMask, "66 0F3A 3E ib", ""));
    Vpcmpd Vpcmpq       [AVX512F]      pair(evex(ToMask, "66 0F3A 1F ib", "b32"));
    Vpcmpud Vpcmpuq     [AVX512F]      pair(evex(ToMask, "66 0F3A 1E ib", "b32"));
    Vpcmpeqb Vpcmpeqw   [AVX512BW]     and_next(evex(ToMask, "66 0F 74", "").is(P::COMMUTES));
    Vpcmpeqd            [AVX512F]      [evex(ToMask, "66 0F 76", "b32").is(P::COMMUTES)];
    Vpcmpeqq            [AVX512F]      [evex(ToMask, "66 W 0F38 29", "b64").is(P::COMMUTES)];
    Vpcmpgtb Vpcmpgtw   [AVX512BW]     and_next(evex(ToMask, "66 0F 64", ""));
    Vpcmpgtd            [AVX512F]      [evex(ToMask, "66 0F 66", "b32")];
    Vpcmpgtq            [AVX512F]      [evex(ToMask, "66 W 0F38 37", "b64")];
    Vptestmb Vptestmw   [AVX512BW]     pair(evex(ToMask, "66 0F38 26", "").is(P::COMMUTES));
    Vptestnmb Vptestnmw [AVX512BW]     pair(evex(ToMask, "F3 0F38 26", "").is(P::COMMUTES));
    Vptestmd Vptestmq   [AVX512F]      pair(evex(ToMask, "66 0F38 27", "b32").is(P::COMMUTES));
    Vptestnmd Vptestnmq [AVX512F]      pair(evex(ToMask, "F3 0F38 27", "b32").is(P::COMMUTES));
    Vcmpps Vcmpss       [AVX512F]      and_f3_scalar(evex(ToMask, "0F C2 ib", "b32 sae"));
    Vcmppd              [AVX512F]      [evex(ToMask, "66 W 0F C2 ib", "b64 sae")];
    Vcmpsd              [AVX512F]      [evex(ToMask, "F2 W 0F C2 ib", "sae").scalar(8)];
    Vfpclassps Vfpclasspd Vfpclassss Vfpclasssd [AVX512DQ]     floats(evex(UnaryToMask, "66 0F3A 66 ib", "b32"));
    Vpshufbitqmb        [AVX512BITALG] [evex(ToMask, "66 0F38 8F", "")];
    Vp2intersectd Vp2intersectq [AVX512VP2INTERSECT] pair(evex(ToMask, "F2 0F38 68", "b32 nomask").yields_mask_pair());

    // Moves and blends.
    Vmovdqa32 Vmovdqa64     [AVX512F]     pair(masked_move("66 0F 6F", "66 0F 7F").is(P::ALIGNED));
    Vmovdqu32 Vmovdqu64     [AVX512F]     pair(masked_move("F3 0F 6F", "F3 0F 7F"));
    Vmovdqu8 Vmovdqu16      [AVX512BW]    pair(masked_move("F2 0F 6F", "F2 0F 7F"));
    Vblendmps Vblendmpd     [AVX512F]     pair(evex(Binary, "66 0F38 65", "b32").is(P::BLENDS));
    Vpblendmd Vpblendmq     [AVX512F]     pair(evex(Binary, "66 0F38 64", "b32").is(P::BLENDS));
    Vpblendmb Vpblendmw     [AVX512BW]    pair(evex(Binary, "66 0F38 66", "").is(P::BLENDS));
    Vcompressps Vcompresspd [AVX512F]     pair(evex(Extract, "66 0F38 8A", "e32"));
    Vpcompressd Vpcompressq [AVX512F]     pair(evex(Extract, "66 0F38 8B", "e32"));
    Vpcompressb Vpcompressw [AVX512VBMI2] pair(evex(Extract, "66 0F38 63", "e8"));
    Vexpandps Vexpandpd     [AVX512F]     pair(evex(Unary, "66 0F38 88", "e32"));
    Vpexpandd Vpexpandq     [AVX512F]     pair(evex(Unary, "66 0F38 89", "e32"));
    Vpexpandb Vpexpandw     [AVX512VBMI2] pair(evex(Unary, "66 0F38 62", "e8"));

    // Broadcasts, and chunks of a vector.
    VpbroadcastbGeneral VpbroadcastwGeneral [AVX512BW] and_next(evex(Unary, "66 0F38 7A", "").without(Mem).is(P::GENERAL_RM));
    VpbroadcastdGeneral VpbroadcastqGeneral [AVX512F]  pair(evex(Unary, "66 0F38 7C", "").without(Mem).is(P::GENERAL_RM));
    Vbroadcastf32x2 [AVX512DQ] [evex(Unary, "66 0F38 19", "").bytes(8).is(P::FROM_256)];
    Vbroadcasti32x2 [AVX512DQ] [evex(Unary, "66 0F38 59", "").bytes(8)];
    Vbroadcastf32x4 [AVX512F]  [evex(Unary, "66 0F38 1A", "").chunk(16).without(Form::Reg)];
    Vbroadcastf64x2 [AVX512DQ] [evex(Unary, "66 W 0F38 1A", "").chunk(16).without(Form::Reg)];
    Vbroadcastf32x8 [AVX512DQ] [evex(Unary, "66 0F38 1B", "").chunk(32).without(Form::Reg)];
    Vbroadcastf64x4 [AVX512F]  [evex(Unary, "66 W 0F38 1B", "").chunk(32).without(Form::Reg)];
    Vbroadcasti32x4 [AVX512F]  [evex(Unary, "66 0F38 5A", "").chunk(16).without(Form::Reg)];
    Vbroadcasti64x2 [AVX512DQ] [evex(Unary, "66 W 0F38 5A", "").chunk(16).without(Form::Reg)];
    Vbroadcasti32x8 [AVX512DQ] [evex(Unary, "66 0F38 5B", "").chunk(32).without(Form::Reg)];
    Vbroadcasti64x4 [AVX512F]  [evex(Unary, "66 W 0F38 5B", "").chunk(32).without(Form::Reg)];
    Vinsertf32x4    [AVX512F]  [evex(Binary, "66 0F3A 18 ib", "").chunk(16)];
    Vinsertf64x2    [AVX512DQ] [evex(Binary, "66 W 0F3A 18 ib", "").chunk(16)];
    Vinsertf32x8    [AVX512DQ] [evex(Binary, "66 0F3A 1A ib", "").chunk(32)];
    Vinsertf64x4    [AVX512F]  [evex(Binary, "66 W 0F3A 1A ib", "").chunk(32)];
    Vinserti32x4    [AVX512F]  [evex(Binary, "66 0F3A 38 ib", "").chunk(16)];
    Vinserti64x2    [AVX512DQ] [evex(Binary, "66 W 0F3A 38 ib", "").chunk(16)];
    Vinserti32x8    [AVX512DQ] [evex(Binary, "66 0F3A 3A ib", "").chunk(32)];
    Vinserti64x4    [AVX512F]  [evex(Binary, "66 W 0F3A 3A ib", "").chunk(32)];
    Vextractf32x4   [AVX512F]  [evex(Extract, "66 0F3A 19 ib", "").chunk(16)];
    Vextractf64x2   [AVX512DQ] [evex(Extract, "66 W 0F3A 19 ib", "").chunk(16)];
    Vextractf32x8   [AVX512DQ] [evex(Extract, "66 0F3A 1B ib", "").chunk(32)];
    Vextractf64x4   [AVX512F]  [evex(Extract, "66 W 0F3A 1B ib", "").chunk(32)];
    Vextracti32x4   [AVX512F]  [evex(Extract, "66 0F3A 39 ib", "").chunk(16)];
    Vextracti64x2   [AVX512DQ] [evex(Extract, "66 W 0F3A 39 ib", "").chunk(16)];
    Vextracti32x8   [AVX512DQ] [evex(Extract, "66 0F3A 3B ib", "").chunk(32)];
    Vextracti64x4   [AVX512F]  [evex(Extract, "66 W 0F3A 3B ib", "").chunk(32)];

    // Permutations.
    Vpermb                [AVX512VBMI] [evex(Binary, "66 0F38 8D", "")];
    Vpermw                [AVX512BW]   [evex(Binary, "66 W 0F38 8D", "")];
    VpermqVar             [AVX512F]    [evex(Binary, "66 W 0F38 36", "b64").is(P::FROM_256)];
    VpermpdVar            [AVX512F]    [evex(Binary, "66 W 0F38 16", "b64").is(P::FROM_256)];
    Vpermi2b Vpermt2b     [AVX512VBMI] [evex(Ternary, "66 0F38 75", ""), evex(Ternary, "66 0F38 7D", "")];
    Vpermi2w Vpermt2w     [AVX512BW]   [evex(Ternary, "66 W 0F38 75", ""), evex(Ternary, "66 W 0F38 7D", "")];
    Vpermi2d Vpermi2q     [AVX512F]    pair(evex(Ternary, "66 0F38 76", "b32"));
    Vpermt2d Vpermt2q     [AVX512F]    pair(evex(Ternary, "66 0F38 7E", "b32"));
    Vpermi2ps Vpermi2pd   [AVX512F]    pair(evex(Ternary, "66 0F38 77", "b32"));
    Vpermt2ps Vpermt2pd   [AVX512F]    pair(evex(Ternary, "66 0F38 7F", "b32"));
    Valignd Valignq       [AVX512F]    pair(evex(Binary, "66 0F3A 03 ib", "b32"));
    Vshuff32x4 Vshuff64x2 [AVX512F]    pair(evex(Binary, "66 0F3A 23 ib", "b32").is(P::FROM_256));
    Vshufi32x4 Vshufi64x2 [AVX512F]    pair(evex(Binary, "66 0F3A 43 ib", "b32").is(P::FROM_256));
    Vpmultishiftqb        [AVX512VBMI] [evex(Binary, "66 W 0F38 83", "b64")];

    // Integers.
    Vpandd Vpandq           [AVX512F]         pair(evex(Commutative, "66 0F DB", "b32"));
    Vpandnd Vpandnq         [AVX512F]         pair(evex(Binary, "66 0F DF", "b32"));
    Vpord Vporq             [AVX512F]         pair(evex(Commutative, "66 0F EB", "b32"));
    Vpxord Vpxorq           [AVX512F]         pair(evex(Commutative, "66 0F EF", "b32"));
    Vpternlogd Vpternlogq   [AVX512F]         pair(evex(Ternary, "66 0F3A 25 ib", "b32"));
    Vpabsq                  [AVX512F]         [evex(Unary, "66 W 0F38 1F", "b64")];
    Vpminsq                 [AVX512F]         [evex(Commutative, "66 W 0F38 39", "b64")];
    Vpminuq                 [AVX512F]         [evex(Commutative, "66 W 0F38 3B", "b64")];
    Vpmaxsq                 [AVX512F]         [evex(Commutative, "66 W 0F38 3D", "b64")];
    Vpmaxuq                 [AVX512F]         [evex(Commutative, "66 W 0F38 3F", "b64")];
    Vpmullq                 [AVX512DQ]        [evex(Commutative, "66 W 0F38 40", "b64")];
    Vdbpsadbw               [AVX512BW]        [evex(Binary, "66 0F3A 42 ib", "")];
    Vplzcntd Vplzcntq       [AVX512CD]        pair(evex(Unary, "66 0F38 44", "b32"));
    Vpconflictd Vpconflictq [AVX512CD]        pair(evex(Unary, "66 0F38 C4", "b32"));
    Vpopcntb Vpopcntw       [AVX512BITALG]    pair(evex(Unary, "66 0F38 54", ""));
    Vpopcntd Vpopcntq       [AVX512VPOPCNTDQ] pair(evex(Unary, "66 0F38 55", "b32"));

    // Shifts and rotations.
    Vpsraq            [AVX512F]     [vector_shift("", "66 W 0F E2", "66 W 0F 72 /4 ib").avx().only_evex("")];
    Vpsravq           [AVX512F]     [evex(Binary, "66 W 0F38 46", "b64")];
    Vpsllvw           [AVX512BW]    [evex(Binary, "66 W 0F38 12", "")];
    Vpsrlvw Vpsravw   [AVX512BW]    and_next(evex(Binary, "66 W 0F38 10", ""));
    Vprold Vprolq     [AVX512F]     pair(evex(Rotate, "66 0F 72 /1 ib", "b32"));
    Vprord Vprorq     [AVX512F]     pair(evex(Rotate, "66 0F 72 /0 ib", "b32"));
    Vprolvd Vprolvq   [AVX512F]     pair(evex(Binary, "66 0F38 15", "b32"));
    Vprorvd Vprorvq   [AVX512F]     pair(evex(Binary, "66 0F38 14", "b32"));
    Vpshldw Vpshrdw   [AVX512VBMI2] [evex(Binary, "66 W 0F3A 70 ib", ""), evex(Binary, "66 W 0F3A 72 ib", "")];
    Vpshldvw Vpshrdvw [AVX512VBMI2] [evex(Ternary, "66 W 0F38 70", ""), evex(Ternary, "66 W 0F38 72", "")];
    Vpshldd Vpshldq   [AVX512VBMI2] pair(evex(Binary, "66 0F3A 71 ib", "b32"));
    Vpshrdd Vpshrdq   [AVX512VBMI2] pair(evex(Binary, "66 0F3A 73 ib", "b32"));
    Vpshldvd Vpshldvq [AVX512VBMI2] pair(evex(Ternary, "66 0F38 71", "b32"));
    Vpshrdvd Vpshrdvq [AVX512VBMI2] pair(evex(Ternary, "66 0F38 73", "b32"));

    // Truncations.
    Vpmovwb Vpmovswb Vpmovuswb [AVX512BW] truncations("F3 0F38 30", 2);
    Vpmovdb Vpmovsdb Vpmovusdb [AVX512F]  truncations("F3 0F38 31", 4);
    Vpmovqb Vpmovsqb Vpmovusqb [AVX512F]  truncations("F3 0F38 32", 8);
    Vpmovdw Vpmovsdw Vpmovusdw [AVX512F]  truncations("F3 0F38 33", 2);
    Vpmovqw Vpmovsqw Vpmovusqw [AVX512F]  truncations("F3 0F38 34", 4);
    Vpmovqd Vpmovsqd Vpmovusqd [AVX512F]  truncations("F3 0F38 35", 2);

    // Floating point.
    Vgetexpps Vgetexppd Vgetexpss Vgetexpsd         [AVX512F]  floats(evex(Unary, "66 0F38 42", "b32 sae"));
    Vgetmantps Vgetmantpd Vgetmantss Vgetmantsd     [AVX512F]  floats(evex(Unary, "66 0F3A 26 ib", "b32 sae"));
    Vrcp14ps Vrcp14pd Vrcp14ss Vrcp14sd             [AVX512F]  floats(evex(Unary, "66 0F38 4C", "b32"));
    Vrsqrt14ps Vrsqrt14pd Vrsqrt14ss Vrsqrt14sd     [AVX512F]  floats(evex(Unary, "66 0F38 4E", "b32"));
    Vscalefps Vscalefpd Vscalefss Vscalefsd         [AVX512F]  floats(evex(Binary, "66 0F38 2C", "b32 er"));
    Vfixupimmps Vfixupimmpd Vfixupimmss Vfixupimmsd [AVX512F]  floats(evex(Ternary, "66 0F3A 54 ib", "b32 sae"));
    Vrangeps Vrangepd Vrangess Vrangesd             [AVX512DQ] floats(evex(Binary, "66 0F3A 50 ib", "b32 sae"));
    Vreduceps Vreducepd Vreducess Vreducesd         [AVX512DQ] floats(evex(Unary, "66 0F3A 56 ib", "b32 sae"));
    Vrndscaleps                                     [AVX512F]  [evex(Unary, "66 0F3A 08 ib", "b32 sae")];
    Vrndscalepd                                     [AVX512F]  [evex(Unary, "66 W 0F3A 09 ib", "b64 sae")];
    Vrndscaless                                     [AVX512F]  [evex(Binary, "66 0F3A 0A ib", "sae").scalar(4)];
    Vrndscalesd                                     [AVX512F]  [evex(Binary, "66 W 0F3A 0B ib", "sae").scalar(8)];

    // Conversions.
    Vcvtps2udq  [AVX512F]  [evex(Unary, "0F 79", "b32 er")];
    Vcvttps2udq [AVX512F]  [evex(Unary, "0F 78", "b32 sae")];
    Vcvtpd2udq  [AVX512F]  [evex(Unary, "W 0F 79", "b64 er").narrows(2)];
    Vcvttpd2udq [AVX512F]  [evex(Unary, "W 0F 78", "b64 sae").narrows(2)];
    Vcvtudq2ps  [AVX512F]  [evex(Unary, "F2 0F 7A", "b32 er")];
    Vcvtudq2pd  [AVX512F]  [evex(Unary, "F3 0F 7A", "b32").widens(2)];
    Vcvtps2qq   [AVX512DQ] [evex(Unary, "66 0F 7B", "b32 er").widens(2)];
    Vcvtps2uqq  [AVX512DQ] [evex(Unary, "66 0F 79", "b32 er").widens(2)];
    Vcvttps2qq  [AVX512DQ] [evex(Unary, "66 0F 7A", "b32 sae").widens(2)];
    Vcvttps2uqq [AVX512DQ] [evex(Unary, "66 0F 78", "b32 sae").widens(2)];
    Vcvtpd2qq   [AVX512DQ] [evex(Unary, "66 W 0F 7B", "b64 er")];
    Vcvtpd2uqq  [AVX512DQ] [evex(Unary, "66 W 0F 79", "b64 er")];
    Vcvttpd2qq  [AVX512DQ] [evex(Unary, "66 W 0F 7A", "b64 sae")];
    Vcvttpd2uqq [AVX512DQ] [evex(Unary, "66 W 0F 78", "b64 sae")];
    Vcvtqq2ps   [AVX512DQ] [evex(Unary, "W 0F 5B", "b64 er").narrows(2)];
    Vcvtuqq2ps  [AVX512DQ] [evex(Unary, "F2 W 0F 7A", "b64 er").narrows(2)];
    Vcvtqq2pd   [AVX512DQ] [evex(Unary, "F3 W 0F E6", "b64 er")];
    Vcvtuqq2pd  [AVX512DQ] [evex(Unary, "F3 W 0F 7A", "b64 er")];
    Vcvtusi2ss  [AVX512F]  [evex(Binary, "F3 0F 7B", "nomask er").is(P::ONLY_128).general_source()];
    Vcvtusi2sd  [AVX512F]  [evex(Binary, "F2 0F 7B", "nomask er64").is(P::ONLY_128).general_source()];
    Vcvtss2usi  [AVX512F]  [evex(Unary, "F3 0F 79", "nomask er").scalar(4).general_result()];
    Vcvtsd2usi  [AVX512F]  [evex(Unary, "F2 0F 79", "nomask er").scalar(8).general_result()];
    Vcvttss2usi [AVX512F]  [evex(Unary, "F3 0F 78", "nomask sae").scalar(4).general_result()];
    Vcvttsd2usi [AVX512F]  [evex(Unary, "F2 0F 78", "nomask sae").scalar(8).general_result()];

    // Arithmetic on `half`.
    Vmovsh                        [AVX512FP16] [masked_move("F3 MAP5 10", "F3 MAP5 11").without(Form::Reg).scalar(2)];
    VmovshMerge                   [AVX512FP16] [evex(Binary, "F3 MAP5 10", "").without(Mem).scalar(2)];
    VmovwToVector                 [AVX512FP16] [evex(Unary, "66 MAP5 6E", "nomask").scalar(2).is(P::GENERAL_RM)];
    VmovwFromVector               [AVX512FP16] [evex(Extract, "66 MAP5 7E", "nomask").scalar(2).is(P::GENERAL_RM).yields_32_bits()];
    Vaddph Vaddsh                 [AVX512FP16] and_f3_scalar(evex(Commutative, "MAP5 58", "b16 er"));
    Vmulph Vmulsh                 [AVX512FP16] and_f3_scalar(evex(Commutative, "MAP5 59", "b16 er"));
    Vsubph Vsubsh                 [AVX512FP16] and_f3_scalar(evex(Binary, "MAP5 5C", "b16 er"));
    Vdivph Vdivsh                 [AVX512FP16] and_f3_scalar(evex(Binary, "MAP5 5E", "b16 er"));
    Vminph Vminsh                 [AVX512FP16] and_f3_scalar(evex(Binary, "MAP5 5D", "b16 sae"));
    Vmaxph Vmaxsh                 [AVX512FP16] and_f3_scalar(evex(Binary, "MAP5 5F", "b16 sae"));
    Vsqrtph Vsqrtsh               [AVX512FP16] and_f3_scalar(evex(Unary, "MAP5 51", "b16 er"));
    Vcmpph Vcmpsh                 [AVX512FP16] and_f3_scalar(evex(ToMask, "0F3A C2 ib", "b16 sae"));
    Vucomish Vcomish              [AVX512FP16] and_next(evex(ToFlags, "MAP5 2E", "nomask sae").scalar(2));
    Vfpclassph Vfpclasssh         [AVX512FP16] and_scalar(evex(UnaryToMask, "0F3A 66 ib", "b16"));
    Vgetexpph Vgetexpsh           [AVX512FP16] and_scalar(evex(Unary, "66 MAP6 42", "b16 sae"));
    Vgetmantph Vgetmantsh         [AVX512FP16] and_scalar(evex(Unary, "0F3A 26 ib", "b16 sae"));
    Vrcpph Vrcpsh                 [AVX512FP16] and_scalar(evex(Unary, "66 MAP6 4C", "b16"));
    Vrsqrtph Vrsqrtsh             [AVX512FP16] and_scalar(evex(Unary, "66 MAP6 4E", "b16"));
    Vscalefph Vscalefsh           [AVX512FP16] and_scalar(evex(Binary, "66 MAP6 2C", "b16 er"));
    Vreduceph Vreducesh           [AVX512FP16] and_scalar(evex(Unary, "0F3A 56 ib", "b16 sae"));
    Vrndscaleph                   [AVX512FP16] [evex(Unary, "0F3A 08 ib", "b16 sae")];
    Vrndscalesh                   [AVX512FP16] [evex(Binary, "0F3A 0A ib", "sae").scalar(2)];
    Vfmulcph Vfmulcsh             [AVX512FP16] and_scalar(evex(Binary, "F3 MAP6 D6", "b32 er").is(P::DISTINCT_RESULT));
    Vfcmulcph Vfcmulcsh           [AVX512FP16] and_scalar(evex(Binary, "F2 MAP6 D6", "b32 er").is(P::DISTINCT_RESULT));
    Vfmaddcph Vfmaddcsh           [AVX512FP16] and_scalar(evex(Ternary, "F3 MAP6 56", "b32 er").is(P::DISTINCT_RESULT));
    Vfcmaddcph Vfcmaddcsh         [AVX512FP16] and_scalar(evex(Ternary, "F2 MAP6 56", "b32 er").is(P::DISTINCT_RESULT));
    Vfmadd132ph Vfmadd132sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 98", "b16 er"));
    Vfmadd213ph Vfmadd213sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 A8", "b16 er"));
    Vfmadd231ph Vfmadd231sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 B8", "b16 er"));
    Vfmsub132ph Vfmsub132sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 9A", "b16 er"));
    Vfmsub213ph Vfmsub213sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 AA", "b16 er"));
    Vfmsub231ph Vfmsub231sh       [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 BA", "b16 er"));
    Vfnmadd132ph Vfnmadd132sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 9C", "b16 er"));
    Vfnmadd213ph Vfnmadd213sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 AC", "b16 er"));
    Vfnmadd231ph Vfnmadd231sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 BC", "b16 er"));
    Vfnmsub132ph Vfnmsub132sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 9E", "b16 er"));
    Vfnmsub213ph Vfnmsub213sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 AE", "b16 er"));
    Vfnmsub231ph Vfnmsub231sh     [AVX512FP16] and_scalar(evex(Ternary, "66 MAP6 BE", "b16 er"));
    Vfmaddsub132ph Vfmsubadd132ph [AVX512FP16] and_next(evex(Ternary, "66 MAP6 96", "b16 er"));
    Vfmaddsub213ph Vfmsubadd213ph [AVX512FP16] and_next(evex(Ternary, "66 MAP6 A6", "b16 er"));
    Vfmaddsub231ph Vfmsubadd231ph [AVX512FP16] and_next(evex(Ternary, "66 MAP6 B6", "b16 er"));

    // Conversions of `half`.
    Vcvtph2psx  [AVX512FP16] [evex(Unary, "66 MAP6 13", "b16 sae").widens(2)];
    Vcvtph2pd   [AVX512FP16] [evex(Unary, "MAP5 5A", "b16 sae").widens(4)];
    Vcvtps2phx  [AVX512FP16] [evex(Unary, "66 MAP5 1D", "b32 er").narrows(2)];
    Vcvtpd2ph   [AVX512FP16] [evex(Unary, "66 W MAP5 5A", "b64 er").narrows(4)];
    Vcvtsh2ss   [AVX512FP16] [evex(Binary, "MAP6 13", "sae").scalar(2)];
    Vcvtsh2sd   [AVX512FP16] [evex(Binary, "F3 MAP5 5A", "sae").scalar(2)];
    Vcvtss2sh   [AVX512FP16] [evex(Binary, "MAP5 1D", "er").scalar(4)];
    Vcvtsd2sh   [AVX512FP16] [evex(Binary, "F2 W MAP5 5A", "er").scalar(8)];
    Vcvtph2w    [AVX512FP16] [evex(Unary, "66 MAP5 7D", "b16 er")];
    Vcvtph2uw   [AVX512FP16] [evex(Unary, "MAP5 7D", "b16 er")];
    Vcvtph2dq   [AVX512FP16] [evex(Unary, "66 MAP5 5B", "b16 er").widens(2)];
    Vcvtph2udq  [AVX512FP16] [evex(Unary, "MAP5 79", "b16 er").widens(2)];
    Vcvtph2qq   [AVX512FP16] [evex(Unary, "66 MAP5 7B", "b16 er").widens(4)];
    Vcvtph2uqq  [AVX512FP16] [evex(Unary, "66 MAP5 79", "b16 er").widens(4)];
    Vcvttph2w   [AVX512FP16] [evex(Unary, "66 MAP5 7C", "b16 sae")];
    Vcvttph2uw  [AVX512FP16] [evex(Unary, "MAP5 7C", "b16 sae")];
    Vcvttph2dq  [AVX512FP16] [evex(Unary, "F3 MAP5 5B", "b16 sae").widens(2)];
    Vcvttph2udq [AVX512FP16] [evex(Unary, "MAP5 78", "b16 sae").widens(2)];
    Vcvttph2qq  [AVX512FP16] [evex(Unary, "66 MAP5 7A", "b16 sae").widens(4)];
    Vcvttph2uqq [AVX512FP16] [evex(Unary, "66 MAP5 78", "b16 sae").widens(4)];
    Vcvtw2ph    [AVX512FP16] [evex(Unary, "F3 MAP5 7D", "b16 er")];
    Vcvtuw2ph   [AVX512FP16] [evex(Unary, "F2 MAP5 7D", "b16 er")];
    Vcvtdq2ph   [AVX512FP16] [evex(Unary, "MAP5 5B", "b32 er").narrows(2)];
    Vcvtudq2ph  [AVX512FP16] [evex(Unary, "F2 MAP5 7A", "b32 er").narrows(2)];
    Vcvtqq2ph   [AVX512FP16] [evex(Unary, "W MAP5 5B", "b64 er").narrows(4)];
    Vcvtuqq2ph  [AVX512FP16] [evex(Unary, "F2 W MAP5 7A", "b64 er").narrows(4)];
    Vcvtsi2sh   [AVX512FP16] [evex(Binary, "F3 MAP5 2A", "nomask er").is(P::ONLY_128).general_source()];
    Vcvtusi2sh  [AVX512FP16] [evex(Binary, "F3 MAP5 7B", "nomask er").is(P::ONLY_128).general_source()];
    Vcvtsh2si   [AVX512FP16] [evex(Unary, "F3 MAP5 2D", "nomask er").scalar(2).general_result()];
    Vcvtsh2usi  [AVX512FP16] [evex(Unary, "F3 MAP5 79", "nomask er").scalar(2).general_result()];
    Vcvttsh2si  [AVX512FP16] [evex(Unary, "F3 MAP5 2C", "nomask sae").scalar(2).general_result()];
    Vcvttsh2usi [AVX512FP16] [evex(Unary, "F3 MAP5 78", "nomask sae").scalar(2).general_result()];

    // AVX10.2: arithmetic on `bfloat`.
    Vaddbf16 Vmulbf16 [AVX10_2] and_next(evex(Commutative, "66 MAP5 58", "b16"));
    Vsubbf16 Vminbf16 [AVX10_2] and_next(evex(Binary, "66 MAP5 5C", "b16"));
    Vdivbf16 Vmaxbf16 [AVX10_2] and_next(evex(Binary, "66 MAP5 5E", "b16"));
    Vsqrtbf16         [AVX10_2] [evex(Unary, "66 MAP5 51", "b16")];
    Vfmadd213bf16     [AVX10_2] [evex(Ternary, "MAP6 A8", "b16")];
    Vscalefbf16       [AVX10_2] [evex(Binary, "MAP6 2C", "b16")];
    Vgetexpbf16       [AVX10_2] [evex(Unary, "MAP6 42", "b16")];
    Vrcpbf16          [AVX10_2] [evex(Unary, "MAP6 4C", "b16")];
    Vrsqrtbf16        [AVX10_2] [evex(Unary, "MAP6 4E", "b16")];
    Vgetmantbf16      [AVX10_2] [evex(Unary, "F2 0F3A 26 ib", "b16")];
    Vreducebf16       [AVX10_2] [evex(Unary, "F2 0F3A 56 ib", "b16")];
    Vrndscalebf16     [AVX10_2] [evex(Unary, "F2 0F3A 08 ib", "b16")];
    Vcmpbf16          [AVX10_2] [evex(ToMask, "F2 0F3A C2 ib", "b16")];
    Vfpclassbf16      [AVX10_2] [evex(UnaryToMask, "F2 0F3A 66 ib", "b16")];
    Vcomisbf16        [AVX10_2] [evex(ToFlags, "66 MAP5 2F", "nomask").scalar(2)];

    // AVX10.2: conversions to and from 8-bit floats.
    Vcvtph2bf8      [AVX10_2] [evex(Unary, "F3 0F38 74", "b16").narrows(2)];
    Vcvtph2bf8s     [AVX10_2] [evex(Unary, "F3 MAP5 74", "b16").narrows(2)];
    Vcvtph2hf8      [AVX10_2] [evex(Unary, "F3 MAP5 18", "b16").narrows(2)];
    Vcvtph2hf8s     [AVX10_2] [evex(Unary, "F3 MAP5 1B", "b16").narrows(2)];
    Vcvtbiasph2bf8  [AVX10_2] [evex(Binary, "0F38 74", "b16").narrows(2)];
    Vcvtbiasph2bf8s [AVX10_2] [evex(Binary, "MAP5 74", "b16").narrows(2)];
    Vcvtbiasph2hf8  [AVX10_2] [evex(Binary, "MAP5 18", "b16").narrows(2)];
    Vcvtbiasph2hf8s [AVX10_2] [evex(Binary, "MAP5 1B", "b16").narrows(2)];
    Vcvt2ph2bf8     [AVX10_2] [evex(Binary, "F2 0F38 74", "b16")];
    Vcvt2ph2bf8s    [AVX10_2] [evex(Binary, "F2 MAP5 74", "b16")];
    Vcvt2ph2hf8     [AVX10_2] [evex(Binary, "F2 MAP5 18", "b16")];
    Vcvt2ph2hf8s    [AVX10_2] [evex(Binary, "F2 MAP5 1B", "b16")];
    Vcvthf82ph      [AVX10_2] [evex(Unary, "F2 MAP5 1E", "").widens(2)];

    // AVX10.2: conversions that saturate.
    Vcvttbf162ibs Vcvtbf162ibs   [AVX10_2] and_next(evex(Unary, "F2 MAP5 68", "b16"));
    Vcvttbf162iubs Vcvtbf162iubs [AVX10_2] and_next(evex(Unary, "F2 MAP5 6A", "b16"));
    Vcvttph2ibs Vcvtph2ibs       [AVX10_2] [evex(Unary, "MAP5 68", "b16 sae"), evex(Unary, "MAP5 69", "b16 er")];
    Vcvttph2iubs Vcvtph2iubs     [AVX10_2] [evex(Unary, "MAP5 6A", "b16 sae"), evex(Unary, "MAP5 6B", "b16 er")];
    Vcvttps2ibs Vcvtps2ibs       [AVX10_2] [evex(Unary, "66 MAP5 68", "b32 sae"), evex(Unary, "66 MAP5 69", "b32 er")];
    Vcvttps2iubs Vcvtps2iubs     [AVX10_2] [evex(Unary, "66 MAP5 6A", "b32 sae"), evex(Unary, "66 MAP5 6B", "b32 er")];
    Vcvttps2udqs Vcvttps2dqs     [AVX10_2] and_next(evex(Unary, "MAP5 6C", "b32 sae"));
    Vcvttpd2udqs Vcvttpd2dqs     [AVX10_2] and_next(evex(Unary, "W MAP5 6C", "b64 sae").narrows(2));
    Vcvttps2uqqs Vcvttps2qqs     [AVX10_2] and_next(evex(Unary, "66 MAP5 6C", "b32 sae").widens(2));
    Vcvttpd2uqqs Vcvttpd2qqs     [AVX10_2] and_next(evex(Unary, "66 W MAP5 6C", "b64 sae"));
    Vcvttss2usis Vcvttss2sis     [AVX10_2] and_next(evex(Unary, "F3 MAP5 6C", "nomask sae").scalar(4).general_result());
    Vcvttsd2usis Vcvttsd2sis     [AVX10_2] and_next(evex(Unary, "F2 MAP5 6C", "nomask sae").scalar(8).general_result());

    // AVX10.2: dot products.
    VpdpbssdEvex VpdpbssdsEvex [AVX10_2] and_next(evex(Ternary, "F2 0F38 50", "b32").is(P::EXPLICIT_EVEX));
    VpdpbsudEvex VpdpbsudsEvex [AVX10_2] and_next(evex(Ternary, "F3 0F38 50", "b32").is(P::EXPLICIT_EVEX));
    VpdpbuudEvex VpdpbuudsEvex [AVX10_2] and_next(evex(Ternary, "0F38 50", "b32").is(P::EXPLICIT_EVEX));
    VpdpwsudEvex VpdpwsudsEvex [AVX10_2] and_next(evex(Ternary, "F3 0F38 D2", "b32").is(P::EXPLICIT_EVEX));
    VpdpwusdEvex VpdpwusdsEvex [AVX10_2] and_next(evex(Ternary, "66 0F38 D2", "b32").is(P::EXPLICIT_EVEX));
    VpdpwuudEvex VpdpwuudsEvex [AVX10_2] and_next(evex(Ternary, "0F38 D2", "b32").is(P::EXPLICIT_EVEX));

    // The rest of AVX10.2.
    Vminmaxps Vminmaxpd Vminmaxss Vminmaxsd [AVX10_2] floats(evex(Binary, "66 0F3A 52 ib", "b32 sae"));
    Vminmaxph Vminmaxsh                     [AVX10_2] and_scalar(evex(Binary, "0F3A 52 ib", "b16 sae"));
    Vminmaxbf16                             [AVX10_2] [evex(Binary, "F2 0F3A 52 ib", "b16")];
    Vcvt2ps2phx                             [AVX10_2] [evex(Binary, "66 0F38 67", "b32 er")];
    Vdpphps                                 [AVX10_2] [evex(Ternary, "0F38 52", "b32")];
    VmpsadbwEvex                            [AVX10_2] [evex(Binary, "F3 0F3A 42 ib", "").is(P::ONLY_512)];
}}}}
