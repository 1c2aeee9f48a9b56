/* NumPy's npz: a ZIP64 archive of npy files, stored without compression. It is written in order,
 * by rank 0, since each entry ends with a CRC. The record is a last entry, an array of bytes. */
#include "base/size.h"
#include "io/loose.h"
#include "io/posix.h"
#include "io/record.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { ENTRY_OVERHEAD = 256, READ_BLOCK = 1 << 16, OVERLAP_BYTES = 1 << 20 };

static char record_name[] = "__tgen__";

typedef struct {
    struct archive *writer;
    int fd;
    uint64_t end;        /* of what has been written */
    const void *written; /* data that goes to the file by another way than through the library */
    size_t begun;        /* arrays whose entries have been begun */
    json_t *record;
    uint64_t record_offset, record_size; /* of its text */
} npz;

static tgen_status check(const tgen_output *output, uint64_t *overhead, tgen_error *err) {
    for (size_t i = 0; i < output->array_count; i++) {
        const char *name = output->arrays[i]->name;
        bool plain = tgen_path_stays_inside(name) && strcmp(name, record_name) != 0;
        for (const char *c = name; *c; c++)
            plain &= isascii(*c) && *c != '\\';
        if (!plain)
            return tgen_refuse(err,
                               "'%s' cannot name an array in npz, which takes ASCII paths with "
                               "no '\\' and reserves '%s'",
                               name, record_name);
        char header[TGEN_MAX_PREFIX];
        *overhead += ENTRY_OVERHEAD + 2 * strlen(name) + tgen_npy.prefix(output->arrays[i], header);
    }
    return tgen_record_check_size(output, overhead, err);
}

static tgen_array record_array(uint64_t *size) {
    return (tgen_array){.name = record_name,
                        .dtype = tgen_dtype_find("u8"),
                        .ndim = 1,
                        .shape = size,
                        .item_bytes = 1,
                        .bytes = *size};
}

static tgen_status write_failure(struct archive *zip, tgen_error *err) {
    int cause = archive_errno(zip);
    return tgen_fail(err, "cannot write: %s",
                     cause > 0 ? strerror(cause) : archive_error_string(zip));
}

static tgen_status put(struct archive *zip, const void *data, size_t size, tgen_error *err) {
    return archive_write_data(zip, data, size) == (la_ssize_t)size ? TGEN_OK
                                                                   : write_failure(zip, err);
}

/* The entry has no time or owner, so the archive's bytes are always the same. */
static tgen_status begin_entry(struct archive *zip, const tgen_array *array, tgen_error *err) {
    char header[TGEN_MAX_PREFIX], *name = tgen_path_format("%s.npy", array->name);
    size_t header_size = tgen_npy.prefix(array, header);
    struct archive_entry *entry = archive_entry_new();
    tgen_status status = entry && name ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK) {
        archive_entry_set_pathname(entry, name);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t)(header_size + array->bytes));
        status = archive_write_header(zip, entry) == ARCHIVE_OK ? put(zip, header, header_size, err)
                                                                : write_failure(zip, err);
    }
    archive_entry_free(entry);
    free(name);
    return status;
}

/* Empty arrays get no data, so their entries are begun on the way to the next. */
static tgen_status begin_arrays(tgen_file *file, size_t count, tgen_error *err) {
    npz *state = file->state;
    tgen_status status = TGEN_OK;
    while (status == TGEN_OK && state->begun < count)
        status = begin_entry(state->writer, file->arrays[state->begun++], err);
    return status;
}

static la_ssize_t take_output(struct archive *zip, void *self, const void *data, size_t size) {
    npz *state = self;
    if (data != state->written &&
        tgen_fd_write(state->fd, data, size, state->end, NULL) != TGEN_OK) {
        archive_set_error(zip, errno, "the file system took no bytes");
        return -1;
    }
    state->end += size;
    return (la_ssize_t)size;
}

static tgen_status create(tgen_file *file, tgen_error *err) {
    npz *state = file->state = calloc(1, sizeof *state);
    struct archive *zip = state ? state->writer = archive_write_new() : NULL;
    if (!zip)
        return tgen_no_memory(err);
    state->fd = file->fd;
    if (archive_write_set_format_zip(zip) != ARCHIVE_OK ||
        archive_write_set_options(zip, "zip:compression=store,zip:zip64") != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(zip, 0) != ARCHIVE_OK ||
        archive_write_open(zip, state, NULL, take_output, NULL) != ARCHIVE_OK)
        return write_failure(zip, err);
    uint64_t bytes = 0;
    for (size_t i = 0; i < file->array_count; i++)
        bytes += file->arrays[i]->bytes;
    return tgen_fd_reserve(file->fd, bytes, err);
}

typedef struct {
    struct archive *zip;
    const void *data;
    size_t size;
    tgen_status status;
    tgen_error error;
} crc_task;

