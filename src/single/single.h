/* A recipe's arrays as one output: a file, a folder with one record, a stream, or only a digest. */
#ifndef TGEN_SINGLE_SINGLE_H
#define TGEN_SINGLE_SINGLE_H

#include "run/target.h"

extern const tgen_generate_kind tgen_single_generate;
extern const tgen_verify_kind tgen_single_verify;

#endif
