# The tgen-mpi program. All but main() is in tgen_program, so that unit tests can link it.
find_package(MPI 3.0 REQUIRED COMPONENTS C)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
if(NOT HDF5_IS_PARALLEL AND NOT HDF5_PROVIDES_PARALLEL)
    message(FATAL_ERROR "The HDF5 in ${HDF5_INCLUDE_DIRS} was built without MPI. Load a parallel "
                        "one or set HDF5_ROOT; -DTGEN_PROGRAM=OFF builds libtgen alone.")
endif()
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)

file(CONFIGURE OUTPUT program.c CONTENT "#include \"tgen.h\"\n")
add_library(tgen_program STATIC ${PROJECT_BINARY_DIR}/program.c)
tgen_add_folders(tgen_program io src/cli src/run src/commands src/dataset src/info)
target_link_libraries(tgen_program PUBLIC tgen_core MPI::MPI_C HDF5::HDF5 PkgConfig::png
                      PkgConfig::archive Threads::Threads)

file(GLOB main CONFIGURE_DEPENDS src/main.c)
if(main)
    add_executable(tgen-mpi src/main.c)
    target_link_libraries(tgen-mpi PRIVATE tgen_program)
endif()
