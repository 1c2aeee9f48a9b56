/* What the row of safetensors does for a folder. */
#ifndef TGEN_IO_FORMAT_SHARDED_H
#define TGEN_IO_FORMAT_SHARDED_H

#include "io/format/layout.h"

tgen_status tgen_sharded_lay_out(tgen_layout *layout, tgen_error *err);
void tgen_sharded_extent_at(const tgen_layout *layout, size_t part, uint64_t offset,
                            tgen_extent *extent);
void tgen_sharded_release(tgen_layout *layout);

#endif
