/* Where an HDF5 file's arrays and chunks lie, as a reader would find them. */
#include "io/format/hdf5_support.h"
#include "parallel/world.h"

#include <stdlib.h>

/* A contiguous array, or a chunk. */
typedef struct {
    uint64_t offset, size, array, number;
} piece;

typedef struct {
    piece *pieces; /* in the file's order, once the map has ended */
    size_t count, room;
    uint64_t (*chunks)[TGEN_MAX_AXES]; /* by array, if any is chunked; zeros for the others */
    uint64_t largest;                  /* bytes of a chunked array */
} map;

static tgen_status add_piece(map *found, piece next, tgen_error *err) {
    if (found->count == found->room) {
        piece *more = realloc(found->pieces, (2 * found->room + 8) * sizeof *more);
        if (!more)
            return tgen_no_memory(err);
        found->pieces = more;
        found->room = 2 * found->room + 8;
    }
    found->pieces[found->count++] = next;
    return TGEN_OK;
}

/* The library's own queries walk the whole index for each chunk. So this reads each one's first
 * item, and watches where the library goes for it. */
static tgen_status map_chunks(map *found, const tgen_array *array, size_t index, hid_t dataset,
                              tgen_error *err) {
    const uint64_t *shape = found->chunks[index];
    piece next = {.size = array->item_bytes, .array = index};
    uint64_t count = 1;
    for (int axis = 0; axis < array->ndim; axis++) {
        next.size *= shape[axis];
        count *= tgen_ceil_div(array->shape[axis], shape[axis]);
    }
    hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset), one = H5Screate(H5S_SCALAR);
    bool sound = H5Dget_storage_size(dataset) == count * next.size;
    tgen_status status = TGEN_OK;
    tgen_hdf5_probe(&next.offset);
    for (; next.number < count && sound && status == TGEN_OK; next.number++) {
        tgen_box box = tgen_chunk_box(array, shape, next.number);
        hsize_t start[TGEN_MAX_AXES];
        for (int axis = 0; axis < array->ndim; axis++)
            start[axis] = box.start[axis];
        unsigned char item[TGEN_WIDEST_ITEM];
        next.offset = 0;
        H5Sselect_elements(space, H5S_SELECT_SET, 1, start);
        sound = H5Dread(dataset, type, one, space, H5P_DEFAULT, item) >= 0 && next.offset != 0;
        status = add_piece(found, next, err);
    }
    tgen_hdf5_probe(NULL);
    H5Sclose(one);
    H5Sclose(space);
    H5Tclose(type);
    return sound ? status : tgen_damaged(err, "the chunk index of '%s' is damaged", array->name);
}

static tgen_status note_chunks(tgen_layout *layout, size_t index, hid_t list, tgen_error *err) {
    const tgen_array *array = layout->output.arrays[index];
    map *found = layout->state;
    if (!found->chunks &&
        !(found->chunks = calloc(layout->output.array_count, sizeof *found->chunks)))
        return tgen_no_memory(err);
    hsize_t shape[TGEN_MAX_AXES] = {0};
    H5Pget_chunk(list, TGEN_MAX_AXES, shape);
    bool is_largest = array->bytes > found->largest;
    for (int axis = 0; axis < array->ndim; axis++) {
        found->chunks[index][axis] = tgen_max(shape[axis], 1);
        if (is_largest)
            layout->found.chunks[axis] = shape[axis];
    }
    if (is_largest) {
        found->largest = array->bytes;
        layout->found.chunk_ndim = array->ndim;
    }
    layout->found.deflate |= H5Pget_nfilters(list) > 0;
    return TGEN_OK;
}

tgen_status tgen_hdf5_map_dataset(tgen_layout *layout, size_t index, hid_t dataset,
                                  tgen_error *err) {
    const tgen_array *array = layout->output.arrays[index];
    if (!layout->state && !(layout->state = calloc(1, sizeof(map))))
        return tgen_no_memory(err);
    if (array->bytes == 0)
        return TGEN_OK;
    hid_t list = H5Dget_create_plist(dataset);
    H5D_layout_t kind = H5Pget_layout(list);
    bool elsewhere = kind == H5D_VIRTUAL || H5Pget_external_count(list) != 0;
    tgen_status status = kind == H5D_CHUNKED ? note_chunks(layout, index, list, err) : TGEN_OK;
    H5Pclose(list);
    if (elsewhere)
        return tgen_damaged(err, "the array '%s' is stored in another file", array->name);
    if (status != TGEN_OK || (kind == H5D_CHUNKED && layout->found.deflate))
        return status;
    if (kind == H5D_CHUNKED)
        return map_chunks(layout->state, array, index, dataset, err);
    return add_piece(layout->state, (piece){H5Dget_offset(dataset), array->bytes, index, 0}, err);
}

