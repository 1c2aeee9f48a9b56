#include "run/store.h"

#include "base/size.h"
#include "run/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const uint64_t CHECKPOINT_BYTES_A_RANK = UINT64_C(1) << 30;

/* What rank 0 makes of the files that it finds. */
typedef enum { START_AFRESH, CONTINUE_PARTIAL, PARTIAL_IS_WHOLE, OUTPUT_IS_WHOLE } course;

static bool exists(const char *path) {
    struct stat found;
    return lstat(path, &found) == 0;
}

static bool is_stream(const tgen_store *store) { return strcmp(store->output.path, "-") == 0; }

static bool can_resume(const tgen_store *store) {
    return !tgen_output_is_sequential(&store->output) && !store->output.options.deflate;
}

/* The first look finds a missing folder. Only one under the lock can tell that no output exists. */
static tgen_status lock(tgen_store *store, tgen_error *err) {
    const tgen_options *options = store->run->options;
    bool may_exist = options->force || options->resume;
    tgen_status status = tgen_output_inspect(&store->output, may_exist, err);
    if (status != TGEN_OK || is_stream(store))
        return status;
    status = tgen_ledger_acquire(&store->ledger, store->output.path, err);
    return status == TGEN_OK ? tgen_output_inspect(&store->output, may_exist, err) : status;
}

tgen_status tgen_store_lock(tgen_store *store, tgen_error *err) {
    store->partial = tgen_output_partial(&store->output);
    tgen_status status = store->partial ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK && store->run->rank == 0)
        status = lock(store, err);
    return tgen_agree(store->run->comm, status, err);
}

/* Whether the file has the chunks that the options give one of the arrays, or none as asked. */
static bool has_layout_of(const tgen_record *record, const tgen_output *output) {
    const tgen_io_options *options = &output->options;
    bool wants_chunks = false, found = false;
    for (size_t i = 0; i < output->array_count && options->chunk_ndim > 0; i++) {
        const tgen_array *array = output->arrays[i];
        if (array->ndim != options->chunk_ndim || array->bytes == 0)
            continue;
        bool same = record->chunk_ndim == array->ndim;
        for (int axis = 0; same && axis < array->ndim; axis++)
            same = record->chunks[axis] == tgen_min(options->chunks[axis], array->shape[axis]);
        wants_chunks = true;
        found |= same;
    }
    return !record->deflated && (wants_chunks ? found : record->chunk_ndim == 0);
}

typedef enum { FOREIGN, UNFINISHED, WHOLE } finding;

/* For one rank. How the file at `path` stands to this output. A whole one gives its digests. */
static finding examine(tgen_store *store, const char *path) {
    const tgen_output *output = &store->output;
    tgen_error ignored;
    tgen_file *file;
    if (tgen_file_open(path, TGEN_OPEN_READ, NULL, MPI_COMM_SELF, &file, &ignored) != TGEN_OK)
        return FOREIGN;
    const tgen_record *record = tgen_file_record(file);
    finding found = FOREIGN;
    if (record->format == output->format && strcmp(record->recipe, output->recipe) == 0 &&
        tgen_file_attach(file, output->arrays, output->array_count, &ignored) == TGEN_OK &&
        has_layout_of(record, output))
        found = record->complete && tgen_file_sync(file, &ignored) == TGEN_OK ? WHOLE : UNFINISHED;
    if (found == WHOLE)
        memcpy(store->digests, record->digests, output->array_count * sizeof *store->digests);
    tgen_file_close(file);
    return found;
}

static tgen_status judge_partial_without_resume(const tgen_store *store, tgen_error *err) {
    const json_t *entry = store->ledger.entry;
    if (store->run->options->force || (entry && !tgen_progress_is_begun(entry)))
        return TGEN_OK;
    return tgen_refuse(err,
                       "%s is left from an unfinished run: --resume continues it, and "
                       "--force starts afresh",
                       store->partial);
}

