# An application's own project, which knows libtgen only as an installed package.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)
find_package(tgen 1.0 REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

configure_file(shard.c shard.cpp COPYONLY)
add_executable(shard_c shard.c)
add_executable(shard_cxx ${PROJECT_BINARY_DIR}/shard.cpp)
target_link_libraries(shard_c PRIVATE tgen::tgen)
target_link_libraries(shard_cxx PRIVATE tgen::tgen)
