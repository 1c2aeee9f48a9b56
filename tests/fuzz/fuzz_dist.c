/* The flags that say what their values are, one a line. */
#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_flags(data, size,
                (const char *[]){"dist", "dtype", "engine", "dims", "round", "seed", "overflow",
                                 "store_as", "scale_round", "tensor_scale", NULL});
    return 0;
}
