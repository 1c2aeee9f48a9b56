/* Parallel HDF5. The header is made, checked and stamped by rank 0 through the serial driver; the
 * data is written by collective calls through MPI-IO. */
#include "io/hdf5_support.h"
#include "io/mpi_io.h"
#include "io/posix.h"
#include "io/record.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    CHUNK_CACHE_BYTES = 32 << 20,
    /* In a file of many arrays, setting up a collective write costs more than a small one does. */
    MANY_ARRAYS = 256,
    SMALL_ARRAY_BYTES = 1 << 20
};

/* The library's handles on the data. They are opened only where they are needed. */
typedef struct {
    hid_t root, transfer; /* `transfer` is the default unless the file is open through MPI-IO */
    hid_t dataset, type;
    size_t array; /* which `dataset` is */
} handles;

/* An untrusted file must not lead us to another one. */
static herr_t refuse_link(const char *parent_file, const char *parent_group, const char *child_file,
                          const char *child, unsigned *flags, hid_t list, void *unused) {
    (void)parent_file, (void)parent_group, (void)child_file, (void)child;
    (void)flags, (void)list, (void)unused;
    return -1;
}

static hid_t open_dataset(hid_t root, const tgen_array *array) {
    hid_t list = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_elink_cb(list, refuse_link, NULL);
    hid_t dataset = H5Dopen2(root, array->name, list);
    H5Pclose(list);
    return dataset;
}

static hid_t open_serial(const tgen_file *file, unsigned flags) {
    hid_t list = tgen_hdf5_access_list();
    H5Pset_cache(list, 0, 1021, CHUNK_CACHE_BYTES, 1.0);
    hid_t root = H5Fopen(file->path, flags, list);
    H5Pclose(list);
    return root;
}

/* The superblock of version 2 says how long the file is. Another leaves `size` as it was. */
static tgen_status read_stated_size(tgen_file *file, uint64_t *size, tgen_error *err) {
    enum { VERSION_AT = 8, OFFSET_SIZE_AT = 9, END_AT = 28 };
    unsigned char superblock[END_AT + sizeof *size];
    tgen_status status = tgen_fd_read(file->fd, superblock, sizeof superblock, 0, err);
    if (status == TGEN_OK && superblock[VERSION_AT] == 2 &&
        superblock[OFFSET_SIZE_AT] == sizeof *size) {
        memcpy(size, superblock + END_AT, sizeof *size);
        *size = le64toh(*size);
    }
    return status;
}

typedef tgen_status header_reader(tgen_file *file, hid_t root, tgen_error *err);

/* To be repaired, a truncated file is made long enough for the library to open. A file keeps the
 * stated size only with `keep`, and nothing is cut off before the header has proved sound. */
static tgen_status read_header(tgen_file *file, header_reader *read, bool keep, tgen_error *err) {
    bool repair = file->access == TGEN_OPEN_REPAIR;
    uint64_t size = 0;
    tgen_status status = tgen_fd_size(file->fd, &size, err);
    uint64_t stated = size;
    if (status == TGEN_OK)
        status = read_stated_size(file, &stated, err);
    if (status == TGEN_OK && !(repair && size > stated))
        status = tgen_fd_expect_size(file->fd, stated, repair, err);
    if (status != TGEN_OK)
        return status;
    tgen_hdf5_watch();
    hid_t root = open_serial(file, H5F_ACC_RDONLY);
    status = tgen_hdf5_outcome(TGEN_DATA_DIFFER, "truncated or damaged", err);
    if (status == TGEN_OK) {
        status = read(file, root, err);
        H5Fclose(root);
    }
    if (repair && status == TGEN_OK && keep)
        return tgen_fd_expect_size(file->fd, stated, true, err);
    if (repair)
        (void)tgen_fd_expect_size(file->fd, size, true, NULL);
    return status;
}

static bool read_digest(hid_t object, uint64_t *digest) {
    char *text = tgen_hdf5_text(object, "digest");
    bool valid = tgen_hex_parse(text, digest);
    free(text);
    return valid;
}

