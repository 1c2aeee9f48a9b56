/* HIP's runtime for one interpreted GPU. Each call has done its work by the time it returns. */
#include "stand_in.h"

#include "code.h"

#include <chrono>
#include <cstdio>
#include <hip/hip_runtime_api.h>
#include <mutex>
#include <regex.h>
#include <utility>

enum { MOST_THREADS = 1024, MOST_SHARED_BYTES = 64 << 10 };

struct Registered {
    const void *stub;
    const char *name;
    size_t launches;
};

/* The program registers its kernels before this file's own variables would be constructed. */
static std::vector<Registered> &registered() {
    static std::vector<Registered> kernels;
    return kernels;
}

static const u8 *bundle;
static std::mutex turn;
static size_t blocking_calls;
static thread_local hipError_t last_error;

static Code &code() {
    static Code loaded(bundle);
    return loaded;
}

static hipError_t fail(hipError_t error) { return last_error = error; }

static hipError_t block() {
    std::lock_guard lock(turn);
    blocking_calls++;
    return hipSuccess;
}

static int spoilt_bytes(const char *name) {
    const char *pattern = getenv("TGEN_WRONG_KERNELS"), *most = getenv("TGEN_WRONG_BYTES");
    regex_t compiled;
    if (!pattern)
        return 0;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        stop("TGEN_WRONG_KERNELS is no regular expression");
    bool matches = regexec(&compiled, name, 0, nullptr, 0) == 0;
    regfree(&compiled);
    return !matches ? 0 : most ? atoi(most) : INT32_MAX;
}

size_t stand_in_kernel_count() { return registered().size(); }
const char *stand_in_kernel_name(size_t kernel) { return registered().at(kernel).name; }
size_t stand_in_launches(size_t kernel) { return registered().at(kernel).launches; }
size_t stand_in_lane_instructions() { return lane_instructions; }
size_t stand_in_blocking_calls() { return blocking_calls; }

size_t stand_in_decode_all() {
    size_t count = 0;
    for (const auto &[name, kernel] : code().kernels)
        for (u64 at = kernel.entry; at < kernel.entry + kernel.size; at += code().at(at).size)
            count++;
    return count;
}

struct ihipStream_t {};

struct ihipEvent_t {
    std::chrono::steady_clock::time_point recorded;
};

static thread_local struct {
    dim3 blocks, threads;
    size_t shared_bytes;
    hipStream_t stream;
} configuration;

extern "C" {

/* What the compiler's own code calls. */

void **__hipRegisterFatBinary(const u8 *const wrapper[]) {
    bundle = wrapper[1];
    return (void **)&bundle;
}

void __hipUnregisterFatBinary(void **) {}

void __hipRegisterFunction(void **, const void *stub, char *, const char *name, ...) {
    registered().push_back({stub, name, 0});
}

hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                      hipStream_t stream) {
    configuration = {blocks, threads, shared_bytes, stream};
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared_bytes,
                                     hipStream_t *stream) {
    *blocks = configuration.blocks;
    *threads = configuration.threads;
    *shared_bytes = configuration.shared_bytes;
    *stream = configuration.stream;
    return hipSuccess;
}

hipError_t hipLaunchKernel(const void *stub, dim3 blocks, dim3 threads, void **arguments,
                           size_t shared_bytes, hipStream_t) {
    std::lock_guard lock(turn);
    if (blocks.y * blocks.z * threads.y * threads.z != 1)
        stop("only launches in one dimension are modelled");
    u64 total = (u64)blocks.x * threads.x;
    if (total == 0 || total > UINT32_MAX || threads.x > MOST_THREADS ||
        shared_bytes > MOST_SHARED_BYTES)
        return fail(hipErrorInvalidConfiguration);
    for (Registered &kernel : registered())
        if (kernel.stub == stub) {
            kernel.launches++;
            run(code(), {code().kernels.at(kernel.name), blocks.x, threads.x, (u32)shared_bytes,
                         arguments, spoilt_bytes(kernel.name)});
            return hipSuccess;
        }
    return fail(hipErrorInvalidDeviceFunction);
}

hipError_t hipFuncGetAttributes(hipFuncAttributes *attributes, const void *) {
    *attributes = {};
    return hipSuccess;
}

/* The device. */

hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
    *device = 0;
    return hipSuccess;
}

hipError_t hipSetDevice(int device) { return device ? fail(hipErrorInvalidDevice) : hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
    std::lock_guard lock(turn);
    *properties = {};
    properties->multiProcessorCount = 1;
    snprintf(properties->name, sizeof properties->name, "interpreted %s", code().gpu.c_str());
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", code().gpu.c_str());
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *id, int size, int) {
    snprintf(id, size, "0000:00:00.0");
    return hipSuccess;
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char *hipGetErrorString(hipError_t error) {
    static thread_local char text[32];
    snprintf(text, sizeof text, "HIP error %d", error);
    return text;
}

/* Memory. */

hipError_t hipMalloc(void **memory, size_t size) {
    std::lock_guard lock(turn);
    blocking_calls++;
    *memory = allocate(size);
    return *memory ? hipSuccess : fail(hipErrorOutOfMemory);
}

hipError_t hipFree(void *memory) {
    std::lock_guard lock(turn);
    blocking_calls++;
    release(memory);
    return hipSuccess;
}

hipError_t hipHostMalloc(void **memory, size_t size, unsigned) { return hipMalloc(memory, size); }
hipError_t hipHostFree(void *memory) { return hipFree(memory); }

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t) {
    std::lock_guard lock(turn);
    global_memory((u64)(kind == hipMemcpyHostToDevice ? to : from), size);
    memcpy(to, from, size);
    return hipSuccess;
}

hipError_t hipMemsetAsync(void *to, int value, size_t size, hipStream_t) {
    std::lock_guard lock(turn);
    memset(global_memory((u64)to, size), value, size);
    return hipSuccess;
}

/* Streams and events. */

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) {
    *stream = new ihipStream_t;
    return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    delete stream;
    return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
    *event = new ihipEvent_t;
    return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
    delete event;
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
    event->recorded = std::chrono::steady_clock::now();
    return hipSuccess;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end) {
    using Milliseconds = std::chrono::duration<float, std::milli>;
    *milliseconds = Milliseconds(end->recorded - start->recorded).count();
    return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) {
    *status = hipStreamCaptureStatusNone;
    return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *) { return hipSuccess; }
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t) { return block(); }
hipError_t hipEventSynchronize(hipEvent_t) { return block(); }
}
