target_sources(tgen_core PRIVATE kernels/gpu/absent.c)
