/* An open GPU: its streams and memory, and the loaded program's copy there. */
#ifndef TGEN_KERNELS_GPU_STATE_H
#define TGEN_KERNELS_GPU_STATE_H

#include "kernels/gpu/gpu.h"
#include "kernels/gpu/runtime.h"

struct device_buffer {
    uint8_t *bytes;
    size_t size;
};

/* Fills for the host alternate between two of these, so one copies while the other computes. */
struct channel {
    hipStream_t stream;
    device_buffer stage;
    uint64_t *digest;
};

struct tgen_gpu {
    int device;
    char name[320];
    hipError_t failure; /* the first since the current call began; nothing is launched after it */

    channel channels[2];
    device_buffer digests;
    uint64_t *host_digests; /* pinned */
    device_buffer checking; /* for check_kernels.h */

    const tgen_program *loaded;
    bool uploaded, general_only;
    tgen_program program; /* with its tables' addresses on the device */
    device_buffer tables; /* `program` itself, then those tables */
    device_buffer words, halo;
    hipEvent_t idle; /* those three buffers are free for any stream after this */
};

static bool check(tgen_gpu *gpu, hipError_t result) {
    if (gpu->failure == hipSuccess)
        gpu->failure = result;
    return gpu->failure == hipSuccess;
}

/* Growing loses the contents. Freeing waits for the work that still uses them. */
static bool reserve(tgen_gpu *gpu, device_buffer *buffer, size_t size) {
    if (size > buffer->size) {
        check(gpu, hipFree(buffer->bytes));
        *buffer = {};
        if (check(gpu, hipMalloc((void **)&buffer->bytes, size)))
            buffer->size = size;
    }
    return gpu->failure == hipSuccess;
}

template <typename Kernel, typename... Arguments>
static void launch(tgen_gpu *gpu, Kernel kernel, uint64_t threads, size_t shared_bytes,
                   hipStream_t stream, Arguments... arguments) {
    if (gpu->failure != hipSuccess)
        return;
    kernel<<<(uint32_t)((threads + THREADS - 1) / THREADS), THREADS, shared_bytes, stream>>>(
        arguments...);
    check(gpu, hipGetLastError());
}

/* One call of the C interface. The caller's current device is its own again afterwards. */
class gpu_call {
    tgen_gpu *gpu;
    int previous = -1;

  public:
    explicit gpu_call(tgen_gpu *opened) : gpu(opened) {
        gpu->failure = hipSuccess;
        if (check(gpu, hipGetDevice(&previous)))
            check(gpu, hipSetDevice(gpu->device));
    }

    ~gpu_call() {
        if (previous >= 0 && previous != gpu->device)
            (void)hipSetDevice(previous);
    }

    tgen_status status(tgen_error *err) const {
        if (gpu->failure == hipSuccess)
            return TGEN_OK;
        gpu->uploaded = false;
        (void)hipGetLastError(); /* or the next launch would report it again */
        return tgen_fail(err, "%s: %s", gpu->name, hipGetErrorString(gpu->failure));
    }
};

/* Queues the copying of the loaded program and its tables, unless that is done. */
static void upload(tgen_gpu *gpu, hipStream_t stream) {
    if (gpu->uploaded)
        return;
    auto padded = [](size_t size) { return (size + 255) / 256 * 256; };
    tgen_program &program = gpu->program = *gpu->loaded;
    size_t used = padded(sizeof program), size = used + padded(program.engine.table_bytes);
    for (int i = 0; i < program.count; i++)
        size += padded(program.steps[i].table_bytes);
    if (!reserve(gpu, &gpu->tables, size))
        return;
    auto copy = [&](const void *table, size_t bytes) {
        uint8_t *to = gpu->tables.bytes + used;
        if (bytes > 0)
            check(gpu, hipMemcpyAsync(to, table, bytes, hipMemcpyHostToDevice, stream));
        used += padded(bytes);
        return to;
    };
    program.engine.table = (const uint32_t *)copy(program.engine.table, program.engine.table_bytes);
    for (int i = 0; i < program.count; i++)
        program.steps[i].table = copy(program.steps[i].table, program.steps[i].table_bytes);
    used = 0;
    copy(&program, sizeof program); /* from pageable memory, so it has been read on return */
    gpu->uploaded = true;
}

#endif