static tgen_status read_root(tgen_file *file, hid_t root, tgen_error *err) {
    tgen_record *record = &file->record;
    long long version = tgen_hdf5_integer(root, "format_version");
    record->recipe = tgen_hdf5_text(root, "recipe");
    record->complete = tgen_hdf5_integer(root, "complete") == 1;
    bool has_digest = read_digest(root, &record->digest);
    tgen_status status = tgen_hdf5_outcome(TGEN_DATA_DIFFER, "its header is damaged", err);
    if (status == TGEN_OK && (!record->recipe || version < 0))
        status = tgen_no_recipe(err);
    if (status == TGEN_OK)
        status = tgen_record_check_version(version, err);
    if (status == TGEN_OK && !has_digest)
        status = tgen_damaged(err, "its header is damaged: it has no digest");
    return status;
}

static tgen_status read_record(tgen_file *file, tgen_error *err) {
    return read_header(file, read_root, false, err);
}

static bool has_type_of(hid_t dataset, const tgen_array *array) {
    hid_t found = H5Dget_type(dataset), wanted = tgen_hdf5_type(array);
    char *name = tgen_hdf5_text(dataset, "dtype");
    bool same = H5Tequal(found, wanted) > 0 && name && strcmp(name, array->dtype->name) == 0;
    free(name);
    H5Tclose(wanted);
    H5Tclose(found);
    return same;
}

static tgen_status check_shape(hid_t dataset, const tgen_array *array, tgen_error *err) {
    hid_t space = H5Dget_space(dataset);
    hsize_t shape[H5S_MAX_RANK];
    uint64_t lengths[H5S_MAX_RANK];
    tgen_array actual = {.shape = lengths, .ndim = H5Sget_simple_extent_dims(space, shape, NULL)};
    H5Sclose(space);
    for (int axis = 0; axis < actual.ndim; axis++)
        actual.shape[axis] = shape[axis];
    json_t *found = tgen_shape_json(&actual, 1), *wanted = tgen_shape_json(array, 1);
    tgen_status status = TGEN_OK;
    if (!json_equal(found, wanted)) {
        status = tgen_entry_differs(array->name, found, wanted, err);
        tgen_error_prefix(err, "wrong shape");
    }
    json_decref(wanted);
    json_decref(found);
    return status;
}

static void note_chunks(tgen_record *record, hid_t list) {
    hsize_t shape[TGEN_MAX_AXES];
    int ndim = H5Pget_chunk(list, TGEN_MAX_AXES, shape);
    record->chunk_ndim = ndim > 0 && ndim <= TGEN_MAX_AXES ? ndim : 0;
    for (int axis = 0; axis < record->chunk_ndim; axis++)
        record->chunks[axis] = shape[axis];
}

/* `largest` follows the size of the largest chunked array so far. */
static tgen_status locate(tgen_file *file, size_t index, hid_t dataset, uint64_t *largest,
                          tgen_error *err) {
    const tgen_array *array = file->arrays[index];
    hid_t list = H5Dget_create_plist(dataset);
    H5D_layout_t layout = H5Pget_layout(list);
    bool elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(list) != 0;
    file->record.deflated |= H5Pget_nfilters(list) > 0;
    if (layout == H5D_CHUNKED && array->bytes > *largest) {
        *largest = array->bytes;
        note_chunks(&file->record, list);
    }
    H5Pclose(list);
    if (elsewhere)
        return tgen_damaged(err, "the array '%s' is stored in another file", array->name);
    if (array->bytes == 0)
        return TGEN_OK;
    if (layout != H5D_CONTIGUOUS) {
        file->offsets[index] = TGEN_SCATTERED;
        return TGEN_OK;
    }
    uint64_t size = 0, offset = file->offsets[index] = H5Dget_offset(dataset);
    tgen_status status = tgen_fd_size(file->fd, &size, err);
    if (status == TGEN_OK && (offset > size || array->bytes > size - offset))
        status = tgen_damaged(err, "the array '%s' has no data in the file", array->name);
    return status;
}

