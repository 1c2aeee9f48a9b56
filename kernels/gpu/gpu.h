/* The GPU back end's C interface. A build without one has absent.c in its place. */
#ifndef TGEN_KERNELS_GPU_GPU_H
#define TGEN_KERNELS_GPU_GPU_H

#include "kernels/program.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "base/error.h"
#include "library/context.h"

typedef struct tgen_gpu tgen_gpu;

tgen_status tgen_gpu_open(int device, tgen_gpu **gpu, tgen_error *err);
void tgen_gpu_close(tgen_gpu *gpu);
const char *tgen_gpu_name(const tgen_gpu *gpu);

/* Makes a program the one that later fills run. It must stay unchanged until the next is loaded. */
void tgen_gpu_load(tgen_gpu *gpu, const tgen_program *program);

/* Queues the filling of device memory on the caller's stream. */
tgen_status tgen_gpu_fill(tgen_gpu *gpu, const tgen_span *span, void *out, void *stream,
                          tgen_error *err);

/* Writes the span to host memory and adds its digest to `digest`. Either may be NULL. */
tgen_status tgen_gpu_fill_host(tgen_gpu *gpu, const tgen_span *span, void *out, uint64_t *digest,
                               tgen_error *err);

/* Pinned host memory. */
void *tgen_gpu_alloc_host(tgen_gpu *gpu, size_t size);
void tgen_gpu_free_host(tgen_gpu *gpu, void *buffer);

/* Times a probe `count` times over the span's size; TGEN_PROBE_FILL runs the loaded program. */
tgen_status tgen_gpu_probe(tgen_gpu *gpu, tgen_probe probe, const tgen_span *span, int count,
                           double *seconds, tgen_error *err);

#ifdef __cplusplus
}
#endif
#endif
