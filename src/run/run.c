#include "run/run.h"

#include "base/size.h"
#include "base/text.h"
#include "compile/compile.h"
#include "foreign/like.h"
#include "library/context.h"
#include "run/stop.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void tgen_run_begin(tgen_run *run, const tgen_options *options) {
    *run = (tgen_run){.options = options, .began = tgen_seconds()};
    MPI_Comm_dup(MPI_COMM_WORLD, &run->comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &run->io_comm);
    run->rank = tgen_rank(run->comm);
    run->ranks = tgen_ranks(run->comm);
}

void tgen_run_end(tgen_run *run) {
    if (run->context)
        tgen_context_free(run->context);
    MPI_Comm_free(&run->io_comm);
    MPI_Comm_free(&run->comm);
}

bool tgen_run_speaks(const tgen_run *run) { return run->rank == 0 && !run->options->quiet; }

void tgen_run_say(const tgen_run *run, const char *format, ...) {
    if (!tgen_run_speaks(run))
        return;
    char line[2 * PATH_MAX]; /* one write, so that a launcher keeps the line whole */
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    fprintf(stderr, "%s\n", line);
}

tgen_io_options tgen_run_io_options(const tgen_run *run, bool interleaved) {
    const tgen_options *options = run->options;
    tgen_io_options io = {.chunk_ndim = options->chunks.ndim,
                          .deflate = (int)options->deflate,
                          .align = options->align,
                          .hints = options->hints.items,
                          .hint_count = options->hints.count,
                          .aggregate = options->aggregate == TGEN_AGGREGATE_AUTO
                                           ? interleaved
                                           : options->aggregate == TGEN_AGGREGATE_ON};
    memcpy(io.chunks, options->chunks.along, sizeof io.chunks);
    return io;
}

static bool is_file(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && !S_ISDIR(found.st_mode);
}

/* The folder of the shipped jobs, for an installed program or a built one. */
static bool find_shipped_jobs(char folder[PATH_MAX]) {
    static const char *const places[] = {"../share/tgen-mpi/jobs", "jobs", "../jobs"};
    char program[PATH_MAX];
    const char *home = realpath("/proc/self/exe", program) ? dirname(program) : NULL;
    for (size_t i = 0; home && i < TGEN_COUNT_OF(places); i++)
        if (snprintf(folder, PATH_MAX, "%s/%s", home, places[i]) < PATH_MAX &&
            access(folder, F_OK) == 0)
            return true;
    return false;
}

static tgen_status refuse_job(const char *name, const char *folder, tgen_error *err) {
    char names[64][NAME_MAX + 1];
    const char *rows[TGEN_COUNT_OF(names)];
    size_t count = 0;
    struct dirent **entries = NULL;
    for (int i = 0, found = scandir(folder, &entries, NULL, alphasort); i < found; i++) {
        const char *file = entries[i]->d_name, *suffix = strstr(file, ".yaml");
        if (suffix && count < TGEN_COUNT_OF(names)) {
            snprintf(names[count], sizeof *names, "%.*s", (int)(suffix - file), file);
            rows[count] = names[count];
            count++;
        }
        free(entries[i]);
    }
    free((void *)entries);
    tgen_text_unknown(err, "shipped job", name, rows, count, sizeof *rows);
    tgen_error_prefix(err, "cannot read the job %s: %s", name, strerror(ENOENT));
    return TGEN_BAD_REQUEST;
}

/* A bare name that is no file here must be a shipped job's, and is replaced by `path`. */
static tgen_status find_job(const char **name, char path[2 * PATH_MAX], tgen_error *err) {
    char folder[PATH_MAX];
    if (*name && strcmp(*name, "-") == 0)
        *name = "/dev/stdin";
    if (!*name || strchr(*name, '/') || is_file(*name) || !find_shipped_jobs(folder))
        return TGEN_OK;
    snprintf(path, 2 * PATH_MAX, "%s/%s%s", folder, *name, strstr(*name, ".yaml") ? "" : ".yaml");
    if (!is_file(path))
        return access(*name, F_OK) == 0 ? TGEN_OK : refuse_job(*name, folder, err);
    *name = path;
    return TGEN_OK;
}

static tgen_status read_request(const tgen_run *run, tgen_recipe **recipe, tgen_error *err) {
    const tgen_options *options = run->options;
    char path[2 * PATH_MAX];
    tgen_request request = {.job_path = options->job,
                            .flags = options->flags,
                            .params = options->params,
                            .format = options->format};
    tgen_status status = find_job(&request.job_path, path, err);
    if (status == TGEN_OK)
        status = options->like
                     ? tgen_like_build(options->like, options->output, &request, recipe, err)
                     : tgen_recipe_build(&request, recipe, err);
    for (size_t i = 0; status == TGEN_OK && i < json_array_size((*recipe)->notes); i++)
        tgen_run_say(run, "%s", json_string_value(json_array_get((*recipe)->notes, i)));
    return status;
}

tgen_status tgen_run_build_recipe(const tgen_run *run, tgen_recipe **recipe, tgen_error *err) {
    char *text = NULL;
    *recipe = NULL;
    tgen_status status = run->rank == 0 ? read_request(run, recipe, err) : TGEN_OK;
    if (status == TGEN_OK && run->rank == 0 && run->ranks > 1) {
        text = tgen_recipe_json(*recipe);
        status = text ? TGEN_OK : tgen_no_memory(err);
    }
    status = tgen_agree(run->comm, status, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_text(run->comm, &text, err);
    if (status == TGEN_OK) {
        if (text && run->rank != 0)
            status = tgen_recipe_load(text, strlen(text), recipe, err);
        status = tgen_agree(run->comm, status, err);
    }
    free(text);
    return status;
}

static tgen_status settle_scale(const tgen_run *run, tgen_tensor *tensor, tgen_error *err) {
    enum { PIECE = 1 << 27 }; /* elements between two looks for a signal */
    uint64_t elements = 1;
    for (int axis = 0; axis < tensor->ndim; axis++)
        elements *= tensor->dims[axis];
    uint64_t pieces = elements / (uint64_t)run->ranks / PIECE + 1;

    /* Floats that are not negative are in the same order as their bits. */
    union {
        float value;
        uint32_t bits;
    } largest = {0};
    uint64_t found[2] = {0};
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < pieces && status == TGEN_OK && !tgen_stop_signal(); i++) {
        status = tgen_context_largest(run->context, tensor, (uint64_t)run->rank * pieces + i,
                                      (uint64_t)run->ranks * pieces, &largest.value, err);
        found[0] = tgen_max(found[0], largest.bits);
    }
    found[1] = (uint64_t)tgen_stop_signal();
    tgen_allreduce(run->comm, found, 2, MPI_MAX);
    largest.bits = (uint32_t)found[0];
    if (status == TGEN_OK)
        status = found[1] ? tgen_stopped((int)found[1], err)
                          : tgen_tensor_settle_scale(tensor, largest.value, err);
    return tgen_agree(run->comm, status, err);
}

tgen_status tgen_run_settle_scales(const tgen_run *run, tgen_recipe *recipe, tgen_error *err) {
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < recipe->tensor_count && status == TGEN_OK; i++)
        if (recipe->tensors[i].scale_pending)
            status = settle_scale(run, &recipe->tensors[i], err);
    return status;
}
