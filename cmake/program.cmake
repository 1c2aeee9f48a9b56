# The tgen-mpi program. All but main() is in tgen_program, so that unit tests can link it.
find_package(MPI 3.0 REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
# FindHDF5's own answer is wrong for HDF5 2, so ask the header, and again at each configuring.
include(CheckSymbolExists)
unset(TGEN_HDF5_PARALLEL CACHE)
set(CMAKE_REQUIRED_LIBRARIES HDF5::HDF5)
check_symbol_exists(H5_HAVE_PARALLEL H5pubconf.h TGEN_HDF5_PARALLEL)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT TGEN_HDF5_PARALLEL)
    message(FATAL_ERROR "The HDF5 in ${HDF5_INCLUDE_DIRS} was built without MPI. Load a parallel "
                        "one or set HDF5_ROOT; -DTGEN_PROGRAM=OFF builds libtgen alone.")
endif()
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

add_library(tgen_program STATIC)
tgen_add_folders(tgen_program src/parallel io/transport io/format io/output src/run src/single
                 src/dataset src/foreign src/info src/cli src/commands)
target_link_libraries(tgen_program PUBLIC tgen_core MPI::MPI_C HDF5::HDF5 PkgConfig::png
                      PkgConfig::archive PkgConfig::zlib PkgConfig::isal Threads::Threads)
include(${CMAKE_CURRENT_LIST_DIR}/s3.cmake)

add_executable(tgen-mpi src/main.c)
target_link_libraries(tgen-mpi PRIVATE tgen_program)
