/* 64-bit size arithmetic that cannot wrap unnoticed. */
#ifndef TGEN_BASE_SIZE_H
#define TGEN_BASE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

#define TGEN_MAX_BYTES (UINT64_C(1) << 63)
#define TGEN_COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* These three return false when the result would exceed TGEN_MAX_BYTES. */
static inline bool tgen_size_add(uint64_t a, uint64_t b, uint64_t *sum) {
    return !__builtin_add_overflow(a, b, sum) && *sum <= TGEN_MAX_BYTES;
}

static inline bool tgen_size_mul(uint64_t a, uint64_t b, uint64_t *product) {
    return !__builtin_mul_overflow(a, b, product) && *product <= TGEN_MAX_BYTES;
}

static inline bool tgen_size_round_up(uint64_t a, uint64_t unit, uint64_t *rounded) {
    return unit != 0 && tgen_size_add(a, (unit - a % unit) % unit, rounded);
}

static inline uint64_t tgen_ceil_div(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }
static inline uint64_t tgen_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t tgen_max(uint64_t a, uint64_t b) { return a > b ? a : b; }

static inline uint64_t tgen_gcd(uint64_t a, uint64_t b) { return b ? tgen_gcd(b, a % b) : a; }

/* Where share `index` of `shares` even shares of `total` begins. The first ones are the longer. */
static inline uint64_t tgen_share_start(uint64_t total, uint64_t shares, uint64_t index) {
    return total / shares * index + tgen_min(index, total % shares);
}

#endif
