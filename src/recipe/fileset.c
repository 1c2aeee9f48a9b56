/* Answers about a set of files. */
#include "base/size.h"
#include "kernels/draw.h"
#include "recipe/fileset_inner.h"
#include "recipe/job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 2048 };

uint64_t tgen_fileset_count(const tgen_fileset *files) { return files->count; }
const char *tgen_fileset_format(const tgen_fileset *files) { return files->format; }

/* A number padded with zeros to the digits of `count`. */
static tgen_short_text padded(uint64_t number, uint64_t count) {
    tgen_short_text out;
    int digits = 1;
    for (; count >= 10; count /= 10)
        digits++;
    out.text[digits] = '\0';
    for (; digits > 0; number /= 10)
        out.text[--digits] = (char)('0' + number % 10);
    return out;
}

/* An empty split has none, as DLIO expects of an unused valid/. */
static uint64_t subfolders_of(const tgen_fileset *files, const tgen_split *split) {
    return split->count > 0 && files->subfolders > 1 ? files->subfolders : 0;
}

static void descend(tgen_file_path *path, const char *name) {
    size_t used = strlen(path->text);
    snprintf(path->text + used, sizeof path->text - used, "%s%.*s", used && *name ? "/" : "",
             TGEN_MAX_NAME_PART, name);
}

uint64_t tgen_fileset_folder_count(const tgen_fileset *files) {
    uint64_t count = 0;
    for (int i = 0; i < files->split_count; i++)
        count += (*files->splits[i].name != '\0') + subfolders_of(files, &files->splits[i]);
    return count;
}

tgen_file_path tgen_fileset_folder(const tgen_fileset *files, uint64_t folder) {
    tgen_file_path path = {""};
    for (int i = 0; i < files->split_count; i++) {
        const tgen_split *split = &files->splits[i];
        uint64_t own = *split->name != '\0', count = own + subfolders_of(files, split);
        if (folder < count) {
            descend(&path, split->name);
            if (folder >= own)
                descend(&path, padded(folder - own, files->subfolders).text);
            break;
        }
        folder -= count;
    }
    return path;
}

tgen_status tgen_fileset_name(const tgen_fileset *files, const tgen_split *split, uint64_t index,
                              tgen_name *name, tgen_error *err) {
    tgen_short_text number = padded(index, split->count),
                    count = padded(split->count, split->count);
    const struct {
        const char *field, *text;
    } fields[] = {{"{index}", number.text},
                  {"{count}", count.text},
                  {"{split}", split->name},
                  {"{format}", files->format}};
    size_t used = 0;
    for (const char *at = files->pattern; *at;) {
        const char *text = at;
        size_t length = strcspn(at, "{"), skipped = length;
        for (size_t i = 0; skipped == 0 && i < TGEN_COUNT_OF(fields); i++)
            if (strncmp(at, fields[i].field, strlen(fields[i].field)) == 0) {
                text = fields[i].text;
                length = strlen(text);
                skipped = strlen(fields[i].field);
            }
        if (skipped == 0)
            return tgen_refuse(err, "braces may hold only index, count, split or format");
        if (used + length > TGEN_MAX_NAME_PART)
            return tgen_refuse(err, "a file's name may have at most %d bytes", TGEN_MAX_NAME_PART);
        memcpy(name->text + used, text, length);
        used += length;
        at += skipped;
    }
    name->text[used] = '\0';
    return TGEN_OK;
}

tgen_file_path tgen_fileset_path(const tgen_fileset *files, uint64_t file) {
    const tgen_split *split = files->splits;
    for (; split < files->splits + files->split_count - 1 && file >= split->count; split++)
        file -= split->count;
    tgen_file_path path = {""};
    descend(&path, split->name);
    if (subfolders_of(files, split))
        descend(&path, padded(file % files->subfolders, files->subfolders).text);
    tgen_name name;
    if (tgen_fileset_name(files, split, file, &name, NULL) == TGEN_OK)
        descend(&path, name.text);
    return path;
}

