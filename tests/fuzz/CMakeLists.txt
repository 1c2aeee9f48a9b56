# The fuzzers: a project of its own, since all that they link is built by clang, with coverage.
cmake_minimum_required(VERSION 3.20)
project(tgen-fuzz LANGUAGES C)

set(sanitizers address,undefined)
add_compile_options(-g -fsanitize=fuzzer-no-link,${sanitizers} -fno-sanitize-recover=all)
# The kernels are checked too, but counting their branches would only slow the search.
file(CONFIGURE OUTPUT uncounted.txt CONTENT "src:*/kernels/*\n")
add_compile_options(-fsanitize-coverage-ignorelist=${PROJECT_BINARY_DIR}/uncounted.txt
                    -Wno-pass-failed)
set(sanitized_loops -O1 -g1)
add_subdirectory(../.. tgen EXCLUDE_FROM_ALL)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
    cmake_path(GET source STEM target)
    add_executable(${target} ${source} check.c)
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_include_directories(${target} PRIVATE ../.. ../../src ../../src/include)
    target_link_libraries(${target} PRIVATE tgen_program)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer,${sanitizers})
endforeach()
