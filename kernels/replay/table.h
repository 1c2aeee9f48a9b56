/* The steps that replay other libraries, in the columns of steps/table.h. Their words come from
 * the program's engine. */
#ifndef TGEN_KERNELS_REPLAY_TABLE_H
#define TGEN_KERNELS_REPLAY_TABLE_H

/* clang-format off */
#define TGEN_REPLAY_STEPS(X)                                          \
    /* ck.h */                                                        \
    X(ck_int,             1, 1, uint64_t, uint64_t, 1, ONCE)          \
    X(ck_uniform,         1, 1, float,    float,    1, ONCE)          \
    X(ck_normal,          1, 2, float,    float,    1, ONCE)          \
    X(ck_normal_pair,     2, 2, float,    float,    2, ONCE)          \
    X(ck_angle,           1, 1, float,    float,    1, ONCE)          \
    X(ck_wave,            1, 0, float,    float,    1, ONCE)          \
    X(ck_encode,          1, 0, float,    uint8_t,  1, ONCE)          \
    X(ck_input,           1, 0, double,   float,    1, ONCE)          \
    X(ck_dither,          1, 0, float,    uint8_t,  1, ONCE)          \
    X(ck_decode,          1, 0, uint8_t,  float,    1, ONCE)          \
    /* rocrand.h */                                                   \
    X(roc_uniform_f32,    1, 1, float,    float,    1, ONCE)          \
    X(roc_uniform_f64,    1, 2, double,   double,   1, ONCE)          \
    X(roc_normal_f32,     2, 2, float,    float,    2, ONCE)          \
    X(roc_normal_f64,     2, 4, double,   double,   2, ONCE)          \
    X(curand_uniform_f64, 1, 2, double,   double,   1, ONCE)          \
    X(mrg_bits,           1, 1, uint32_t, uint32_t, 1, ONCE)          \
    X(mrg_uniform_f32,    1, 1, float,    float,    1, ONCE)          \
    X(mrg_uniform_f64,    1, 1, double,   double,   1, ONCE)          \
    X(mrg_normal_f32,     2, 2, float,    float,    2, ONCE)          \
    X(mrg_normal_f64,     2, 2, double,   double,   2, ONCE)
/* clang-format on */

#endif