static tgen_status judge_partial(tgen_store *store, course *chosen, tgen_error *err) {
    const tgen_options *options = store->run->options;
    const json_t *entry = store->ledger.entry;
    if (!options->resume)
        return judge_partial_without_resume(store, err);
    const char *conflict = entry ? tgen_progress_conflict(entry, &store->output) : NULL;
    finding found = conflict ? FOREIGN : examine(store, store->partial);
    if (!entry && found == FOREIGN)
        conflict = "another recipe, or by another program";
    if (conflict && !options->force)
        return tgen_refuse(err, "cannot resume %s, which was begun with %s; --force starts afresh",
                           store->partial, conflict);
    if (entry && found == WHOLE)
        *chosen = PARTIAL_IS_WHOLE;
    else if (found == UNFINISHED && can_resume(store) && tgen_progress_is_begun(entry))
        *chosen = CONTINUE_PARTIAL;
    else
        tgen_run_say(store->run, "%s holds no work that can be used: starting afresh",
                     store->partial);
    return TGEN_OK;
}

/* For rank 0. With --force, an unfinished replacement comes before the output that it replaces. */
static tgen_status choose_course(tgen_store *store, course *chosen, tgen_error *err) {
    const tgen_options *options = store->run->options;
    bool has_partial = exists(store->partial);
    if (options->resume && !(has_partial && options->force) &&
        examine(store, store->output.path) == WHOLE) {
        *chosen = OUTPUT_IS_WHOLE;
        return TGEN_OK;
    }
    tgen_status status = tgen_output_inspect(&store->output, options->force, err);
    if (status != TGEN_OK && options->resume)
        tgen_error_prefix(err, "--resume found no whole output of this recipe and layout");
    return status == TGEN_OK && has_partial ? judge_partial(store, chosen, err) : status;
}

/* For rank 0. The old partial goes first, so that no entry ever describes another file. */
static tgen_status clear_the_way(tgen_store *store, tgen_error *err) {
    tgen_status status = tgen_output_discard(&store->output, err);
    if (status != TGEN_OK)
        return status;
    return tgen_ledger_save(&store->ledger, tgen_progress_entry(&store->output, NULL, false), err);
}

static tgen_status start_afresh(tgen_store *store, tgen_error *err) {
    const tgen_run *run = store->run;
    bool clears = run->rank == 0 && !is_stream(store);
    tgen_status status = tgen_agree(run->comm, clears ? clear_the_way(store, err) : TGEN_OK, err);
    if (status == TGEN_OK)
        status = tgen_file_create(&store->output, run->io_comm, &store->file, err);
    store->owns_partial = status == TGEN_OK && !is_stream(store);
    return status;
}

static tgen_status share_progress(tgen_store *store, tgen_error *err) {
    const tgen_run *run = store->run;
    json_t *entry;
    tgen_status status = tgen_broadcast_json(run->comm, store->ledger.entry, &entry, err);
    if (status != TGEN_OK)
        return status;
    if (!tgen_progress_apply(entry, store->plan, store->digests))
        status = tgen_refuse(err,
                             "the progress that was saved does not fit %s; without --resume, "
                             "--force starts afresh",
                             store->partial);
    store->aggregated = tgen_progress_is_aggregated(entry);
    json_decref(entry);
    if (run->rank != 0)
        memset(store->digests, 0, store->output.array_count * sizeof *store->digests);
    return tgen_agree(run->comm, status, err);
}

static tgen_status continue_partial(tgen_store *store, tgen_error *err) {
    tgen_output *output = &store->output;
    store->owns_partial = store->has_progress = true;
    tgen_status status = share_progress(store, err);
    output->options.read_back = store->aggregated;
    if (status == TGEN_OK)
        status = tgen_file_open(store->partial, TGEN_OPEN_RESUME, &output->options,
                                store->run->io_comm, &store->file, err);
    if (status == TGEN_OK)
        status = tgen_file_attach(store->file, output->arrays, output->array_count, err);
    return status;
}

