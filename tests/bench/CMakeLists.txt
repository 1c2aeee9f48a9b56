# The benchmarks' C programs, as build/bench/NAME.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(rates rates.c)
target_link_libraries(rates PRIVATE tgen_core)

add_executable(plain_io plain_io.c)
target_link_libraries(plain_io PRIVATE MPI::MPI_C)

add_executable(plain_files plain_files.c)

add_executable(plain_philox plain_philox.c)
target_compile_options(plain_philox PRIVATE -O3)