/* Some run of digits in the name must be the file's index in its split. */
bool tgen_fileset_holds(const tgen_fileset *files, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    uint64_t first = 0;
    for (int i = 0; i < files->split_count; first += files->splits[i++].count) {
        uint64_t count = files->splits[i].count;
        size_t width = strlen(padded(0, count).text);
        for (const char *at = name; *at; at++) {
            uint64_t index = 0;
            size_t digits = 0;
            for (; digits < width && at[digits] >= '0' && at[digits] <= '9'; digits++)
                index = index * 10 + (uint64_t)(at[digits] - '0');
            if (digits == width && index < count &&
                strcmp(tgen_fileset_path(files, first + index).text, path) == 0)
                return true;
        }
    }
    return false;
}

/* The lengths that up to BATCH files draw, in multiples. */
static void draw_lengths(const tgen_fileset *files, const tgen_draw *draw, uint64_t first,
                         size_t count, uint64_t *multiples) {
    double normals[BATCH];
    char key[TGEN_MAX_NAME];
    snprintf(key, sizeof key, "#%s", draw->name);
    if (draw->min < draw->max)
        tgen_draw_normals(files->seed, key, first, count, normals);
    for (size_t i = 0; i < count; i++) {
        double value = draw->min < draw->max ? draw->mean + draw->std * normals[i] : 0;
        uint64_t length = value > (double)draw->max   ? draw->max
                          : value > (double)draw->min ? (uint64_t)value
                                                      : draw->min;
        multiples[i] = draw->multiple == 1 ? length : length / draw->multiple;
    }
}

static uint64_t array_bytes(const tgen_fileset *files, const tgen_array_size *size,
                            uint64_t (*multiples)[BATCH], size_t file) {
    uint64_t bytes = size->unit;
    for (int d = 0; d < files->draw_count; d++)
        for (int axis = 0; axis < size->axes[d]; axis++)
            bytes *= multiples[d][file];
    return bytes;
}

void tgen_fileset_bytes(const tgen_fileset *files, uint64_t first, size_t count, uint64_t *bytes) {
    uint64_t multiples[TGEN_MAX_DRAWS][BATCH];
    for (size_t done = 0, batch; done < count; done += batch) {
        batch = tgen_min(count - done, BATCH - (first + done) % BATCH);
        for (int d = 0; d < files->draw_count; d++)
            draw_lengths(files, &files->draws[d], first + done, batch, multiples[d]);
        for (size_t i = 0; i < batch; i++) {
            bytes[done + i] = 0;
            for (size_t a = 0; a < files->array_count; a++)
                bytes[done + i] += array_bytes(files, &files->sizes[a], multiples, i);
        }
    }
}

json_t *tgen_fileset_draws(const tgen_fileset *files, const uint64_t *lengths) {
    json_t *draws = json_object();
    for (int d = 0; d < files->draw_count && draws; d++)
        if (json_object_set_new(draws, files->draws[d].name,
                                json_integer((json_int_t)lengths[d]))) {
            json_decref(draws);
            draws = NULL;
        }
    return draws;
}

tgen_status tgen_fileset_recipe(const tgen_fileset *files, uint64_t file, tgen_recipe **recipe,
                                tgen_error *err) {
    uint64_t lengths[TGEN_MAX_DRAWS];
    for (int d = 0; d < files->draw_count; d++) {
        draw_lengths(files, &files->draws[d], file, 1, &lengths[d]);
        lengths[d] *= files->draws[d].multiple;
    }
    char suffix[24];
    snprintf(suffix, sizeof suffix, "#%" PRIu64, file);
    tgen_job job = {.source = suffix,
                    .stored = true,
                    .tensors = files->tensors,
                    .draws = tgen_fileset_draws(files, lengths),
                    .suffix = suffix};
    *recipe = NULL;
    tgen_status status = job.draws ? tgen_job_resolve(&job, recipe, err) : tgen_no_memory(err);
    json_decref(job.draws);
    return status;
}

void tgen_fileset_free(tgen_fileset *files) {
    if (files)
        free(files->sizes);
    free(files);
}
