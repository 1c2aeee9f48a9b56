/* Stands in for the GPU back end in a build without one: no GPU opens, so the rest is never used.
 */
#include "base/error.h"
#include "kernels/gpu/check.h"

static tgen_status absent(tgen_error *err) {
    return tgen_fail(err, "this build has no GPU back end (configure with -DTGEN_GPU=hip or cuda)");
}

const char *tgen_gpu_platform(void) { return "none"; }

int tgen_gpu_count(tgen_error *why) {
    absent(why);
    return 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */
tgen_status tgen_gpu_open(int device, tgen_gpu **gpu, tgen_error *err) { return absent(err); }
void tgen_gpu_close(tgen_gpu *gpu) {}
const char *tgen_gpu_name(const tgen_gpu *gpu) { return ""; }
void *tgen_gpu_own_stream(const tgen_gpu *gpu) { return NULL; }
void *tgen_gpu_alloc_host(tgen_gpu *gpu, size_t size) { return NULL; }
void tgen_gpu_free_host(tgen_gpu *gpu, void *buffer) {}

void tgen_gpu_load(tgen_gpu *gpu, const tgen_program *program) {}
int tgen_gpu_kernel_count(void) { return 0; }
const char *tgen_gpu_kernel_name(int kernel) { return ""; }
int tgen_gpu_kernel_of(const tgen_program *program, bool digest_only) { return TGEN_GPU_GENERAL; }
void tgen_gpu_use_general(tgen_gpu *gpu, bool only) {}

tgen_status tgen_gpu_fill(tgen_gpu *gpu, const tgen_span *span, void *out, void *stream,
                          tgen_error *err) {
    return absent(err);
}

bool tgen_gpu_gives_scales(const tgen_gpu *gpu, const tgen_span *span) { return false; }

tgen_status tgen_gpu_fill_scaled(tgen_gpu *gpu, const tgen_span *span, void *codes, void *scales,
                                 void *stream, tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_fill_host(tgen_gpu *gpu, const tgen_span *span, void *out, uint64_t *digest,
                               tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_probe(tgen_gpu *gpu, tgen_probe probe, const tgen_span *span, int count,
                           double *seconds, tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_check_start(tgen_gpu *gpu, tgen_gpu_check *job, size_t stage_bytes,
                                 tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_check_stage(tgen_gpu *gpu, const tgen_gpu_check *job, uint64_t offset,
                                 uint64_t size, tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_check_tiles(tgen_gpu *gpu, const tgen_gpu_check *job, uint64_t offset,
                                 const tgen_program *program, uint64_t first_tile, uint64_t tiles,
                                 tgen_error *err) {
    return absent(err);
}

tgen_status tgen_gpu_read(tgen_gpu *gpu, void *out, const void *data, size_t size, void *stream,
                          tgen_error *err) {
    return absent(err);
}
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
