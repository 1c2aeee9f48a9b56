#include "commands/request.h"

#include "base/text.h"
#include "foreign/like.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

tgen_status tgen_request_recipe(const tgen_run *run, tgen_recipe **recipe, tgen_error *err) {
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
