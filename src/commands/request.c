#include "commands/request.h"

#include "foreign/like.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_file(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && !S_ISDIR(found.st_mode);
}

/* An installation's folder of jobs may hold a site's own, which go by name too. */
static const char *find_job(const char *name, char path[PATH_MAX]) {
    char program[PATH_MAX];
    if (name && strcmp(name, "-") == 0)
        return "/dev/stdin";
    if (!name || strchr(name, '/') || is_file(name) || !realpath("/proc/self/exe", program))
        return name;
    int length = snprintf(path, PATH_MAX, "%s/../share/tgen-mpi/jobs/%s%s", dirname(program), name,
                          strstr(name, ".yaml") ? "" : ".yaml");
    return length < PATH_MAX && is_file(path) ? path : name;
}

static tgen_status read_request(const tgen_run *run, tgen_recipe **recipe, tgen_error *err) {
    const tgen_options *options = run->options;
    char path[PATH_MAX];
    tgen_request request = {.job_path = find_job(options->job, path),
                            .flags = options->flags,
                            .params = options->params,
                            .format = options->format,
                            .max_shard_size = options->max_shard_size};
    tgen_status status =
        options->like ? tgen_like_build(options->like, options->output, &request, recipe, err)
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