static tgen_status attach_array(tgen_file *file, hid_t root, size_t index, uint64_t *largest,
                                tgen_error *err) {
    const tgen_array *array = file->arrays[index];
    hid_t dataset = open_dataset(root, array);
    tgen_status status = tgen_hdf5_outcome(TGEN_DATA_DIFFER, "missing or damaged", err);
    if (status != TGEN_OK) {
        tgen_error_prefix(err, "the array '%s'", array->name);
        return status;
    }
    status = check_shape(dataset, array, err);
    if (status == TGEN_OK && !has_type_of(dataset, array))
        status = tgen_damaged(err, "the array '%s' does not have its recipe's type, %s",
                              array->name, array->dtype->name);
    if (status == TGEN_OK && !file->is_bare && !read_digest(dataset, &file->record.digests[index]))
        status = tgen_damaged(err, "the array '%s' has no digest", array->name);
    if (status == TGEN_OK)
        status = locate(file, index, dataset, largest, err);
    H5Dclose(dataset);
    return status == TGEN_OK ? tgen_hdf5_outcome(TGEN_DATA_DIFFER, "damaged", err) : status;
}

static tgen_status attach_arrays(tgen_file *file, hid_t root, tgen_error *err) {
    tgen_status status = TGEN_OK;
    uint64_t largest = 0;
    for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++)
        status = attach_array(file, root, i, &largest, err);
    return status;
}

static tgen_status attach(tgen_file *file, tgen_error *err) {
    return read_header(file, attach_arrays, true, err);
}

static bool update_digest(hid_t object, uint64_t digest) {
    tgen_hex hex = tgen_hex_of(digest);
    return tgen_hdf5_update(object, "digest", hex.text, strlen(hex.text));
}

static tgen_status stop(tgen_file *file, tgen_error *err);

static tgen_status stamp(tgen_file *file, tgen_error *err) {
    if (file->is_bare)
        return TGEN_OK;
    (void)stop(file, NULL); /* reading back may have opened the file again */
    tgen_hdf5_watch();
    hid_t root = open_serial(file, H5F_ACC_RDWR);
    bool stamped = true;
    for (size_t i = 0; i < file->array_count && tgen_hdf5_ok(); i++) {
        hid_t dataset = open_dataset(root, file->arrays[i]);
        stamped &= update_digest(dataset, file->record.digests[i]);
        H5Dclose(dataset);
    }
    H5Fflush(root, H5F_SCOPE_LOCAL); /* so that the mark never lands before the digests */
    stamped = stamped && tgen_hdf5_ok() && update_digest(root, file->record.digest) &&
              tgen_hdf5_update(root, "complete", &(uint8_t){1}, 1);
    H5Fclose(root);
    tgen_status status = tgen_hdf5_outcome(TGEN_SYSTEM_FAILED, "cannot store the digests", err);
    if (status == TGEN_OK && !stamped)
        status = tgen_damaged(err, "another program rewrote its header, so it cannot be stamped");
    return status;
}

static handles *new_handles(tgen_file *file, hid_t root, hid_t transfer) {
    handles *open = file->state = malloc(sizeof *open);
    if (open)
        *open = (handles){.root = root, .transfer = transfer, .dataset = -1, .type = -1};
    return open;
}

static bool is_written_plainly(const tgen_file *file, size_t array) {
    return file->offsets[array] != TGEN_SCATTERED &&
           (file->ranks == 1 || (file->array_count >= MANY_ARRAYS && !file->options.aggregate &&
                                 file->arrays[array]->bytes <= SMALL_ARRAY_BYTES));
}

static tgen_status start(tgen_file *file, tgen_error *err) {
    bool needed = false;
    for (size_t i = 0; i < file->array_count; i++)
        needed |= !is_written_plainly(file, i);
    if (!needed || file->access == TGEN_OPEN_READ)
        return TGEN_OK;
    tgen_mpi_io_target target;
    tgen_status status = tgen_mpi_io_target_open(file, file->path, &target, err);
    if (status == TGEN_OK) {
        tgen_hdf5_watch();
        hid_t list = tgen_hdf5_access_list(), transfer = H5Pcreate(H5P_DATASET_XFER);
        H5Pset_fapl_mpio(list, file->comm, target.hints);
        H5Pset_coll_metadata_write(list, true);
        H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
        /* Keeps the call collective, but away from OMPIO's vulcan, which is slow on plain shards
         * and reports no failure. */
        if (!file->options.aggregate || (file->ranks == 1 && !file->record.deflated))
            H5Pset_dxpl_mpio_collective_opt(transfer, H5FD_MPIO_INDIVIDUAL_IO);
        hid_t root = H5Fopen(target.name, H5F_ACC_RDWR, list);
        H5Pclose(list);
        status = tgen_hdf5_outcome(TGEN_SYSTEM_FAILED, "MPI-IO cannot open it", err);
        if (status == TGEN_OK && !new_handles(file, root, transfer))
            status = tgen_no_memory(err);
    }
    tgen_mpi_io_target_free(&target);
    return status;
}

