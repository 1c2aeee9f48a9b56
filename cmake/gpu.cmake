# The GPU back end: kernels/gpu/gpu.hip, built by hipcc or by nvcc, or a stand-in without either.
# Both are called by a custom command, since CMake's HIP language does not find Debian's ROCm.
set(TGEN_GPU_ARCHS "" CACHE STRING "GPUs to build for, such as gfx90a;gfx942 or 80;90")
find_program(TGEN_HIPCC hipcc HINTS ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
find_program(TGEN_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin)

string(TOLOWER "${TGEN_GPU}" platform)
if(platform STREQUAL "")
    if(TGEN_HIPCC AND (EXISTS /dev/kfd OR NOT TGEN_NVCC))
        set(platform hip)
    elseif(TGEN_NVCC)
        set(platform cuda)
    else()
        set(platform none)
    endif()
endif()
string(REPLACE "," ";" archs "${TGEN_GPU_ARCHS}")

set(gpu_source ${PROJECT_SOURCE_DIR}/kernels/gpu/gpu.hip)
set(gpu_object ${PROJECT_BINARY_DIR}/gpu.o)
set(gpu_flags -std=c++17 -O3 -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src
              -I${PROJECT_SOURCE_DIR}/src/include)
set(host_flags -fPIC -fvisibility=hidden -fno-exceptions -Wall -Wextra)
if(TGEN_WERROR)
    list(APPEND host_flags -Werror)
endif()

set(amd_flags ${gpu_flags} -x hip ${host_flags} -ffp-contract=off -fno-gpu-flush-denormals-to-zero
              -fhip-fp32-correctly-rounded-divide-sqrt -Wno-unused-command-line-argument)
# The SLP vectoriser of clang 19 and 20 (ROCm 6.4 and 7.0) drops bits of Philox's products.
list(APPEND amd_flags -fno-slp-vectorize)
list(APPEND amd_flags -Wno-pass-failed) # a loop around inline assembly may stay rolled

# tgen_compile_gpu(SOURCE OBJECT COMPILER FLAGS...)
function(tgen_compile_gpu source object)
    cmake_path(GET object STEM name)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
        COMMAND ${ARGN} -MD -MF ${object}.d -c ${source} -o ${object}
        COMMENT "Building the GPU kernels (${name})" VERBATIM)
endfunction()

if(platform STREQUAL "none")
    target_sources(tgen_core PRIVATE kernels/gpu/absent.c)
    message(STATUS "GPU back end: none")
    return()
elseif(platform STREQUAL "hip" AND TGEN_HIPCC)
    set(gpu_compiler ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${TGEN_HIPCC})
    if(NOT archs) # the data-centre GPUs that this compiler knows
        foreach(arch gfx90a gfx942 gfx950)
            execute_process(COMMAND ${gpu_compiler} --offload-arch=${arch} -E -x hip /dev/null
                            RESULT_VARIABLE unknown OUTPUT_QUIET ERROR_QUIET)
            if(arch STREQUAL "gfx90a" OR NOT unknown)
                list(APPEND archs ${arch})
            endif()
        endforeach()
    endif()
    set(gpu_flags ${amd_flags})
    list(TRANSFORM archs PREPEND --offload-arch= OUTPUT_VARIABLE arch_flags)
    cmake_path(GET TGEN_HIPCC PARENT_PATH hip_programs)
    find_library(TGEN_AMDHIP amdhip64 HINTS ${hip_programs}/../lib REQUIRED)
    target_link_libraries(tgen_core PUBLIC ${TGEN_AMDHIP} stdc++)
elseif(platform STREQUAL "cuda" AND TGEN_NVCC)
    set(gpu_compiler ${TGEN_NVCC})
    if(NOT archs)
        set(archs 80 90)
    endif()
    list(TRANSFORM archs REPLACE "^sm_" "")
    list(APPEND host_flags -Wno-unknown-pragmas) # the host compiler sees nvcc's own
    list(TRANSFORM host_flags PREPEND -Xcompiler=)
    list(APPEND gpu_flags -x cu ${host_flags} -fmad=false -ftz=false -prec-div=true -prec-sqrt=true)
    if(TGEN_WERROR)
        list(APPEND gpu_flags -Werror=all-warnings)
    endif()
    list(TRANSFORM archs REPLACE "^.+$" "-gencode=arch=compute_\\0,code=sm_\\0"
         OUTPUT_VARIABLE arch_flags)
    list(GET archs -1 last) # its PTX serves newer GPUs
    list(APPEND arch_flags -gencode=arch=compute_${last},code=compute_${last} --threads=2)
    set(CUDAToolkit_NVCC_EXECUTABLE ${TGEN_NVCC} CACHE FILEPATH "")
    find_package(CUDAToolkit REQUIRED)
    target_link_libraries(tgen_core PUBLIC CUDA::cudart_static stdc++)
else()
    message(FATAL_ERROR "TGEN_GPU is '${TGEN_GPU}'. It can be hip, which needs hipcc on the PATH; "
                        "cuda, which needs nvcc; or none.")
endif()

message(STATUS "GPU back end: ${platform}, for ${archs}")
tgen_compile_gpu(${gpu_source} ${gpu_object} ${gpu_compiler} ${gpu_flags} ${arch_flags})
target_sources(tgen_core PRIVATE ${gpu_object})
