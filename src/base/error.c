#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void tgen_error_set(tgen_error *err, const char *format, ...) {
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void tgen_error_prefix(tgen_error *err, const char *format, ...) {
    if (!err)
        return;
    tgen_error prefix, cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(prefix.message, sizeof prefix.message, format, args);
    va_end(args);
    tgen_error_set(err, "%s: %s", prefix.message, cause.message);
}
