/* The flags that say which elements there are, one a line. */
#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_flags(data, size, (const char *[]){"dims", "slice", "dtype", "name", "key", NULL});
    return 0;
}