static void close_dataset(handles *open) {
    if (open->dataset >= 0) {
        H5Tclose(open->type);
        H5Dclose(open->dataset);
    }
    open->dataset = -1;
}

typedef struct {
    hid_t memory, file;
} selection;

/* A flat space in memory would make chunked writes twenty times slower than one of this shape. */
static selection select_box(tgen_file *file, size_t index, const tgen_box *box) {
    handles *open = file->state;
    const tgen_array *array = file->arrays[index];
    if (open->dataset < 0 || open->array != index) {
        close_dataset(open);
        open->array = index;
        open->dataset = open_dataset(open->root, array);
        open->type = H5Dget_type(open->dataset);
    }
    hsize_t start[TGEN_MAX_AXES], count[TGEN_MAX_AXES];
    for (int axis = 0; axis < array->ndim; axis++) {
        start[axis] = box ? box->start[axis] : 0;
        count[axis] = box ? box->count[axis] : 1;
    }
    selection spaces = {H5Screate_simple(array->ndim, count, NULL), H5Dget_space(open->dataset)};
    if (!box) {
        H5Sselect_none(spaces.memory);
        H5Sselect_none(spaces.file);
    } else if (array->ndim > 0) {
        H5Sselect_hyperslab(spaces.file, H5S_SELECT_SET, start, NULL, count, NULL);
    }
    return spaces;
}

static void selection_close(selection spaces) {
    H5Sclose(spaces.file);
    H5Sclose(spaces.memory);
}

static tgen_status write_box(tgen_file *file, size_t array, const tgen_box *box, const void *data,
                             tgen_error *err) {
    if (is_written_plainly(file, array))
        return tgen_file_write_plain(file, array, box, data, err);
    const handles *open = file->state;
    tgen_hdf5_watch();
    selection spaces = select_box(file, array, box);
    H5Dwrite(open->dataset, open->type, spaces.memory, spaces.file, open->transfer,
             box ? data : "");
    selection_close(spaces);
    return tgen_hdf5_outcome(TGEN_SYSTEM_FAILED, "cannot write", err);
}

static tgen_status read_box(tgen_file *file, size_t array, const tgen_box *box, void *data,
                            tgen_error *err) {
    tgen_hdf5_watch();
    const handles *open = file->state;
    if (!open)
        open = new_handles(file, open_serial(file, H5F_ACC_RDONLY), H5P_DEFAULT);
    if (!open)
        return tgen_no_memory(err);
    /* The library leaves memory as it was where a chunk is missing. */
    memset(data, 0, tgen_box_bytes(file->arrays[array], box));
    selection spaces = select_box(file, array, box);
    H5Dread(open->dataset, open->type, spaces.memory, spaces.file, H5P_DEFAULT, data);
    selection_close(spaces);
    tgen_status status = tgen_hdf5_outcome(TGEN_DATA_DIFFER, "a chunk is damaged", err);
    if (status != TGEN_OK)
        tgen_error_prefix(err, "the array '%s'", file->arrays[array]->name);
    return status;
}

static tgen_status stop(tgen_file *file, tgen_error *err) {
    handles *open = file->state;
    if (!open)
        return TGEN_OK;
    tgen_hdf5_watch();
    close_dataset(open);
    if (open->transfer != H5P_DEFAULT)
        H5Pclose(open->transfer);
    H5Fclose(open->root);
    free(open);
    file->state = NULL;
    return tgen_hdf5_outcome(TGEN_SYSTEM_FAILED, "cannot close", err);
}

const tgen_format tgen_hdf5 = {.name = "hdf5",
                               .extensions = "hdf5 h5 hdf he5",
                               .magic = "\211HDF\r\n\032\n",
                               .has_layouts = true,
                               .check = tgen_hdf5_check,
                               .create = tgen_hdf5_create,
                               .read_record = read_record,
                               .attach = attach,
                               .stamp = stamp,
                               .start = start,
                               .write = write_box,
                               .stop = stop,
                               .read = read_box};
