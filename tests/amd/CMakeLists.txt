# The program and the kernels' tests again, on an interpreter of AMD's machine code: one folder in
# interpreted/ for each compiler and GPU. Part of a build with TGEN_AMD_DEVICE_LIBS set.
enable_language(CXX)
pkg_check_modules(msgpack REQUIRED IMPORTED_TARGET msgpack)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
find_library(TGEN_LLVM LLVM-22 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-Wall;-Wextra;-Werror")
add_library(hip_stand_in SHARED ${sources})
target_compile_features(hip_stand_in PRIVATE cxx_std_17)
target_compile_definitions(hip_stand_in PRIVATE __HIP_PLATFORM_AMD__)
target_compile_options(hip_stand_in PRIVATE -O2 -march=native -fvect-cost-model=cheap
                       -fno-math-errno -fno-trapping-math -fno-semantic-interposition)
target_link_libraries(hip_stand_in PRIVATE PkgConfig::msgpack ${TGEN_LLVM})

# tgen_compile_for(SOURCE OBJECT CLANG ARCH FLAGS...)
function(tgen_compile_for source object clang arch)
    tgen_compile_gpu(${source} ${object} clang++-${clang} ${ARGN} --offload-arch=${arch}
                     --rocm-path=/usr --rocm-device-lib-path=${TGEN_AMD_DEVICE_LIBS}
                     -include ${CMAKE_CURRENT_SOURCE_DIR}/old_headers.h)
endfunction()

function(tgen_place_interpreted target folder program)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program} LINKER_LANGUAGE C
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/interpreted/${folder})
endfunction()

# Linked before tgen_core, the object and the stand-in take the place of its kernels and of HIP.
function(tgen_add_interpreted clang arch)
    set(name clang${clang}-${arch})
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    tgen_compile_for(${gpu_source} ${object} ${clang} ${arch} ${amd_flags})
    add_custom_target(${name} DEPENDS ${object})
    foreach(program tgen-mpi test_backends test_kernels instructions)
        add_executable(${name}-${program} $<TARGET_OBJECTS:interpreted-${program}>)
        add_dependencies(${name}-${program} ${name})
        target_link_libraries(${name}-${program} PRIVATE ${object} hip_stand_in tgen_program
                              PkgConfig::cmocka stdc++)
        tgen_place_interpreted(${name}-${program} ${name} ${program})
    endforeach()
endfunction()

function(tgen_add_vectorised name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    tgen_compile_for(${CMAKE_CURRENT_SOURCE_DIR}/vectorised.hip ${object} 19 gfx942 ${ARGN})
    add_executable(${name} ${object})
    target_link_libraries(${name} PRIVATE hip_stand_in m)
    tgen_place_interpreted(${name} vectorised ${name})
endfunction()

foreach(source ../../src/main.c ../unit/test_backends.c test_kernels.c instructions.c)
    cmake_path(GET source STEM program)
    string(REPLACE main tgen-mpi program ${program})
    add_library(interpreted-${program} OBJECT ${source})
    target_link_libraries(interpreted-${program} PRIVATE tgen_program PkgConfig::cmocka)
endforeach()

tgen_add_interpreted(19 gfx942)
tgen_add_interpreted(22 gfx950)
tgen_add_interpreted(22 gfx1201)

tgen_add_vectorised(with_our_flags ${amd_flags})
list(REMOVE_ITEM amd_flags -fno-slp-vectorize)
tgen_add_vectorised(without_the_flag ${amd_flags})
