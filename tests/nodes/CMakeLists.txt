# The shared folder of the test nodes. Without FUSE, the tests that need them are skipped.
pkg_check_modules(fuse IMPORTED_TARGET fuse3)
if(fuse_FOUND)
    add_executable(cachefs cachefs.c)
    target_compile_options(cachefs PRIVATE -Wno-unused-parameter -fno-sanitize=all)
    target_link_libraries(cachefs PRIVATE PkgConfig::fuse Threads::Threads)
endif()
