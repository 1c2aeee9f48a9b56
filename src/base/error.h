/* Failures carry a status and a message; only main prints them. */
#ifndef TGEN_BASE_ERROR_H
#define TGEN_BASE_ERROR_H

#include "tgen.h"

__attribute__((format(printf, 2, 3))) void tgen_error_set(tgen_error *err, const char *format, ...);

/* Puts "TEXT: " in front of the message that is already there. */
__attribute__((format(printf, 2, 3))) void tgen_error_prefix(tgen_error *err, const char *format,
                                                             ...);

/* Each sets the message and yields its status. Macros, so that static analysis sees the status. */
#define tgen_refuse(err, ...) (tgen_error_set(err, __VA_ARGS__), TGEN_BAD_REQUEST)
#define tgen_fail(err, ...) (tgen_error_set(err, __VA_ARGS__), TGEN_SYSTEM_FAILED)
#define tgen_damaged(err, ...) (tgen_error_set(err, __VA_ARGS__), TGEN_DATA_DIFFER)
#define tgen_no_memory(err) tgen_fail(err, "out of memory")

#endif
