/* What Debian 12's HIP 5.2 headers expect, and newer compilers and device libraries have dropped.
 */
#ifndef __AMDGCN_WAVEFRONT_SIZE
#if defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#include <hip/hip_runtime.h>

/* The kernels use it only in __syncthreads. */
extern "C" __device__ __attribute__((always_inline)) void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
