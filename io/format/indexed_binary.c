/* DLIO's indexed binary: an array's bytes, and two files with each row's offset and size as u64. */
#include "io/format/npy.h"
#include "io/format/rows.h"

enum { DATA, OFFSETS, SIZES, ENTRY = 8 };

static tgen_status lay_out(tgen_layout *layout, tgen_error *err) {
    uint64_t size = 0;
    tgen_status status = tgen_one_each_lay_out(layout, NULL, err);
    if (status == TGEN_OK)
        status = tgen_rows_check(&layout->output, INT64_MAX, err);
    if (status == TGEN_OK && !tgen_size_mul(tgen_row_count(&layout->output), ENTRY, &size))
        size = UINT64_MAX;
    if (status == TGEN_OK)
        status = tgen_layout_add(layout, size, err, ".off.idx");
    return status == TGEN_OK ? tgen_layout_add(layout, size, err, ".sz.idx") : status;
}

static void extent_at(const tgen_layout *layout, size_t part, uint64_t offset,
                      tgen_extent *extent) {
    if (part == DATA) {
        tgen_one_each_extent_at(layout, part, offset, extent);
        return;
    }
    uint64_t row_bytes = layout->parts[DATA].size / tgen_row_count(&layout->output);
    uint64_t step = part == OFFSETS ? row_bytes : 0;
    unsigned char *at = extent->room;
    extent->bytes = at;
    extent->begin = offset - offset % TGEN_EXTENT_ROOM;
    extent->size = tgen_min(TGEN_EXTENT_ROOM, layout->parts[part].size - extent->begin);
    uint64_t value = part == OFFSETS ? extent->begin / ENTRY * row_bytes : row_bytes;
    for (uint64_t left = extent->size / ENTRY; left > 0; left--, value += step)
        at = tgen_put_le(at, value, ENTRY);
}

/* The two differ only in how DLIO reads them. */
const tgen_format tgen_indexed_binary = {.name = "indexed_binary",
                                         .extensions = "indexed_binary",
                                         .lay_out = lay_out,
                                         .extent_at = extent_at};
const tgen_format tgen_mmap_indexed_binary = {.name = "mmap_indexed_binary",
                                              .extensions = "mmap_indexed_binary",
                                              .lay_out = lay_out,
                                              .extent_at = extent_at};