static void *compute_crc(void *self) {
    crc_task *task = self;
    task->status = put(task->zip, task->data, task->size, &task->error);
    return NULL;
}

/* The CRC takes about as long as the write, so the library computes it on a second thread. */
static tgen_status put_overlapped(npz *state, const void *data, size_t size, tgen_error *err) {
    crc_task task = {.zip = state->writer, .data = data, .size = size};
    uint64_t offset = state->end;
    pthread_t thread;
    state->written = data;
    int failure = pthread_create(&thread, NULL, compute_crc, &task);
    if (failure)
        return tgen_fail(err, "cannot start a thread: %s", strerror(failure));
    tgen_status status = tgen_fd_write(state->fd, data, size, offset, err);
    pthread_join(thread, NULL);
    state->written = NULL;
    if (status == TGEN_OK && task.status != TGEN_OK)
        return tgen_fail(err, "%s", task.error.message);
    if (status == TGEN_OK && state->end != offset + size)
        return tgen_fail(err, "cannot write: libarchive did not store the data as it came");
    return status;
}

static tgen_status append(tgen_file *file, size_t array, const void *data, size_t size,
                          tgen_error *err) {
    npz *state = file->state;
    tgen_status status = begin_arrays(file, array + 1, err);
    if (status != TGEN_OK)
        return status;
    return size >= OVERLAP_BYTES ? put_overlapped(state, data, size, err)
                                 : put(state->writer, data, size, err);
}

static tgen_status end_archive(tgen_file *file, const char *record, tgen_error *err) {
    struct archive *zip = ((npz *)file->state)->writer;
    tgen_status status = begin_arrays(file, file->array_count, err);
    if (status == TGEN_OK && record) {
        uint64_t length = strlen(record);
        tgen_array array = record_array(&length);
        status = begin_entry(zip, &array, err);
        if (status == TGEN_OK)
            status = put(zip, record, array.bytes, err);
    }
    if (status == TGEN_OK && archive_write_close(zip) != ARCHIVE_OK)
        status = write_failure(zip, err);
    return status;
}

static tgen_status stamp(tgen_file *file, tgen_error *err) {
    const npz *state = file->state;
    char *text = file->is_bare ? NULL : tgen_record_text(file);
    tgen_status status;
    if (!text && !file->is_bare)
        status = tgen_no_memory(err);
    else if (file->is_new)
        status = end_archive(file, text, err);
    else if (text && strlen(text) == state->record_size)
        status = tgen_fd_write(file->fd, text, state->record_size, state->record_offset, err);
    else
        status = tgen_damaged(err, "another program rewrote its record, so it cannot be stamped");
    free(text);
    return status;
}

typedef struct {
    size_t index;
    const char *name;
    uint64_t offset, size;
} zip_entry;

typedef tgen_status entry_visitor(tgen_file *file, struct archive *zip, const zip_entry *entry,
                                  tgen_error *err);

static tgen_status read_failure(struct archive *zip, tgen_error *err) {
    const char *cause = archive_error_string(zip);
    return tgen_damaged(err, "truncated or damaged ZIP archive: %s", cause ? cause : "bad entry");
}

/* Goes by the central directory, as numpy does, so a truncated archive has no entries. */
static tgen_status visit_entries(tgen_file *file, entry_visitor *visit, size_t *count,
                                 tgen_error *err) {
    struct archive *zip = archive_read_new();
    if (!zip)
        return tgen_no_memory(err);
    tgen_status status = TGEN_OK;
    if (lseek(file->fd, 0, SEEK_SET) != 0 ||
        archive_read_support_format_zip_seekable(zip) != ARCHIVE_OK ||
        archive_read_open_fd(zip, file->fd, READ_BLOCK) != ARCHIVE_OK)
        status = read_failure(zip, err);
    for (*count = 0; status == TGEN_OK; ++*count) {
        struct archive_entry *header;
        int result = archive_read_next_header(zip, &header);
        if (result == ARCHIVE_EOF)
            break;
        if (result != ARCHIVE_OK || !archive_entry_pathname(header)) {
            status = read_failure(zip, err);
            break;
        }
        zip_entry entry = {*count, archive_entry_pathname(header),
                           (uint64_t)archive_filter_bytes(zip, 0),
                           (uint64_t)archive_entry_size(header)};
        status = visit(file, zip, &entry, err);
    }
    archive_read_free(zip);
    return status;
}

static bool is_entry_of(const zip_entry *entry, const char *name) {
    size_t length = strlen(name);
    return strncmp(entry->name, name, length) == 0 && strcmp(entry->name + length, ".npy") == 0;
}

