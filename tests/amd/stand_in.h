/* What a test can ask of the stand-in for HIP's runtime.
 *
 * It also reads TGEN_WRONG_KERNELS, a regular expression: kernels whose mangled names hold a match
 * get the lowest bit wrong in all that they store, or in stores of up to TGEN_WRONG_BYTES. */
#ifndef TGEN_TESTS_AMD_STAND_IN_H
#define TGEN_TESTS_AMD_STAND_IN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#else
/* HIP's, whose header is not for C11. */
int hipMalloc(void **memory, size_t size);
int hipFree(void *memory);
#endif

size_t stand_in_kernel_count(void);
const char *stand_in_kernel_name(size_t kernel);
size_t stand_in_launches(size_t kernel);

/* The calls so far that allocate, free or wait, which a graph's capture forbids. */
size_t stand_in_blocking_calls(void);

/* The vector instructions so far, each counted once for every lane of its wave. */
size_t stand_in_lane_instructions(void);

/* Decodes every instruction of every kernel, reached or not, and counts them. */
size_t stand_in_decode_all(void);

#ifdef __cplusplus
}
#endif
#endif
