/* HIP's runtime, or the same names for CUDA's. */
#ifndef TGEN_KERNELS_GPU_RUNTIME_H
#define TGEN_KERNELS_GPU_RUNTIME_H

#ifdef __CUDACC__
#include <cuda_runtime.h>

#define TGEN_GPU_PLATFORM "cuda"
#define TGEN_SHUFFLE_XOR(value, mask) __shfl_xor_sync(0xffffffffU, value, mask)

#define TGEN_GENERAL_BLOCKS 4 /* at once on a multiprocessor, which limits its registers */

#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipDeviceProp_t cudaDeviceProp
#define hipError_t cudaError_t
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDefault cudaEventDefault
#define hipEventDestroy cudaEventDestroy
#define hipEventDisableTiming cudaEventDisableTiming
#define hipEventElapsedTime cudaEventElapsedTime
#define hipEventRecord cudaEventRecord
#define hipEventSynchronize cudaEventSynchronize
#define hipEvent_t cudaEvent_t
#define hipFree cudaFree
#define hipGetDevice cudaGetDevice
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipHostFree cudaFreeHost
#define hipHostMalloc cudaMallocHost
#define hipMalloc cudaMalloc
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemsetAsync cudaMemsetAsync
#define hipSetDevice cudaSetDevice
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess

/* A CUDA kernel must ask for more than 48 KiB of shared memory. */
#define TGEN_ALLOW_SHARED(kernel, bytes)                                                           \
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)

#else
#include <hip/hip_runtime.h>

#define TGEN_GPU_PLATFORM "hip"
#define TGEN_SHUFFLE_XOR(value, mask) __shfl_xor(value, mask)
#define TGEN_GENERAL_BLOCKS 2 /* more would spill registers to scratch memory */
#define TGEN_ALLOW_SHARED(kernel, bytes) hipSuccess
#endif

#define TGEN_DEVICE static __device__ inline __attribute__((always_inline))

/* The threads of every block. Shuffles stay within 32 of them, whatever the wave's size. */
enum { THREADS = 256 };

#endif