static int compare_pieces(const void *a, const void *b) {
    uint64_t first = ((const piece *)a)->offset, second = ((const piece *)b)->offset;
    return (first > second) - (first < second);
}

/* Gives the layout its file and, if it has no chunks, its places. */
static tgen_status complete(tgen_layout *layout, uint64_t size, tgen_error *err) {
    const map *found = layout->state;
    if (!found->chunks &&
        !(layout->places = calloc(layout->output.array_count, sizeof(tgen_place))))
        return tgen_no_memory(err);
    for (size_t i = 0; !found->chunks && i < found->count; i++)
        layout->places[found->pieces[i].array].offset = found->pieces[i].offset;
    return tgen_layout_add(layout, size, err, "%s", "");
}

tgen_status tgen_hdf5_map_end(tgen_layout *layout, uint64_t size, tgen_error *err) {
    map *found = layout->state;
    if (found->count > 0)
        qsort(found->pieces, found->count, sizeof *found->pieces, compare_pieces);
    for (size_t i = 0; i < found->count; i++) {
        const piece *next = &found->pieces[i];
        const char *name = layout->output.arrays[next->array]->name;
        if (next->offset > size || next->size > size - next->offset)
            return tgen_damaged(err, "the array '%s' has no data in the file", name);
        if (i > 0 && next[-1].offset + next[-1].size > next->offset)
            return tgen_damaged(err, "its chunk index is damaged: data of '%s' overlap", name);
    }
    return complete(layout, size, err);
}

tgen_status tgen_hdf5_map_share(tgen_layout *layout, MPI_Comm comm, tgen_error *err) {
    bool sends = tgen_rank(comm) == 0;
    if (!sends)
        layout->state = calloc(1, sizeof(map));
    map *found = layout->state;
    if (tgen_agree(comm, found ? TGEN_OK : tgen_no_memory(err), err) != TGEN_OK)
        return TGEN_SYSTEM_FAILED;
    uint64_t size = sends ? layout->parts[0].size : 0;
    size_t piece_bytes = found->count * sizeof *found->pieces;
    size_t chunk_bytes = found->chunks ? layout->output.array_count * sizeof *found->chunks : 0;
    MPI_Bcast(&size, 1, MPI_UINT64_T, 0, comm);
    MPI_Bcast(&layout->found, sizeof layout->found, MPI_BYTE, 0, comm);
    tgen_status status = tgen_broadcast_bytes(comm, (void **)&found->pieces, &piece_bytes, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_bytes(comm, (void **)&found->chunks, &chunk_bytes, err);
    found->count = piece_bytes / sizeof *found->pieces;
    return tgen_agree(comm, status == TGEN_OK && !sends ? complete(layout, size, err) : status,
                      err);
}

void tgen_hdf5_extent_at(const tgen_layout *layout, size_t part, uint64_t offset,
                         tgen_extent *extent) {
    const map *found = layout->state;
    size_t low = 0, high = found->count; /* to the first piece that ends after the offset */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (found->pieces[middle].offset + found->pieces[middle].size > offset)
            high = middle;
        else
            low = middle + 1;
    }
    uint64_t next = low < found->count ? found->pieces[low].offset : layout->parts[part].size;
    if (next > offset) {
        extent->kind = TGEN_OPAQUE;
        extent->begin = low > 0 ? found->pieces[low - 1].offset + found->pieces[low - 1].size : 0;
        extent->size = next - extent->begin;
        extent->late = layout->image_is_late;
        return;
    }
    const piece *own = &found->pieces[low];
    bool is_chunk = found->chunks && found->chunks[own->array][0];
    *extent = (tgen_extent){TGEN_DATA,
                            own->offset,
                            own->size,
                            .array = own->array,
                            .first = own->number,
                            .chunk = is_chunk ? found->chunks[own->array] : NULL};
}

void tgen_hdf5_map_free(tgen_layout *layout) {
    map *found = layout->state;
    free(found->pieces);
    free(found->chunks);
    free(found);
}
