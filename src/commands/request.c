#include "commands/request.h"

#include "foreign/like.h"

#include <stdlib.h>
#include <string.h>

static tgen_status read_request(const tgen_run *run, tgen_recipe **recipe, tgen_error *err) {
    const tgen_options *options = run->options;
    bool is_piped = options->job && strcmp(options->job, "-") == 0;
    tgen_request request = {.job_path = is_piped ? "/dev/stdin" : options->job,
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
