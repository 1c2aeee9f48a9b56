#include "recipe/rope/job.h"

#include "settings/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_typed(const tgen_job *job, const char *param) {
    const char *name;
    const json_t *value;
    json_object_foreach (job->request.params, name, value)
        if (tgen_text_same(name, param))
            return true;
    return false;
}

/* NULL for a param that is absent, empty or "none". */
static const char *text_of(const tgen_job *job, const char *param, tgen_short_text *buffer) {
    const char *text = tgen_json_to_text(json_object_get(job->variables, param), buffer);
    return text && *text && !tgen_text_same(text, "none") ? text : NULL;
}

static tgen_status take_params(tgen_job *job, tgen_rope_config *config, const char *source,
                               tgen_error *err) {
    const char *name;
    json_t *value;
    json_object_foreach (config->params, name, value) {
        if (!json_object_get(job->variables, name))
            continue;
        bool of_table = strcmp(name, "base") == 0 || strcmp(name, "rotary_dim") == 0;
        if (of_table && is_typed(job, name))
            return tgen_refuse(err, "--set %s: it comes from the config; leave it out", name);
        if (is_typed(job, name))
            continue;
        if (json_is_null(value))
            return tgen_refuse(err, "the config does not show %s; add --set %s=VALUE", name, name);
        if (json_object_set(job->variables, name, value) != 0)
            return tgen_no_memory(err);
    }
    if (!json_object_get(job->variables, "table") || is_typed(job, "table"))
        return TGEN_OK;
    tgen_short_text buffer;
    json_t *table = json_pack("{ssssss*}", "name", "rope", "config", source, "layer",
                              text_of(job, "layer", &buffer) ? "layer" : NULL);
    return json_object_set_new(job->variables, "table", table) == 0 ? TGEN_OK : tgen_no_memory(err);
}

tgen_status tgen_rope_fill_params(tgen_job *job, tgen_error *err) {
    const char *source = json_string_value(job->params_from);
    if (!source || !json_object_get(job->variables, source))
        return tgen_job_locate(job, job->params_from, NULL,
                               tgen_refuse(err, "params_from: needs the name of a param"), err);
    tgen_short_text buffers[2];
    const char *path = text_of(job, source, &buffers[0]);
    if (!path)
        return TGEN_OK;
    const char *folder = is_typed(job, source) || *path == '/' ? NULL : job->request.job_path;
    const char *slash = folder ? strrchr(folder, '/') : NULL;
    char *full;
    if (asprintf(&full, "%.*s%s", slash ? (int)(slash - folder) + 1 : 0, slash ? folder : "",
                 path) < 0)
        return tgen_no_memory(err);
    tgen_rope_config config;
    tgen_status status =
        tgen_rope_config_read(&config, full, text_of(job, "layer", &buffers[1]), err);
    free(full);
    if (status == TGEN_OK)
        status = take_params(job, &config, source, err);
    tgen_rope_config_free(&config);
    return status;
}

void tgen_rope_check_length(const tgen_rope_config *config, json_t *dist, const tgen_tensor *tensor,
                            tgen_params *params) {
    tgen_params keys;
    tgen_params_open(&keys, dist, NULL);
    keys.variables = params->variables;
    double length = tgen_param_real(&keys, "start", 0) + (double)tensor->dims[0];
    tgen_params_close(&keys); /* the table's builder says what is wrong with them */
    if (config->most_positions > 0 && length > config->most_positions)
        tgen_params_refuse(params, "dims",
                           "beyond %.0f positions, use_dynamic_ntk changes the base in a way of "
                           "its own; give the base by hand",
                           config->most_positions);
}

void tgen_rope_notice_axis(json_t *notes, const tgen_tensor *tensor, tgen_params *params) {
    static const char advice[] = "for packed [tokens, heads, dim], give axis: 0";
    size_t index;
    const json_t *note;
    json_array_foreach (notes, index, note)
        if (strstr(json_string_value(note), advice))
            return;
    if (json_array_append_new(notes, json_sprintf("tensor %s: rotate has no axis, so positions run "
                                                  "along axis 1, of %" PRIu64 "; %s",
                                                  tensor->name, tensor->from->dims[1], advice)) !=
        0)
        tgen_params_no_memory(params);
}
