/* Keeps --report from replacing anything but an older report. */
#include "io/output/sidecar.h"
#include "run/report.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The path with its folder resolved, whether or not the file exists. False if the folder does not.
 */
static bool resolve(const char *path, char resolved[2 * PATH_MAX]) {
    char folder[PATH_MAX], name[PATH_MAX];
    if (realpath(path, resolved))
        return true;
    snprintf(folder, sizeof folder, "%s", path);
    snprintf(name, sizeof name, "%s", path);
    if (!realpath(dirname(folder), resolved))
        return false;
    snprintf(resolved + strlen(resolved), PATH_MAX, "/%s", basename(name));
    return true;
}

/* Whether `report` is the file `path`, or one that is kept beside it. */
static bool collides(const char *report, const char *path) {
    static const char *const endings[] = {"", ".partial", ".progress", ".progress~"};
    char other[2 * PATH_MAX];
    if (!path || !resolve(path, other) || strncmp(report, other, strlen(other)) != 0)
        return false;
    const char *ending = report + strlen(other);
    for (size_t i = 0; i < TGEN_COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

/* By its beginning, since a killed run may have left only that. */
static bool is_report(const char *path) {
    char head[128] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        head[fread(head, 1, sizeof head - 1, file)] = '\0';
        fclose(file);
    }
    return fnmatch("{\n  \"version\": \"[0-9]*\",\n  \"status\": [0-9]*,\n  \"ranks\": [1-9]*,\n  "
                   "\"seconds\": *",
                   head, 0) == 0 ||
           fnmatch("{\n  \"version\": \"[0-9]*\",\n  \"status\": 0,\n  \"dry_run\": true,\n  "
                   "\"ranks\": *",
                   head, 0) == 0;
}

/* Whether it would lie right in the output, which may not exist yet. */
static bool lies_in(const char *report, const char *output) {
    char folder[2 * PATH_MAX], other[2 * PATH_MAX];
    return output && resolve(tgen_path_parent(report).text, folder) && resolve(output, other) &&
           strcmp(folder, other) == 0;
}

static tgen_status check_path(const tgen_options *options, tgen_error *err) {
    const char *taken[] = {options->output, options->path, options->job, options->written_by};
    char path[2 * PATH_MAX];
    struct stat found;
    if (strcmp(options->report, "-") == 0)
        return tgen_refuse(err, "--report names a file; --json prints the report");
    if (tgen_path_ends_with(options->report, "." TGEN_SIDECAR) ||
        fnmatch("*/" TGEN_MANIFEST "*", tgen_path_of("/%s", options->report).text, 0) == 0 ||
        tgen_path_ends_with(tgen_path_of("/%s", options->report).text, "/" TGEN_SIDECAR))
        return tgen_refuse(err, "--report %s: such names are kept for the records of outputs",
                           options->report);
    if (!tgen_path_can(options->report, TGEN_IS_MOUNTED))
        return tgen_refuse(err, "--report %s: it must be a file of a mounted file system",
                           options->report);
    if (lies_in(options->report, options->output) && !tgen_path_exists(options->output))
        return TGEN_OK;
    if (!resolve(options->report, path))
        return tgen_refuse(err, "--report %s: its folder: %s", options->report, strerror(errno));
    for (size_t i = 0; i < TGEN_COUNT_OF(taken); i++)
        if (collides(path, taken[i]))
            return tgen_refuse(err, "--report %s would overwrite %s", options->report, taken[i]);
    bool exists = stat(options->report, &found) == 0;
    if (exists && S_ISDIR(found.st_mode))
        return tgen_refuse(err, "--report %s is a folder", options->report);
    /* /dev/stderr may lead to a log, which is the user's own choice. */
    if (exists && S_ISREG(found.st_mode) && found.st_size > 0 &&
        strncmp(options->report, "/dev/std", strlen("/dev/std")) != 0 &&
        !is_report(options->report))
        return tgen_refuse(err,
                           "--report %s exists and is no report: remove it, or choose another name",
                           options->report);
    if (access(exists ? options->report : dirname(path), W_OK) != 0)
        return tgen_refuse(err, "--report %s: %s", options->report, strerror(errno));
    return TGEN_OK;
}

tgen_status tgen_report_check(const tgen_run *run, tgen_error *err) {
    if (!run->options->report)
        return TGEN_OK;
    return tgen_agree(run->comm, run->rank == 0 ? check_path(run->options, err) : TGEN_OK, err);
}

tgen_path tgen_report_name_in(const tgen_run *run, const char *output) {
    const char *report = run->options->report;
    char path[2 * PATH_MAX], folder[2 * PATH_MAX];
    if (run->rank != 0 || !report || !resolve(output, folder))
        return (tgen_path){""};
    if (lies_in(report, output))
        return tgen_path_of("%s", strrchr(tgen_path_of("/%s", report).text, '/') + 1);
    size_t length = strlen(folder);
    bool inside =
        resolve(report, path) && strncmp(path, folder, length) == 0 && path[length] == '/';
    return tgen_path_of("%s", inside ? path + length + 1 : "");
}

tgen_status tgen_report_check_outside(const tgen_run *run, const char *output, tgen_error *err) {
    if (!tgen_report_name_in(run, output).text[0])
        return TGEN_OK;
    return tgen_refuse(
        err, "--report %s: %s holds nothing but the arrays and their record; name a file beside it",
        run->options->report, output);
}
