/* Draws for the host's own use, such as the lengths of a set's samples. */
#ifndef TGEN_KERNELS_DRAW_H
#define TGEN_KERNELS_DRAW_H

#include <stddef.h>
#include <stdint.h>

/* `count` draws, from number `first` on, of the f64 standard normal stream of a seed and key. */
void tgen_draw_normals(uint64_t seed, const char *key, uint64_t first, size_t count, double *out);

#endif
