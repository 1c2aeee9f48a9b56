/* A job's `files` section. */
#include "base/size.h"
#include "recipe/fileset_inner.h"
#include "settings/expression.h"

#include <math.h>
#include <string.h>

#define MAX_FILES INT64_C(4000000000)
#define MAX_SUBFOLDERS 1000000
#define MAX_LENGTH (INT64_C(1) << 53) /* every length is exact as a double */

const char *const tgen_fileset_formats[] = {"hdf5", "npz", "npy", "safetensors", "raw", NULL};

static bool is_split_name(const char *name) {
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return length > 0 && length <= TGEN_MAX_SPLIT_NAME && !name[length];
}

/* The recipe's own copy of a key that was just recorded. */
static const char *recorded_key(const tgen_params *params, const char *key) {
    void *entry = json_object_iter_at(params->resolved, key);
    return entry ? json_object_iter_key(entry) : "";
}

static void read_splits(tgen_fileset *files, tgen_params *params) {
    tgen_params splits;
    tgen_params_open_choice(&splits, params, "splits", NULL);
    const char *name;
    const json_t *value;
    json_object_foreach (splits.given, name, value) {
        if (!is_split_name(name))
            tgen_params_refuse(&splits, NULL,
                               "'%.80s' is no folder name of up to %d letters, digits, '_' and '-'",
                               name, TGEN_MAX_SPLIT_NAME);
        if (files->split_count == TGEN_MAX_SPLITS)
            tgen_params_refuse(&splits, NULL, "there may be at most %d", TGEN_MAX_SPLITS);
        if (splits.status != TGEN_OK)
            break;
        uint64_t count = (uint64_t)tgen_param_int(&splits, name, 0, 0, MAX_FILES);
        files->splits[files->split_count++] = (tgen_split){recorded_key(&splits, name), count};
        files->count += count;
    }
    if (files->count == 0 || files->count > MAX_FILES)
        tgen_params_refuse(&splits, NULL, "together they need from 1 to %s files",
                           tgen_text_of_int(MAX_FILES).text);
    tgen_params_close(&splits);
}

static void read_counts(tgen_fileset *files, tgen_params *params) {
    if (tgen_param_given(params, "splits") == tgen_param_given(params, "count"))
        tgen_params_refuse(params, NULL, "needs either count or splits");
    if (tgen_param_given(params, "splits")) {
        read_splits(files, params);
    } else {
        files->count = (uint64_t)tgen_param_int(params, "count", 1, 1, MAX_FILES);
        files->splits[files->split_count++] = (tgen_split){"", files->count};
    }
    files->subfolders = (uint64_t)tgen_param_int(params, "subfolders", 0, 0, MAX_SUBFOLDERS);
    if (files->subfolders == 1) /* the same as none */
        tgen_param_record(params, "subfolders", json_integer(0));
}

/* With {index} at a fixed width, no two files of a folder can have one name. */
static void read_pattern(tgen_fileset *files, tgen_params *params) {
    files->pattern = tgen_param_text(params, "name", "file_{index}.{format}");
    if (strchr(files->pattern, '/'))
        tgen_params_refuse(params, "name", "may not hold '/'; splits and subfolders make folders");
    if (!strstr(files->pattern, "{index}"))
        tgen_params_refuse(params, "name", "needs {index}, so that each file has its own");
    for (int i = 0; i < files->split_count && params->status == TGEN_OK; i++) {
        tgen_name name;
        tgen_error cause;
        tgen_status status = tgen_fileset_name(files, &files->splits[i], 0, &name, &cause);
        if (status == TGEN_OK)
            status = name.text[0] == '.' ? tgen_refuse(&cause, "may not start with a dot")
                                         : tgen_name_check(name.text, &cause);
        tgen_param_check(params, "name", status, &cause);
    }
}

static void read_draw(tgen_draw *draw, tgen_params *draws, const char *name) {
    static const char *const kinds[] = {"normal"};
    tgen_params params;
    tgen_params_open_choice(&params, draws, name, kinds[0]);
    tgen_params_pick(&params, (const void *)kinds, TGEN_COUNT_OF(kinds), sizeof *kinds);
    tgen_param_require(&params, "mean");
    draw->name = recorded_key(draws, name);
    draw->mean = tgen_param_real(&params, "mean", 0);
    draw->std = tgen_param_real(&params, "std", 0);
    if (draw->std < 0)
        tgen_params_refuse(&params, "std", "may not be negative");
    double reach = fmax(0, fmin(draw->mean + 10 * draw->std, (double)MAX_LENGTH));
    uint64_t multiple = (uint64_t)tgen_param_int(&params, "multiple", 1, 1, MAX_LENGTH);
    uint64_t min = (uint64_t)tgen_param_int(&params, "min", multiple, 1, MAX_LENGTH);
    draw->multiple = multiple;
    draw->min = tgen_ceil_div(min, multiple) * multiple;
    uint64_t max = tgen_min(tgen_max((uint64_t)reach, draw->min), MAX_LENGTH);
    draw->max = (uint64_t)tgen_param_int(&params, "max", max, 1, MAX_LENGTH) / multiple * multiple;
    if (draw->max < draw->min)
        tgen_params_refuse(&params, "max", "leaves no length from min on");
    tgen_params_close(&params);
}

static void read_draws(tgen_fileset *files, tgen_params *params) {
    tgen_params draws;
    tgen_params_open_choice(&draws, params, "draw", NULL);
    const char *name;
    const json_t *value;
    json_object_foreach (draws.given, name, value) {
        if (!tgen_expression_is_name(name))
            tgen_params_refuse(&draws, NULL, "'%.80s' is no name; use letters, digits and '_'",
                               name);
        if (json_object_get(params->variables, name))
            tgen_params_refuse(&draws, name, "is the name of a param too");
        if (files->draw_count == TGEN_MAX_DRAWS)
            tgen_params_refuse(&draws, NULL, "there may be at most %d", TGEN_MAX_DRAWS);
        if (draws.status != TGEN_OK)
            break;
        read_draw(&files->draws[files->draw_count++], &draws, name);
    }
    tgen_params_close(&draws);
}

void tgen_fileset_read(tgen_fileset *files, tgen_params *params) {
    files->format =
        tgen_fileset_formats[tgen_param_word(params, "format", tgen_fileset_formats, 0)];
    read_counts(files, params);
    read_pattern(files, params);
    if (tgen_param_given(params, "draw"))
        read_draws(files, params);
    if (tgen_param_given(params, "draw") || tgen_param_given(params, "seed"))
        files->seed = (uint64_t)tgen_param_int(params, "seed", 0, 0, UINT64_MAX);
}