static tgen_status take_record(tgen_file *file, struct archive *zip, const zip_entry *entry,
                               tgen_error *err) {
    (void)zip;
    npz *state = file->state;
    if (!is_entry_of(entry, record_name) || file->record.recipe)
        return TGEN_OK;
    char header[TGEN_MAX_PREFIX];
    tgen_array array = record_array(&(uint64_t){0});
    size_t header_size = tgen_npy.prefix(&array, header); /* the same for any length */
    if (entry->size < header_size || entry->size > TGEN_MAX_RECORD_BYTES)
        return tgen_damaged(err, "its record is damaged: it has an impossible size");
    state->record_offset = entry->offset + header_size;
    state->record_size = entry->size - header_size;
    char *text = malloc(entry->size);
    tgen_status status =
        text ? tgen_fd_read(file->fd, text, state->record_size, state->record_offset, err)
             : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = tgen_record_parse(text, state->record_size, &file->record, &state->record, err);
    file->record.format = &tgen_npz;
    free(text);
    return status;
}

static tgen_status read_record(tgen_file *file, tgen_error *err) {
    file->state = calloc(1, sizeof(npz));
    size_t count;
    tgen_status status =
        file->state ? visit_entries(file, take_record, &count, err) : tgen_no_memory(err);
    return status == TGEN_OK && !file->record.recipe ? tgen_no_recipe(err) : status;
}

static tgen_status locate_array(tgen_file *file, struct archive *zip, const zip_entry *entry,
                                tgen_error *err) {
    (void)zip;
    if (entry->index >= file->array_count)
        return TGEN_OK;
    const tgen_array *array = file->arrays[entry->index];
    char header[TGEN_MAX_PREFIX];
    size_t header_size = tgen_npy.prefix(array, header);
    if (!is_entry_of(entry, array->name) || entry->size != header_size + array->bytes)
        return tgen_damaged(err, "the array '%s' is missing, or has another size than its recipe's",
                            array->name);
    file->offsets[entry->index] = entry->offset + header_size;
    return tgen_npy_expect_header(file->fd, entry->offset, array, false, err);
}

/* Readers look for the directory's last record near the end, and pass over what follows it. */
static tgen_status expect_end(tgen_file *file, tgen_error *err) {
    enum { END_RECORD = 22, TAIL = 1 << 16 };
    char tail[TAIL];
    uint64_t size = 0;
    tgen_status status = tgen_fd_size(file->fd, &size, err);
    size_t length = tgen_min(size, TAIL);
    if (status == TGEN_OK)
        status = tgen_fd_read(file->fd, tail, length, size - length, err);
    for (size_t end = length; status == TGEN_OK && end >= END_RECORD; end--)
        if (memcmp(tail + end - END_RECORD, "PK\5\6", 4) == 0)
            return tgen_fd_expect_size(file->fd, size - length + end,
                                       file->access == TGEN_OPEN_REPAIR, err);
    return status == TGEN_OK ? tgen_damaged(err, "too long: it does not end as a ZIP archive")
                             : status;
}

static tgen_status attach(tgen_file *file, tgen_error *err) {
    size_t count = 0, wanted = file->array_count + !file->is_bare;
    tgen_status status = visit_entries(file, locate_array, &count, err);
    if (status == TGEN_OK && count != wanted)
        status = tgen_damaged(err, "it has %zu entries and should have %zu", count, wanted);
    if (status == TGEN_OK && !file->is_bare)
        status = tgen_record_attach(file, ((npz *)file->state)->record, err);
    return status == TGEN_OK ? expect_end(file, err) : status;
}

/* libarchive checks an entry's CRC as it reads to the end. */
static tgen_status check_crc(tgen_file *file, struct archive *zip, const zip_entry *entry,
                             tgen_error *err) {
    if (entry->index % (size_t)file->ranks != (size_t)file->rank)
        return TGEN_OK;
    const void *block;
    size_t size;
    la_int64_t offset;
    int result;
    while ((result = archive_read_data_block(zip, &block, &size, &offset)) == ARCHIVE_OK)
        continue;
    return result == ARCHIVE_EOF ? TGEN_OK : read_failure(zip, err);
}

static tgen_status audit(tgen_file *file, tgen_error *err) {
    size_t count;
    return visit_entries(file, check_crc, &count, err);
}

static void release(tgen_file *file) {
    npz *state = file->state;
    if (!state)
        return;
    /* Without this, freeing an unfinished archive would give it a directory and look whole. */
    if (state->writer && !file->record.complete)
        archive_write_fail(state->writer);
    archive_write_free(state->writer);
    json_decref(state->record);
    free(state);
}

const tgen_format tgen_npz = {.name = "npz",
                              .extensions = "npz",
                              .magic = "PK\3\4",
                              .check = check,
                              .create = create,
                              .read_record = read_record,
                              .attach = attach,
                              .stamp = stamp,
                              .append = append,
                              .audit = audit,
                              .release = release};