tgen_status tgen_store_open(tgen_store *store, tgen_error *err) {
    const tgen_run *run = store->run;
    course chosen = START_AFRESH;
    bool chooses = run->rank == 0 && !is_stream(store);
    tgen_status status =
        tgen_agree(run->comm, chooses ? choose_course(store, &chosen, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    uint64_t shared = chosen;
    tgen_allreduce(run->comm, &shared, 1, MPI_MAX);
    if (shared == START_AFRESH)
        return start_afresh(store, err);
    if (shared == CONTINUE_PARTIAL)
        return continue_partial(store, err);
    store->published = shared == OUTPUT_IS_WHOLE;
    store->owns_partial = store->has_progress = shared == PARTIAL_IS_WHOLE;
    store->plan->first = store->plan->array_count;
    return TGEN_OK;
}

static tgen_status write_slab(void *self, size_t array, const tgen_box *box, const void *data,
                              tgen_error *err) {
    return tgen_file_write(((tgen_store *)self)->file, array, box, data, err);
}

static bool has_aggregated(const tgen_store *store) {
    return store->aggregated || (store->output.options.aggregate && store->run->ranks > 1);
}

static tgen_status checkpoint(void *self, const tgen_progress *progress, tgen_error *err) {
    tgen_store *store = self;
    const tgen_run *run = store->run;
    tgen_status status = tgen_agree(run->comm, tgen_file_sync(store->file, err), err);
    if (status == TGEN_OK && run->rank == 0)
        status = tgen_ledger_save(
            &store->ledger, tgen_progress_entry(&store->output, progress, has_aggregated(store)),
            err);
    status = tgen_agree(run->comm, status, err);
    store->has_progress |= status == TGEN_OK;
    return status;
}

tgen_sink tgen_store_sink(tgen_store *store) {
    uint64_t asked = store->run->options->checkpoint;
    return (tgen_sink){.self = store,
                       .take = write_slab,
                       .collective = true,
                       .checkpoint = can_resume(store) ? checkpoint : NULL,
                       .checkpoint_bytes =
                           asked ? asked : CHECKPOINT_BYTES_A_RANK * (uint64_t)store->run->ranks};
}

/* Agreed. */
static tgen_status confirm_ownership(const tgen_store *store, tgen_error *err) {
    return tgen_agree(store->run->comm, tgen_ledger_confirm(&store->ledger, err), err);
}

tgen_status tgen_store_finish(tgen_store *store, uint64_t digest, tgen_error *err) {
    if (!store->file)
        return TGEN_OK;
    tgen_status status = confirm_ownership(store, err);
    if (status != TGEN_OK)
        return status;
    status = tgen_file_finish(store->file, store->digests, digest, err);
    status = tgen_agree_or_abort(store->run->comm, status, NULL, 0, err);
    if (status != TGEN_OK) {
        /* Two-phase writes may have lost data that the checkpoints count as written. */
        store->has_progress &= !has_aggregated(store);
        return status;
    }
    tgen_file_close(store->file);
    store->file = NULL;
    store->has_progress = true;
    return TGEN_OK;
}

tgen_status tgen_store_publish(tgen_store *store, tgen_error *err) {
    const tgen_run *run = store->run;
    tgen_status status = confirm_ownership(store, err); /* and so every rank has closed the file */
    if (status == TGEN_OK && run->rank == 0 && !store->published)
        status = tgen_output_publish(&store->output, run->options->force, err);
    status = tgen_agree(run->comm, status, err);
    store->published = status == TGEN_OK;
    return status;
}

static void tell_fate(const tgen_store *store, tgen_status outcome, tgen_error *err) {
    tgen_error cause = *err;
    if (store->has_progress)
        tgen_error_set(err, "%s; %s is kept, and --resume continues it", cause.message,
                       store->partial);
    else if (outcome == TGEN_STOPPED)
        tgen_error_set(err, "%s; an npz or deflated file cannot be resumed, and must start afresh",
                       cause.message);
}

void tgen_store_close(tgen_store *store, tgen_status outcome, tgen_error *err) {
    /* After a failed write, a collective close may never return. */
    if (store->file && outcome == TGEN_SYSTEM_FAILED)
        tgen_world_spoil();
    else
        tgen_file_close(store->file);
    if (store->run->rank == 0 && store->owns_partial && !store->published &&
        tgen_ledger_confirm(&store->ledger, NULL) == TGEN_OK) {
        if (!store->has_progress)
            (void)tgen_output_discard(&store->output, NULL);
        tell_fate(store, outcome, err);
    }
    tgen_ledger_release(&store->ledger, store->partial && exists(store->partial));
    free(store->partial);
}
